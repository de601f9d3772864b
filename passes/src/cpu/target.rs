//! A CPU as a target: chooses between its matrix engine and its vector unit, and calls the kernel.

use super::{
    KERNEL_STEM,
    axis::Axis,
    call_outlined,
    isa::{CPUS, MatrixEngine},
    nest,
    overlap::check_apart,
    plan::{Arrangement, Caches, Choice, Format, Placement, Plan},
    release::release_early,
    rows,
    scratch::with_scratch,
    share::share_kernels,
    subtarget::{NATIVE, Subtarget},
    threads,
    vector::VectorUnit,
    weights::{PackedArguments, erase_unread_globals, pack_constant, pack_scales},
    work::{Work, scales},
};
use crate::{
    contraction::{
        Contraction, Factor, Lowering, Number, Problem, Reason, Role, lower_contractions,
    },
    memory::{Aliasing, is_marked_packed, underlying_buffer},
    target::Target,
};
use matrix_dialects::{Builder, Failed, Op, Options, Value};
use matrix_runtime::ElementType;
use std::{
    collections::{BTreeSet, HashSet},
    num::NonZeroU32,
};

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
        let vector_unit = match options.value("vector-unit") {
            Some(name) => named_unit(name)?,
            None => (cpu.vector_units.iter())
                .find(|unit| unit.features.iter().all(|it| subtarget.has(it)))
                .expect("the last unit needs nothing"),
        };
        let bytes = |name, default| {
            options.value(name).map_or(Ok(default), |text| {
                (text.parse::<u32>().map(i64::from))
                    .map_err(|_| format!("option '{name}' is a size in bytes, not '{text}'"))
            })
        };
        let per_part = match options.value("products-per-thread") {
            Some(text) => (text.parse::<NonZeroU32>().map(|it| it.get().into())).map_err(|_| {
                format!("option 'products-per-thread' is a positive number, not '{text}'")
            })?,
            None => threads::PRODUCTS_PER_PART,
        };
        let usual = cpu.caches.unwrap_or(vector_unit.caches);
        Ok(Self {
            subtarget,
            matrix_engine: cpu.matrix_engine.as_ref(),
            vector_unit,
            caches: Caches {
                l1: bytes("l1-cache", usual.l1)?,
                l2: bytes("l2-cache", usual.l2)?,
            },
            products_per_part: options.flag("threads")?.then_some(per_part),
            checks: options.flag("checks")?,
            has_row_kernels: options.flag("row-kernels")?,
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
                ..
            } = configured;
            rows::lower_all(
                b,
                module,
                &rows::Settings {
                    unit,
                    products_per_part,
                    checks,
                },
            );
        }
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
        let table = table.filter(|it| it.suits(&self.subtarget));
        let choice = Choice::first(table, problem, engine.signs);
        let choice = choice.ok_or_else(|| problem.unsupported_types())?;
        Ok(Unit::Matrix((engine.plan)(choice, self.caches)))
    }

    fn plan_without_engine(&self, problem: &Problem) -> Option<Unit> {
        let choice = (self.vector_unit).choose(&problem.with_lone_row(), &self.subtarget)?;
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
        let mut contraction = contraction.clone();
        // Vectors run along N, so a lone column was planned as a lone row.
        if contraction.problem().n == Some(1) {
            contraction.transpose();
        }
        let mut unit = *unit;
        let (Unit::Matrix(Plan { choice, .. }) | Unit::Vector(choice)) = &mut unit;
        for (factor, format) in [&mut contraction.lhs, &mut contraction.rhs]
            .into_iter()
            .zip(&mut choice.formats)
        {
            // Whatever reads a factor can convert its integers.
            if let Some(decoder) = factor.decoder.take_if(|it| it.only_converts()) {
                format.source = decoder.stored;
            }
        }
        let plan = match unit {
            Unit::Matrix(plan) => plan,
            Unit::Vector(choice) => {
                let arrangements = [0, 1].map(|side| arrangement(&contraction, &choice, side));
                (self.vector_unit).plan(choice, &contraction.problem(), arrangements, self.caches)
            }
        };
        let inner_size = |role| match contraction.positions(role)[..] {
            [_, .., inner] => contraction.dimensions[inner].size.known(),
            _ => None,
        };
        let mut plan = plan.joining([Role::M, Role::N, Role::K].map(inner_size));
        let depths = contraction.positions(Role::K).into_iter().skip(1);
        let group = depths.map(|i| contraction.dimensions[i].size.known());
        if let Some(sizes) = group
            .collect::<Option<Vec<_>>>()
            .filter(|_| contraction.has_groups)
        {
            plan = plan.in_groups(&sizes);
        }
        PackedArguments::check(&contraction)?;
        let mut work = Work::of(b, &contraction);
        for (side, factor) in contraction.factors().into_iter().enumerate() {
            let steps = Axis::new(&plan, work.dimensions, Role::K, b.index(plan.group())).tiles;
            let narrow = (stored_number(factor, plan.choice.formats[side]).zip(steps.known()))
                .map(|(number, steps)| plan.storing(side, number, steps));
            let mut stored = plan;
            stored.placements[side] = Placement::Stored;
            let packed = match plan.placements[side] {
                _ if factor.view.is_marked_packed() => {
                    stored = narrow.unwrap_or(stored);
                    Some((self.packed_arguments).reserve(b, &stored, &contraction, side)?)
                }
                Placement::Scratch => {
                    stored = narrow.unwrap_or(stored);
                    pack_constant(b, &stored, &contraction, side)
                }
                _ => None,
            };
            if let Some(packed) = packed {
                (work.factors[side], plan) = (packed, stored);
                continue;
            }
            assert!(
                factor.decoder.is_none(),
                "weights with a decoder are packed"
            );
            if self.checks {
                check_apart(b, &contraction, &factor.view);
            }
        }
        for (scale, view) in work.scales.iter_mut().zip(scales(&contraction)) {
            // A decoder works on a panel's elements, and a group's term on its sums.
            let repeats = work
                .groups
                .map_or(plan.choice.formats[scale.side].group, |_| 1);
            if let Some(packed) = pack_scales(b, &plan, &contraction, view, repeats) {
                (scale.operand, scale.packed) = (packed, Some(repeats));
            }
        }
        let copied = |side| {
            (work.scales.iter())
                .filter(|it| it.side == side && it.packed.is_none())
                .count() as i64
        };
        if work.groups.is_some() {
            plan = plan.summing_groups([0, 1].map(copied));
        }
        self.call_kernel(b, &plan, &work);
        Ok(())
    }
}

