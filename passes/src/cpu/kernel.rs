//! Fits a plan to how its contraction lies in memory, packs the weights, and calls the kernel.

use super::{
    KERNEL_STEM,
    axis::Axis,
    call_outlined,
    instruction::{Choice, Format},
    nest,
    plan::{Arrangement, Placement, Plan},
    scratch::with_scratch,
    threads,
    weights::{PackedArguments, pack_constant, pack_scales},
    window,
    work::{Work, scales},
};
use crate::contraction::{Contraction, Dimension, Factor, Number, Role};
use matrix_dialects::{Builder, Failed};
use matrix_runtime::ElementType;

/// With fewer weights than this, a second kernel for a lone row isn't worth its code.
const LEAST_WEIGHTS: i64 = 1 << 14;

pub struct Kernel<'a, 'c> {
    b: Builder<'c>,
    contraction: &'a Contraction<'c>,
    plan: Plan,
    work: Work<'a, 'c>,
}

impl<'a, 'c> Kernel<'a, 'c> {
    pub fn new(b: Builder<'c>, plan: Plan, contraction: &'a Contraction<'c>) -> Self {
        let size = |i: usize| contraction.dimensions[i].size.known();
        let inner_size = |role| match contraction.positions(role)[..] {
            [_, .., inner] => size(inner),
            _ => None,
        };
        let mut plan = plan.joining([Role::M, Role::N, Role::K].map(inner_size));
        if contraction.has_groups {
            let sizes = contraction.positions(Role::K).into_iter().skip(1).map(size);
            plan = plan.in_groups(&sizes.collect::<Option<Vec<_>>>().expect("they are static"));
        }
        let work = Work::of(b, contraction);
        if let Some(side) = (0..2).find(|&side| is_image(&plan, contraction, side)) {
            let sizes = contraction
                .positions(Role::K)
                .into_iter()
                .skip(1)
                .filter_map(size);
            plan = plan.in_groups(&Vec::from_iter([1].into_iter().chain(sizes)));
            // Tiles run on into the next line, unless the result would then come apart.
            let (role, mut joined) = ([Role::M, Role::N][side], plan);
            joined.joined[side] = inner_size(role).is_some_and(|it| it % plan.widest(side) != 0);
            let axis = Axis::new(&joined, work.dimensions, role, b.index(1));
            plan.joined[side] |= joined.joined[side] && axis.is_seamless(&work.results());
            plan.image = Some(side);
        }
        let (factors, results) = (Vec::from_iter(&work.factors), work.results());
        let operands = [Role::M, Role::N].map(|role| (role, [&factors[..], &results].concat()));
        plan.has_seams =
            (operands.into_iter().chain([(Role::K, factors)])).any(|(role, operands)| {
                !Axis::new(&plan, work.dimensions, role, b.index(1)).is_seamless(&operands)
            });
        Self {
            b,
            contraction,
            plan,
            work,
        }
    }

    /// Whether a factor is a constant or a marked argument, and so is now packed.
    pub fn pack_beforehand(
        &mut self,
        side: usize,
        arguments: &PackedArguments,
    ) -> Result<bool, Failed> {
        let (b, contraction, mut plan) = (self.b, self.contraction, self.plan);
        let (factor, is_packed) = (
            contraction.factors()[side],
            plan.placements[side] == Placement::Scratch,
        );
        let steps = Axis::new(&plan, self.work.dimensions, Role::K, b.index(plan.group())).tiles;
        match stored_number(factor, plan.choice.formats[side]).zip(steps.known()) {
            Some((number, steps)) => plan = plan.storing(side, number, steps),
            None => plan.placements[side] = Placement::Stored,
        }
        let packed = match factor.view.is_marked_packed() {
            true => Some(arguments.reserve(b, &plan, contraction, side)?),
            false => is_packed
                .then(|| pack_constant(b, &plan, contraction, side))
                .flatten(),
        };
        let Some(packed) = packed else {
            assert!(
                factor.decoder.is_none(),
                "weights with a decoder are packed"
            );
            return Ok(false);
        };
        (self.work.factors[side], self.plan) = (packed, plan);
        Ok(true)
    }

