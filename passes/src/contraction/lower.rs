//! Takes each contraction of a module from recognition through its target's plan to code.

use super::{
    Contraction, Problem, Reason,
    body::{Product, find_product},
    describe::describe,
    fuse::{Group, KEPT_APART},
    padding::Padding,
    report,
};
use crate::{
    memory::{Aliasing, View},
    option,
    structured::Structured,
};
use matrix_dialects::{Attribute, Builder, Condition, Failed, Op, Options, Value};
use std::collections::HashMap;

/// A target's part in lowering contractions.
pub trait Lowering {
    type Plan;

    const ALIASING: Aliasing;

    /// Whether products of a matrix and one row are left as they are, for a kernel of their own.
    const LEAVES_ONE_ROW: bool = false;

    /// Whether its kernels take a factor with a decoder.
    const DECODES: bool = false;

    /// Whether one kernel should also scale the sums of groups and add them up.
    fn takes_groups(&self, _: &Problem) -> bool {
        false
    }

    /// Whether its kernel for a contraction can keep to a factor's bounds.
    fn takes_bounds(&self, _: &Contraction) -> bool {
        false
    }

    /// What remarks call the engine.
    fn engine(&self) -> String;

    /// How the engine computes a contraction, or why it doesn't.
    fn plan(&self, problem: &Problem) -> Result<Self::Plan, Reason>;

    /// A kernel for what the engine doesn't compute. Without one, the linalg ops stay.
    fn plan_without_engine(&self, _: &Problem) -> Option<Self::Plan> {
        None
    }

    /// Whether an op is left as it is, for another kind of kernel.
    fn leaves(&self, _: Op, _: &Problem) -> bool {
        false
    }

    /// The copies that another kind of kernel takes, so that no epilogue should.
    fn reserved_copies<'c>(&self, _module: Op<'c>) -> Vec<Op<'c>> {
        Vec::new()
    }

    /// The instruction that a plan from [`plan`](Self::plan) multiplies with.
    fn instruction(&self, plan: &Self::Plan) -> String;

    /// Emits the contraction at the insertion point. The ops that it stands for are erased after.
    fn emit<'c>(
        &self,
        b: Builder<'c>,
        contraction: &Contraction<'c>,
        plan: &Self::Plan,
    ) -> Result<(), Failed>;
}

/// Lowers every contraction in prepared IR. Reads the options `require-engine` and `report`.
pub fn lower_contractions<'c>(
    b: Builder<'c>,
    module: Op<'c>,
    lowering: &impl Lowering,
    options: &Options,
) -> Result<(), Failed> {
    let mut driver = Driver {
        b,
        lowering,
        require_engine: options.flag(option::REQUIRE_ENGINE),
        outcomes: Vec::new(),
        paddings: HashMap::new(),
    };
    let mut result = Ok(());
    let mut ops = module.walk();
    ops.retain(|op| op.dialect() == "linalg");
    // A kernel's call may touch any memory, so these are found before the first is emitted.
    driver.paddings = ops
        .iter()
        .filter_map(|&op| Some((op, driver.needless_padding(op)?)))
        .collect();
    let mut kept_apart = lowering.reserved_copies(module);
    kept_apart.extend(driver.paddings.values().map(|it| it.copy));
    (kept_apart.iter()).for_each(|it| it.set_attribute(KEPT_APART, b.unit_attr()));
    for op in ops {
        // An op that was fused into an earlier kernel is gone.
        if module.contains(op)
            && let Some(product) = find_product(op)
        {
            result = result.and(driver.lower(op, product));
        }
    }
    (kept_apart.iter()).for_each(|it| it.remove_attribute(KEPT_APART));
    if options.flag(option::REPORT) {
        report::attach(b, module, &driver.outcomes);
    }
    b.erase_dead_ops(module);
    result
}

struct Driver<'a, 'c, L> {
    b: Builder<'c>,
    lowering: &'a L,
    require_engine: bool,
    outcomes: Vec<Attribute<'c>>,
    paddings: HashMap<Op<'c>, Padding<'c>>,
}