impl Configured {
    /// The engine's kernel for a matrix times a vector, if it has one that pays.
    fn one_row(&self, problem: &Problem) -> Option<Unit> {
        let (engine, problem) = (self.matrix_engine?, problem.with_lone_row());
        let kernel = engine.one_row.as_ref().filter(|_| problem.is_constant[1])?;
        let choice = Choice::first(kernel.instructions, &problem, engine.signs)?;
        let plan = (kernel.plan)(choice, self.caches);
        // Its panels are padded to the width that the longest vectors need.
        let is_wide = problem.n? * MOST_PADDING >= plan.widest(1) && problem.k.is_some();
        is_wide.then_some(Unit::Matrix(plan))
    }

    fn call_kernel<'c>(&self, b: Builder<'c>, plan: &Plan, work: &Work<'_, 'c>) {
        plan.engine.prepare(b);
        let most_parts = (self.products_per_part)
            .map(|per_part| threads::most_parts(b, work.dimensions, per_part));
        let most_parts = most_parts.filter(|parts| !parts.is(1));
        let borrows = most_parts.is_none() && plan.engine.borrow_from_caller(b);
        let lender = borrows
            .then(|| b.point().block().parent().enclosing_function())
            .flatten();
        let kernel = |part| {
            with_scratch(b, plan, work.dimensions, lender, |scratch| {
                let nest = || nest::emit(plan, work, scratch, part);
                match borrows {
                    true => nest(),
                    false => plan.engine.enter(b, &nest),
                }
            });
        };
        let (function, _) = call_outlined(b, KERNEL_STEM, || match most_parts {
            Some(most_parts) => threads::spread(b, most_parts, |part| kernel(Some(part))),
            None => kernel(None),
        });
        if borrows {
            plan.engine.mark_inner(b, function);
        }
    }
}

/// What a constant factor is kept as, if that is narrower than the instruction takes it.
fn stored_number(factor: &Factor, format: Format) -> Option<Number> {
    let is_narrow = (4..format.packed.element.bits()).contains(&format.source.element.bits());
    let biased = Number {
        signed: format.source.signed != format.flipped,
        ..format.source
    };
    let decoded = factor.decoder.as_ref().map(|it| it.stored);
    decoded.or((is_narrow && factor.view.is_constant()).then_some(biased))
}

fn arrangement(contraction: &Contraction, choice: &Choice, side: usize) -> Arrangement {
    let (factor, width) = (contraction.factors()[side], [Role::M, Role::N][side]);
    let (view, depths) = (&factor.view, contraction.positions(Role::K));
    let stored = stored_number(factor, choice.formats[side]);
    // Where it lies, a nibble takes a whole byte.
    let is_nibbles = stored.is_some_and(|it| it.element == ElementType::I4);
    let is_readable = !view.is_marked_packed() && factor.decoder.is_none() && !is_nibbles;
    let continues = |pair: &[usize]| {
        view.strides[pair[0]] == view.strides[pair[1]] * contraction.dimensions[pair[1]].size
    };
    let is_contiguous = |role| is_readable && view.strides[contraction.innermost(role)].is(1);
    Arrangement {
        along_width: is_contiguous(width),
        along_depth: is_contiguous(Role::K),
        one_depth: depths.len() == 1 || contraction.has_groups && depths.windows(2).all(continues),
        is_narrow: stored.is_some(),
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