    fn pack_scales(&mut self) {
        let (work, plan) = (&mut self.work, &self.plan);
        let mut copied = [0; 2];
        for (scale, view) in work.scales.iter_mut().zip(scales(self.contraction)) {
            // A decoder works on a panel's elements, and a group's term on its sums.
            let repeats = (work.groups).map_or(plan.choice.formats[scale.side].group, |_| 1);
            match pack_scales(self.b, plan, self.contraction, view, repeats) {
                Some(packed) => (scale.operand, scale.packed) = (packed, Some(repeats)),
                None => copied[scale.side] += 1,
            }
        }
        if work.groups.is_some() {
            self.plan = plan.summing_groups(copied);
        }
    }

    /// `products_per_part` is the least work for a thread, if kernels are split.
    pub fn call(mut self, products_per_part: Option<i64>) {
        self.pack_scales();
        let (b, plan, problem) = (self.b, &self.plan, self.contraction.problem());
        let general = || call(b, plan, &self.work, products_per_part);
        let is_stored = plan.placements[1] == Placement::Stored || plan.storage[1].is_some();
        let is_large = problem
            .n
            .zip(problem.k)
            .is_some_and(|(n, k)| n * k >= LEAST_WEIGHTS);
        if problem.m.is_some() || plan.scalable || !is_stored || !is_large {
            return general();
        }
        // A row count that is 1 only at run time gets a kernel of its own, on the same weights.
        let (mut dimensions, mut rows) = (self.work.dimensions.to_vec(), b.index(1));
        for Dimension { size, .. } in dimensions.iter_mut().filter(|it| it.role == Role::M) {
            rows = rows * std::mem::replace(size, b.index(1));
        }
        let work = Work {
            dimensions: &dimensions,
            ..self.work.clone()
        };
        let for_one_row = || call(b, &plan.for_one_row(), &work, products_per_part);
        b.if_else(rows.equals(1), for_one_row, general);
    }
}

fn call<'c>(b: Builder<'c>, plan: &Plan, work: &Work<'_, 'c>, products_per_part: Option<i64>) {
    plan.engine.prepare(b);
    let most_parts = products_per_part.map(|it| threads::most_parts(b, work.dimensions, it));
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

/// Whether a factor's rows along K are short runs of neighbours, or of every other element.
fn is_image(plan: &Plan, contraction: &Contraction, side: usize) -> bool {
    let (factor, format) = (contraction.factors()[side], plan.choice.formats[side]);
    let (strides, depths) = (&factor.view.strides, contraction.positions(Role::K));
    let mut window = depths[1..].iter().map(|&i| {
        strides[i]
            .known()
            .and(contraction.dimensions[i].size.known())
    });
    let window = window.try_fold(1_i64, |all, size| all.checked_mul(size?));
    let role = [Role::M, Role::N][side];
    (depths.len() > 1 || contraction.positions(role).len() > 1)
        && matches!(strides[contraction.innermost(role)].known(), Some(1 | 2))
        && window.is_some_and(|it| (1..=window::LARGEST).contains(&it))
        && plan.placements[side] == Placement::Scratch
        && plan.group() == 1
        && format.source == format.packed
        && plan.tile[side] >= plan.lanes
        && !contraction.has_groups
        && !factor.view.is_constant()
}

/// Drops the decoders that only make floats of integers, since whatever reads a factor can do that.
pub fn convert_as_read(contraction: &mut Contraction, choice: &mut Choice) {
    let factors = [&mut contraction.lhs, &mut contraction.rhs];
    for (factor, format) in factors.into_iter().zip(&mut choice.formats) {
        if let Some(decoder) = factor.decoder.take_if(|it| it.only_converts()) {
            format.source = decoder.stored;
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

pub fn arrangement(contraction: &Contraction, choice: &Choice, side: usize) -> Arrangement {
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
