//! Makes up for integer operands whose sign the instruction doesn't take.
//!
//! Packing adds a bias to such a factor: `a′ = a + α` and `b′ = b + β`. Then
//! `Σ ab = Σ a′b′ − Σ a′β − (Σ αb′ − Kαβ)`. The second term depends only on the row and the third
//! only on the column, so each is worked out once for its panel.
//!
//! A small group of products wouldn't repay a subtraction for each of its sums. So there the
//! accumulators start from `−β·Σ a`, which one 16-bit outer product gives.

use super::ger::Ger;
use crate::{
    contraction::Side,
    cpu::{Panel, plan::Plan, walk::fold_rows},
};
use matrix_dialects::{Builder, Index, Value, arith, attr, llvm, ppc_mma, vector};

/// `Σ a` is split at this bit, so that both its parts and their factors fit in 16 bits.
const SPLIT: i64 = 7;
const MOST_STEPS: i64 = 1 << 12;

fn starts_corrected(plan: &Plan) -> bool {
    let [left, right] = plan.choice.formats;
    let steps = plan.copied_scales.and(plan.group_steps);
    steps.is_some_and(|it| it <= MOST_STEPS) && !left.flipped && right.flipped && right.group == 4
}

/// The accumulators before the first product.
pub fn starts<'c>(ger: Ger<'_, 'c>, left: &Panel<'c>, [down, across]: [i64; 2]) -> Vec<Value<'c>> {
    let (b, plan) = (ger.b, ger.plan);
    if !starts_corrected(plan) {
        return ger.zeros(down * across);
    }
    let (words, halves) = (b.int_type(32).vector(&[4]), b.int_type(16).vector(&[8]));
    let low = -plan.choice.formats[1].bias();
    let factors = b.int(words, low << SPLIT << 16 | low & 0xffff);
    let start = |i: i64| {
        let sums = left
            .compensation
            .cast(words.element())
            .at(i * 4)
            .load_like(words, None);
        // LLVM would compute equal accumulators once, and copy them slowly.
        let operands = [sums, distinct(b, factors)].map(|it| b.cast(vector::BITCAST, it, halves));
        (b.op(ppc_mma::XVI16GER2).operands(&operands)).value(b.dialect_type("!ppc_mma.acc"))
    };
    Vec::from_iter((0..down * across).map(|i| start(i / across)))
}

fn distinct<'c>(b: Builder<'c>, vector: Value<'c>) -> Value<'c> {
    llvm::inline_asm(b, &[vector], b.string_attr(""), b.string_attr("=v,0"))
        .attribute(attr::HAS_SIDE_EFFECTS, b.unit_attr())
        .value(vector.ty())
}

fn compute_split_sums<'c>(ger: Ger<'_, 'c>, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, count) = (ger.b, ger.plan.tile[0] / ger.width(Side::Lhs));
    let zeros = vec![b.zero(b.int_type(32).vector(&[4])); count as usize];
    let sums = fold_rows(
        steps,
        ger.plan.unroll,
        &[panel.cells],
        zeros,
        |trip, sums| {
            (0..trip.rows).fold(sums, |sums, step| {
                let rows = ger
                    .load(Side::Lhs, trip.matrices[0].at(step, 0), count)
                    .into_iter();
                let add = |(row, sum): (_, Value<'c>)| {
                    b.intrinsic("llvm.ppc.altivec.vsum4sbs", &[row, sum], &[sum.ty()])[0]
                };
                rows.zip(sums).map(add).collect()
            })
        },
    );
    for (i, sum) in (0_i64..).zip(sums) {
        let high = b.with_int(arith::SHLI, b.with_int(arith::SHRSI, sum, SPLIT), 16);
        let low = b.with_int(arith::ANDI, sum, (1 << SPLIT) - 1);
        (panel.compensation.cast(b.int_type(32)).at(i * 4)).store(b.add(high, low));
    }
}

pub fn compute_compensation<'c>(ger: Ger<'_, 'c>, side: Side, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, plan, other) = (ger.b, ger.plan, side.other());
    let biases = plan.choice.formats.map(|format| format.bias());
    if biases[other] == 0 {
        return;
    } else if starts_corrected(plan) {
        return compute_split_sums(ger, panel, steps);
    }
    let bias = b.int(ger.vector(other), plan.choice.formats[other].bias_bits());
    let mut counts = [1; 2];
    counts[side] = plan.tile[side] / ger.width(side);
    let rows = ger.sum_products(
        ger.zeros(counts[side]),
        counts[1],
        steps,
        &[panel.cells],
        |step| {
            let mut operands = [vec![bias], vec![bias]];
            operands[side] = ger.load(side, step[0], counts[side]);
            operands
        },
    );
    let compensation = if side == Side::Lhs {
        rows.concat()
    } else {
        let both = (steps * (plan.group() * biases[0] * biases[1])).to_int(64);
        let both = b.broadcast(b.resize(both, b.int_type(32), true), rows[0][0].ty());
        rows[0].iter().map(|&sums| b.sub(sums, both)).collect()
    };
    for (i, term) in (0..).zip(compensation) {
        let words = panel.compensation.cast(term.ty().element());
        words.at(i * plan.lanes).store(term);
    }
}

pub fn correct<'c>(
    b: Builder<'c>,
    plan: &Plan,
    panels: &[Panel<'c>; 2],
    rows: &mut [Vec<Value<'c>>],
) {
    for (side, panel) in Side::BOTH.into_iter().zip(panels) {
        if !plan.choice.formats[side.other()].flipped || starts_corrected(plan) {
            continue;
        }
        let ty = rows[0][0].ty();
        let term = |i: usize| {
            (panel
                .compensation
                .cast(ty.element())
                .at(i as i64 * plan.lanes))
            .load_like(ty, None)
        };
        let compensation: Vec<_> = (0..[rows.len(), rows[0].len()][side]).map(term).collect();
        for (i, row) in rows.iter_mut().enumerate() {
            for (j, sums) in row.iter_mut().enumerate() {
                *sums = b.sub(*sums, compensation[[i, j][side]]);
            }
        }
    }
}
