//! A CPU as a target: chooses between its matrix engine and its vector unit, and calls the kernel.

use super::{
    attention,
    describe::{convert_as_read, layouts},
    isa::{CPUS, MatrixEngine, NATIVE, Subtarget},
    kernel::Kernel,
    overlap::check_apart,
    plan::instruction::Choice,
    plan::{Caches, Direct, Layouts, Plan},
    release::release_early,
    rows,
    share::share_kernels,
    threads,
    vector::VectorUnit,
    weights::{PackedArguments, erase_unread_globals, is_finite},
};
use crate::{
    contraction::Side,
    contraction::{Contraction, Lowering, Problem, Reason, lower_contractions},
    memory::{Aliasing, is_marked_packed, underlying_buffer},
    option,
    plan_printer::PlanPrinter,
    target::Target,
};
use matrix_dialects::{Builder, Failed, Key, Op, Options, Value};
use std::collections::{BTreeSet, HashSet};

/// The CPU that the options name.
pub(crate) struct AnyCpu;

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    CPUS.iter().map(|it| it.name).chain([NATIVE])
}

/// A CPU with the options that it was given.
struct Configured {
    subtarget: Subtarget,
    matrix_engine: Option<&'static MatrixEngine>,
    vector_unit: &'static VectorUnit,
    caches: Caches,
    /// The least work for a thread, if kernels are split.
    products_per_part: Option<i64>,
    checks: bool,
    printer: PlanPrinter,
    has_row_kernels: bool,
    packed_arguments: PackedArguments,
}

const MOST_PADDING: i64 = 4;

#[derive(Clone, Copy)]
enum Unit {
    Matrix(Plan),
    Vector(Choice),
}

impl Configured {
    fn new(options: &Options) -> Result<Self, String> {
        let subtarget = Subtarget::from_options(options)?;
        let cpu = subtarget.description;
        let vector_unit = match options.get(option::VECTOR_UNIT).as_deref() {
            Some(name) => named_unit(name)?,
            None => (cpu.vector_units.iter())
                .find(|unit| unit.features.iter().all(|it| subtarget.has(it)))
                .expect("the last unit needs nothing"),
        };
        let bytes = |key: Key<u32>, default| options.get(key).map_or(default, i64::from);
        let per_part = options
            .get(option::PRODUCTS_PER_THREAD)
            .map_or(threads::PRODUCTS_PER_PART, |it| it.get().into());
        let usual = cpu.caches.unwrap_or(vector_unit.caches);
        Ok(Self {
            subtarget,
            matrix_engine: cpu.matrix_engine.as_ref(),
            vector_unit,
            caches: Caches {
                l1: bytes(option::L1_CACHE, usual.l1),
                l2: bytes(option::L2_CACHE, usual.l2),
            },
            products_per_part: options.flag(option::THREADS).then_some(per_part),
            checks: options.flag(option::CHECKS),
            printer: PlanPrinter::new(options),
            has_row_kernels: options.flag(option::ROW_KERNELS),
            packed_arguments: PackedArguments::default(),
        })
    }
}

fn named_unit(name: &str) -> Result<&'static VectorUnit, String> {
    let units = || CPUS.iter().flat_map(|it| it.vector_units).copied();
    units().find(|unit| unit.name == name).ok_or_else(|| {
        let names = Vec::from_iter(BTreeSet::from_iter(units().map(|unit| unit.name))).join(", ");
        format!("unknown vector unit '{name}'; the units are: {names}")
    })
}