impl<'c, L: Lowering> Driver<'_, 'c, L> {
    fn needless_padding(&self, op: Op<'c>) -> Option<Padding<'c>> {
        let (b, core) = (self.b, find_product(op)?.ok()?.recognise(None).ok()?);
        let padding = core.find_padding(L::ALIASING)?;
        b.move_before(op);
        let contraction = describe(b, &Group::alone(core.without(padding.clone())));
        self.lowering.takes_bounds(&contraction).then_some(padding)
    }

    fn lower(&mut self, op: Op<'c>, product: Result<Product<'c>, Reason>) -> Result<(), Failed> {
        let b = self.b;
        let one_row = Structured::of(op).filter(|_| L::LEAVES_ONE_ROW);
        let one_row = one_row.and_then(|it| Some((it.matrix_of_one_row()?, it)));
        b.move_before(op);
        let core = product.and_then(|it| {
            let decoding = L::DECODES.then(|| it.decoding(b)).flatten();
            it.recognise(decoding)
        });
        let group = match (core, &one_row) {
            (Ok(core), _) => Group::fused(core, L::ALIASING),
            (Err(_), Some((matrix, it))) => {
                let thin = Reason::Thin(if *matrix == 0 { "N" } else { "M" });
                return self.record(op, Err(&thin), it.depth());
            }
            (Err(reason), None) => return self.record(op, Err(&reason), None),
        };
        let described = |group: Group<'c>| {
            b.move_before(group.last_op());
            b.set_location(op.location());
            (describe(b, &group), group)
        };
        let unpadded = || {
            let core = group.core.clone().without(self.paddings.get(&op)?.clone());
            Some(described(Group::fused(core, L::ALIASING)))
                .filter(|(it, _)| self.lowering.takes_bounds(it))
        };
        let (contraction, group) = (group.summed_over_batch(L::ALIASING).map(described))
            .filter(|(it, _)| self.lowering.takes_groups(&it.problem()))
            .or_else(unpadded)
            .unwrap_or_else(|| described(group));
        let problem = contraction.problem();
        let plan = self.lowering.plan(&problem);
        self.record(op, plan.as_ref(), problem.k)?;
        let Some(plan) = plan
            .ok()
            .or_else(|| self.lowering.plan_without_engine(&problem))
            .filter(|_| one_row.is_none() && !self.lowering.leaves(op, &problem))
        else {
            return Ok(());
        };
        let hazards = group.hazards(L::ALIASING).into_iter();
        let disjoint = hazards.fold(b.known_condition(true), |all, pair| all & disjoint(b, pair));
        let (mut fused, mut unfused) = (Ok(()), Ok(()));
        b.if_else(
            disjoint,
            || fused = self.lowering.emit(b, &contraction, &plan),
            || unfused = self.emit_unfused(&group),
        );
        group.ops().into_iter().for_each(|op| b.erase(op));
        group
            .core
            .padding
            .iter()
            .for_each(|it| it.erase_if_unread(b));
        fused.and(unfused)
    }

    fn emit_unfused(&self, group: &Group<'c>) -> Result<(), Failed> {
        let (b, lowering) = (self.b, self.lowering);
        for op in group.ops() {
            if op == group.core.nest.op {
                let contraction = describe(b, &Group::alone(group.product().clone()));
                let problem = contraction.problem();
                let plan = lowering.plan(&problem).ok();
                if let Some(plan) = plan.or_else(|| lowering.plan_without_engine(&problem)) {
                    lowering.emit(b, &contraction, &plan)?;
                    continue;
                }
            }
            b.clone_op(op, &mut HashMap::new());
        }
        Ok(())
    }

    fn record(
        &mut self,
        op: Op<'c>,
        plan: Result<&L::Plan, &Reason>,
        depth: Option<i64>,
    ) -> Result<(), Failed> {
        if let Err(reason) = plan {
            let message = format!(
                "contraction does not use {}: {reason}",
                self.lowering.engine()
            );
            if self.require_engine {
                return Err(op.error(message));
            }
            op.location().remark(message);
        }
        let instruction = plan.map(|plan| self.lowering.instruction(plan));
        let instruction = instruction.map_err(Reason::to_string);
        self.outcomes
            .push(report::entry(self.b, op, instruction, depth));
        Ok(())
    }
}

/// Whether two memrefs lie in separate ranges of addresses.
fn disjoint<'c>(b: Builder<'c>, memrefs: [Value<'c>; 2]) -> Condition<'c> {
    let [(first_start, first_end), (second_start, second_end)] =
        memrefs.map(|it| View::of(b, it).byte_range(&b.sizes(it)));
    first_end.at_most(second_start) | second_end.at_most(first_start)
}
