//! Makes up for a right factor whose sign the instruction doesn't take.
//!
//! Packing adds a bias to it, `b′ = b + β`, so `Σ ab = Σ ab′ − β Σ a`. The last term is worked out
//! once for each panel of the left factor, and the sums start from it.

use super::add_in_groups;
use crate::cpu::{
    Panel,
    plan::{Choice, Plan},
    walk::fold_rows,
};
use crate::element::mlir_type;
use matrix_dialects::{Index, Value};

pub fn note_words(choice: Choice, tile: [i64; 2]) -> i64 {
    if choice.formats[1].flipped {
        tile[0]
    } else {
        0
    }
}

pub fn sum_rows<'c>(plan: &Plan, side: usize, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, [left, right]) = (steps.builder(), plan.choice.formats);
    if side != 0 || !right.flipped {
        return;
    }
    let (word, per_row) = (b.int_type(32), left.group / 4);
    let zero = b.zero(word.vector(&[plan.tile[0] * per_row]));
    // Shifts keep each byte in its word's lane. LLVM would widen so few bytes one by one.
    let down = if left.packed.signed {
        "arith.shrsi"
    } else {
        "arith.shrui"
    };
    let sums = fold_rows(steps, 1, &[panel.cells], vec![zero], |trip, sums| {
        let words = trip.matrices[0]
            .origin
            .cast(word)
            .load_like(zero.ty(), None);
        let [w, x, y, z] =
            [0, 8, 16, 24].map(|up| b.with_int(down, b.with_int("arith.shli", words, up), 24));
        vec![b.add(sums[0], b.add(b.add(w, x), b.add(y, z)))]
    });
    let rows = add_in_groups(b, b.zero(word.vector(&[plan.tile[0]])), sums[0]);
    panel
        .notes
        .cast(word)
        .store(b.with_int("arith.muli", rows, -right.bias()));
}

/// The sums before their first product, row by row.
pub fn starts<'c>(plan: &Plan, left: &Panel<'c>, [rows, vectors]: [i64; 2]) -> Vec<Value<'c>> {
    let b = left.notes.b;
    let ty = mlir_type(b, plan.choice.instruction.accumulator).vector(&[plan.lanes]);
    let start = |row: i64| match plan.choice.formats[1].flipped {
        true => b.broadcast(left.notes.cast(ty.element()).at(row).load(), ty),
        false => b.zero(ty),
    };
    (0..rows)
        .flat_map(|row| vec![start(row); vectors as usize])
        .collect()
}
