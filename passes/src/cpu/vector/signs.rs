//! Makes up for a right factor whose sign the instruction doesn't take.
//!
//! Packing adds a bias to it, `b′ = b + β`, so `Σ ab = Σ ab′ − β Σ a`. The last term is worked out
//! once for each panel of the left factor, and the sums start from it.

use crate::element::mlir_type;
use crate::{
    contraction::Side,
    cpu::{Panel, lanes::add_in_groups, plan::Plan, plan::instruction::Choice},
};
use matrix_dialects::{Index, Value, arith};

const TOGETHER: i64 = 8;

pub fn compensation_words(choice: Choice, tile: [i64; 2]) -> i64 {
    if choice.formats[1].flipped {
        tile[0]
    } else {
        0
    }
}

pub fn sum_rows<'c>(plan: &Plan, side: Side, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, [left, right]) = (steps.builder(), plan.choice.formats);
    if side != Side::Lhs || !right.flipped {
        return;
    }
    let (word, per_step) = (b.int_type(32), plan.tile[0] * left.group / 4);
    // Shifts keep each byte in its word's lane. LLVM would widen so few bytes one by one.
    let down = if left.packed.signed {
        arith::SHRSI
    } else {
        arith::SHRUI
    };
    let add_words = |start: Index<'c>, end, together: i64, sums: Vec<Value<'c>>| {
        b.fold(start, end, together, sums, |step, sums| {
            let add = |(i, sum): (i64, Value<'c>)| {
                let words = panel
                    .cells
                    .at(step, 0)
                    .cast(word)
                    .at(i * together)
                    .load_like(sum.ty(), None);
                let [w, x, y, z] = [0, 8, 16, 24]
                    .map(|up| b.with_int(down, b.with_int(arith::SHLI, words, up), 24));
                b.add(sum, b.add(b.add(w, x), b.add(y, z)))
            };
            (0..).zip(sums).map(add).collect()
        })
    };
    // A step is only a few words, so several steps are taken as whole vectors.
    let (whole, zero) = (steps.round_down(TOGETHER), b.zero(word.vector(&[TOGETHER])));
    let pieces = add_words(b.index(0), whole, TOGETHER, vec![zero; per_step as usize]);
    let all = b.concatenate(&pieces);
    let of_step = |step: i64| {
        b.shuffle(
            all,
            all,
            &Vec::from_iter(step * per_step..(step + 1) * per_step),
        )
    };
    let sums = (1..TOGETHER).fold(of_step(0), |all, step| b.add(all, of_step(step)));
    let sums = add_words(whole, steps, 1, vec![sums])[0];
    let rows = add_in_groups(b, b.zero(word.vector(&[plan.tile[0]])), sums);
    panel
        .compensation
        .cast(word)
        .store(b.with_int(arith::MULI, rows, -right.bias()));
}

/// The sums before their first product, row by row.
pub fn starts<'c>(plan: &Plan, left: &Panel<'c>, [rows, vectors]: [i64; 2]) -> Vec<Value<'c>> {
    let b = left.compensation.b;
    let ty = mlir_type(b, plan.choice.instruction.accumulator).vector(&[plan.lanes]);
    let start = |row: i64| match plan.choice.formats[1].flipped {
        true => b.broadcast(left.compensation.cast(ty.element()).at(row).load(), ty),
        false => b.zero(ty),
    };
    (0..rows)
        .flat_map(|row| vec![start(row); vectors as usize])
        .collect()
}
