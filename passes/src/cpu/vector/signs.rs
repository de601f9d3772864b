//! Makes up for a right factor whose sign the instruction doesn't take.
//!
//! Packing adds a bias to it, `b′ = b + β`, so `Σ ab = Σ ab′ − β Σ a`. The last term is worked out
//! once for each panel of the left factor.

use super::add_in_groups;
use crate::cpu::{
    Panel,
    plan::{Choice, Plan},
    walk::fold_rows,
};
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
        .store(b.with_int("arith.muli", rows, right.bias()));
}

pub fn correct<'c>(plan: &Plan, left: &Panel<'c>, rows: &mut [Vec<Value<'c>>]) {
    let b = left.notes.b;
    for (i, row) in (0_i64..)
        .zip(rows)
        .filter(|_| plan.choice.formats[1].flipped)
    {
        let excess = b.broadcast(left.notes.cast(b.int_type(32)).at(i).load(), row[0].ty());
        row.iter_mut().for_each(|sums| *sums = b.sub(*sums, excess));
    }
}
