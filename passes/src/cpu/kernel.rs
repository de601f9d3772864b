//! Packs the weights that a plan names, and calls its kernel.

use super::{
    KERNEL_STEM, call_outlined, nest,
    operands::{Operands, scales},
    plan::{Layouts, PackedLayout, Plan, scale_layout},
    scratch::with_scratch,
    threads,
    weights::{PackedArguments, pack_constant, pack_scales},
};
use crate::{
    contraction::Side,
    contraction::{Contraction, Dimension, Role},
};
use matrix_dialects::{Builder, Failed};

/// With fewer weights than this, a second kernel for a lone row isn't worth its code.
const LEAST_WEIGHTS: i64 = 1 << 14;

pub struct Kernel<'a, 'c> {
    b: Builder<'c>,
    contraction: &'a Contraction<'c>,
    plan: &'a Plan,
    operands: Operands<'a, 'c>,
}

impl<'a, 'c> Kernel<'a, 'c> {
    pub fn new(
        b: Builder<'c>,
        plan: &'a Plan,
        contraction: &'a Contraction<'c>,
        layouts: &Layouts,
        arguments: &PackedArguments,
    ) -> Result<Self, Failed> {
        let mut operands = Operands::of(b, contraction, layouts.bounds.clone());
        for side in Side::BOTH {
            let factor = contraction.factors()[side];
            if !plan.is_packed_beforehand(side) {
                assert!(
                    factor.decoder.is_none(),
                    "weights with a decoder are packed"
                );
                continue;
            }
            let layout = PackedLayout::of(plan, layouts, side, &layouts.factors[side]);
            operands.factors[side] = match factor.view.is_marked_packed() {
                true => arguments.reserve(b, layout, factor.view.buffer)?,
                false => pack_constant(
                    b,
                    &layout.expect("a constant's layout is static"),
                    &factor.view,
                ),
            };
        }
        let views = scales(contraction).zip(&layouts.scales);
        for (scale, ((side, view), layout)) in operands.scales.iter_mut().zip(views) {
            // A decoder works on a panel's elements, and a group's term on its sums.
            let repeats = (operands.groups).map_or(plan.choice.formats[side].group, |_| 1);
            if let Some(layout) = scale_layout(plan, layouts, layout) {
                (scale.operand, scale.packed) =
                    (pack_scales(b, &layout, view, repeats), Some(repeats));
            }
        }
        Ok(Self {
            b,
            contraction,
            plan,
            operands,
        })
    }

    /// `products_per_part` is the least operands for a thread, if kernels are split.
    pub fn call(self, products_per_part: Option<i64>) {
        let (b, plan, problem) = (self.b, self.plan, self.contraction.problem());
        let general = || call(b, plan, &self.operands, products_per_part);
        let is_large = problem
            .n
            .zip(problem.k)
            .is_some_and(|(n, k)| n * k >= LEAST_WEIGHTS);
        if problem.m.is_some()
            || plan.scalable
            || !plan.is_packed_beforehand(Side::Rhs)
            || !is_large
        {
            return general();
        }
        // A row count that is 1 only at run time gets a kernel of its own, on the same weights.
        let (mut dimensions, mut rows) = (self.operands.dimensions.to_vec(), b.index(1));
        for Dimension { size, .. } in dimensions.iter_mut().filter(|it| it.role == Role::M) {
            rows = rows * std::mem::replace(size, b.index(1));
        }
        let operands = Operands {
            dimensions: &dimensions,
            ..self.operands.clone()
        };
        let for_one_row = || call(b, &plan.for_one_row(), &operands, products_per_part);
        b.if_else(rows.equals(1), for_one_row, general);
    }
}

fn call<'c>(
    b: Builder<'c>,
    plan: &Plan,
    operands: &Operands<'_, 'c>,
    products_per_part: Option<i64>,
) {
    plan.microkernel.prepare(b);
    let most_parts = products_per_part.map(|it| threads::most_parts(b, operands.dimensions, it));
    let most_parts = most_parts.filter(|parts| !parts.is(1));
    let borrows = most_parts.is_none() && plan.microkernel.borrow_from_caller(b);
    let lender = borrows
        .then(|| b.point().block().parent().enclosing_function())
        .flatten();
    let kernel = |part| {
        with_scratch(b, plan, operands.dimensions, lender, |scratch| {
            let nest = || nest::emit(plan, operands, scratch, part);
            match borrows {
                true => nest(),
                false => plan.microkernel.enter(b, &nest),
            }
        });
    };
    let (function, _) = call_outlined(b, KERNEL_STEM, || match most_parts {
        Some(most_parts) => threads::spread(b, most_parts, |part| kernel(Some(part))),
        None => kernel(None),
    });
    if borrows {
        plan.microkernel.mark_inner(b, function);
    }
}
