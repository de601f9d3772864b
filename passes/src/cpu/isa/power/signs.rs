//! Makes up for integer operands whose sign the instruction doesn't take.
//!
//! Packing adds a bias to such a factor: `a′ = a + α` and `b′ = b + β`. Then
//! `Σ ab = Σ a′b′ − Σ a′β − (Σ αb′ − Kαβ)`. The second term depends only on the row and the third
//! only on the column, so each is worked out once for its panel.
//!
//! A small group of products wouldn't repay a subtraction for each of its sums. So there the
//! accumulators start from `−β·Σ a`, which one 16-bit outer product gives.

use super::tile::Ger;
use crate::cpu::{Panel, plan::Plan, walk::fold_rows};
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
            .notes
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

fn note_split_sums<'c>(ger: Ger<'_, 'c>, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, count) = (ger.b, ger.plan.tile[0] / ger.width(0));
    let zeros = vec![b.zero(b.int_type(32).vector(&[4])); count as usize];
    let sums = fold_rows(
        steps,
        ger.plan.unroll,
        &[panel.cells],
        zeros,
        |trip, sums| {
            (0..trip.rows).fold(sums, |sums, step| {
                let rows = ger.load(0, trip.matrices[0].at(step, 0), count).into_iter();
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
        (panel.notes.cast(b.int_type(32)).at(i * 4)).store(b.add(high, low));
    }
}

pub fn take_notes<'c>(ger: Ger<'_, 'c>, side: usize, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, plan, other) = (ger.b, ger.plan, 1 - side);
    let biases = plan.choice.formats.map(|format| format.bias());
    if biases[other] == 0 {
        return;
    } else if starts_corrected(plan) {
        return note_split_sums(ger, panel, steps);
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
    let notes = if side == 0 {
        rows.concat()
    } else {
        let both = (steps * (plan.group() * biases[0] * biases[1])).to_int(64);
        let both = b.broadcast(b.resize(both, b.int_type(32), true), rows[0][0].ty());
        rows[0].iter().map(|&sums| b.sub(sums, both)).collect()
    };
    for (i, note) in (0..).zip(notes) {
        let words = panel.notes.cast(note.ty().element());
        words.at(i * plan.lanes).store(note);
    }
}

pub fn correct<'c>(
    b: Builder<'c>,
    plan: &Plan,
    panels: &[Panel<'c>; 2],
    rows: &mut [Vec<Value<'c>>],
) {
    for (side, panel) in panels.iter().enumerate() {
        if !plan.choice.formats[1 - side].flipped || starts_corrected(plan) {
            continue;
        }
        let ty = rows[0][0].ty();
        let note = |i: usize| {
            (panel.notes.cast(ty.element()).at(i as i64 * plan.lanes)).load_like(ty, None)
        };
        let notes: Vec<_> = (0..[rows.len(), rows[0].len()][side]).map(note).collect();
        for (i, row) in rows.iter_mut().enumerate() {
            for (j, sums) in row.iter_mut().enumerate() {
                *sums = b.sub(*sums, notes[[i, j][side]]);
            }
        }
    }
}