impl Target for AnyCpu {
    fn lower<'c>(&self, b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
        let configured = Configured::new(options).map_err(|e| module.error(e))?;
        let with_packed_arguments = PackedArguments::copy_functions(b, module)?;
        let symbols = || module.body().map(|body| body.ops()).unwrap_or_default();
        let mut distinct: HashSet<Op> = symbols().into_iter().collect();
        lower_contractions(b, module, &configured, options)?;
        for function in with_packed_arguments {
            distinct.extend(configured.packed_arguments.finish(
                b,
                function,
                &configured.subtarget.requirements().triple,
                configured.checks,
            )?);
        }
        if configured.has_row_kernels {
            let Configured {
                vector_unit: unit,
                products_per_part,
                checks,
                printer,
                ..
            } = configured;
            rows::lower_all(
                b,
                module,
                &rows::Settings {
                    unit,
                    products_per_part,
                    checks,
                    printer,
                },
            );
        }
        attention::outline_loops(b, module, configured.products_per_part.is_some());
        let mut kernels = symbols();
        kernels.retain(|symbol| !distinct.contains(symbol));
        let names = kernels.iter().filter_map(|it| it.symbol_name()).collect();
        share_kernels(b, module, &kernels);
        release_early(b, module, &names);
        erase_unread_globals(b, module);
        Ok(())
    }
}

impl Lowering for Configured {
    type Plan = Unit;

    const ALIASING: Aliasing = Aliasing::CheckedAtRunTime;

    const DECODES: bool = true;

    /// A matrix that multiplies one row would have to be packed on each call.
    fn takes_groups(&self, problem: &Problem) -> bool {
        let is_thin = problem.require_outer_product().is_err();
        problem.group_depth > Some(1) && (!is_thin || problem.has_constant_matrix())
    }

    fn takes_bounds(&self, contraction: &Contraction) -> bool {
        let problem = contraction.problem();
        let Some(unit) = (self.plan(&problem).ok()).or_else(|| self.plan_without_engine(&problem))
        else {
            return false;
        };
        let (contraction, layouts, plan) = self.complete(contraction, unit);
        match plan.direct {
            // It leaves out the products with the padding.
            Some(_) => is_finite(&contraction.rhs.view),
            None => plan.pads_while_packing(&layouts),
        }
    }

    fn engine(&self) -> String {
        (self.matrix_engine.map_or("the vector unit", |it| it.name)).to_owned()
    }

    fn plan(&self, problem: &Problem) -> Result<Unit, Reason> {
        let is_thin = problem.require_outer_product().is_err();
        let Some(engine) = self.matrix_engine.filter(|_| !is_thin) else {
            let unit = self
                .one_row(problem)
                .or_else(|| self.plan_without_engine(problem));
            return unit.ok_or_else(|| problem.unsupported_types());
        };
        let table = engine.instructions.iter().copied().flatten();
        let table = table.filter(|it| self.subtarget.can_run(it));
        let choice = Choice::first(table, problem, engine.signs);
        let choice = choice.ok_or_else(|| problem.unsupported_types())?;
        Ok(Unit::Matrix((engine.plan)(choice, self.caches)))
    }

    fn plan_without_engine(&self, problem: &Problem) -> Option<Unit> {
        let choice =
            (self.vector_unit).choose(&problem.with_lone_row(), |it| self.subtarget.can_run(it))?;
        Some(match choice.instruction.plan {
            Some(plan) => Unit::Matrix(plan(choice, self.caches)),
            None => Unit::Vector(choice),
        })
    }

    fn leaves(&self, op: Op, problem: &Problem) -> bool {
        let is_packed =
            |it: &Value| it.ty().is_memref() && is_marked_packed(underlying_buffer(*it));
        self.has_row_kernels
            && problem.require_outer_product().is_err()
            && problem.group_depth.is_none()
            && rows::is_sliding_window(op)
            && !op.operands().iter().any(is_packed)
    }

    fn reserved_copies<'c>(&self, module: Op<'c>) -> Vec<Op<'c>> {
        match self.has_row_kernels {
            true => rows::padding_copies(module),
            false => Vec::new(),
        }
    }

    fn instruction(&self, unit: &Unit) -> String {
        let (Unit::Matrix(Plan { choice, .. }) | Unit::Vector(choice)) = unit;
        choice.instruction.name.to_owned()
    }

    fn emit<'c>(
        &self,
        b: Builder<'c>,
        contraction: &Contraction<'c>,
        unit: &Unit,
    ) -> Result<(), Failed> {
        let (contraction, layouts, plan) = self.complete(contraction, *unit);
        self.printer.print(b, &plan);
        PackedArguments::check(&contraction)?;
        let kernel = Kernel::new(b, &plan, &contraction, &layouts, &self.packed_arguments)?;
        for side in Side::BOTH {
            if !plan.is_packed_beforehand(side) && self.checks {
                check_apart(b, &contraction, &contraction.factors()[side].view);
            }
        }
        kernel.call(
            self.products_per_part
                .filter(|_| !attention::is_in_block(b)),
        );
        Ok(())
    }
}

impl Configured {
    /// The whole plan, with the contraction as the plan has its factors and dimensions.
    fn complete<'c>(
        &self,
        contraction: &Contraction<'c>,
        mut unit: Unit,
    ) -> (Contraction<'c>, Layouts, Plan) {
        let mut contraction = contraction.clone();
        // Vectors run along N, so a lone column was planned as a lone row.
        if contraction.problem().n == Some(1) {
            contraction.transpose();
        }
        let (Unit::Matrix(Plan { choice, .. }) | Unit::Vector(choice)) = &mut unit;
        convert_as_read(&mut contraction, choice);
        let layouts = layouts(&contraction);
        let plan = match unit {
            Unit::Matrix(plan) => plan,
            Unit::Vector(choice) => {
                let arrangements = Side::BOTH.map(|side| layouts.arrangement(&choice, side));
                let plan = (self.vector_unit).plan(
                    choice,
                    &contraction.problem(),
                    arrangements,
                    self.caches,
                );
                if let Some(direct) = self.as_direct(&contraction, &layouts, plan) {
                    return direct;
                }
                plan
            }
        };
        let plan = plan.fitted(&layouts);
        (contraction, layouts, plan)
    }

    fn as_direct<'c>(
        &self,
        contraction: &Contraction<'c>,
        old: &Layouts,
        plan: Plan,
    ) -> Option<(Contraction<'c>, Layouts, Plan)> {
        let is_plain =
            plan.group() == 1 && plan.choice.formats.iter().all(|it| it.source == it.packed);
        let has_tiles = contraction.problem().require_outer_product().is_ok();
        let direct =
            Direct::of(old, plan.lanes).filter(|_| is_plain && has_tiles && plan.has_masks)?;
        let mut contraction = contraction.clone();
        if direct.image == Side::Rhs {
            contraction.transpose();
        }
        contraction.reorder_depths(&direct.depths);
        let layouts = layouts(&contraction);
        let plan = plan.direct(&layouts, direct.loops, self.vector_unit.registers)?;
        Some((contraction, layouts, plan))
    }

    /// The engine's kernel for a matrix times a vector, if it has one that pays.
    fn one_row(&self, problem: &Problem) -> Option<Unit> {
        let (engine, problem) = (self.matrix_engine?, problem.with_lone_row());
        let kernel = engine.one_row.as_ref().filter(|_| problem.is_constant[1])?;
        let choice = Choice::first(kernel.instructions, &problem, engine.signs)?;
        let plan = (kernel.plan)(choice, self.caches);
        // Its panels are padded to the width that the longest vectors need.
        let is_wide = problem.n? * MOST_PADDING >= plan.widest(Side::Rhs) && problem.k.is_some();
        is_wide.then_some(Unit::Matrix(plan))
    }
}

/// The factors and accumulator of every line of every table.
#[cfg(test)]
pub(crate) fn instruction_types() -> Vec<(
    crate::contraction::Number,
    crate::contraction::Number,
    matrix_runtime::ElementType,
)> {
    let engines = CPUS.iter().flat_map(|cpu| &cpu.matrix_engine);
    let lines = engines
        .flat_map(|it| it.instructions)
        .copied()
        .flatten()
        .chain(super::vector::INSTRUCTIONS);
    lines.map(|it| (it.lhs, it.rhs, it.accumulator)).collect()
}
