//! Makes up for a right factor whose sign the instruction doesn't take.
//!
//! Packing adds a bias to it, `b′ = b + β`, so `Σ ab = Σ ab′ − β Σ a`. The last term is worked out
//! once for each panel of the left factor.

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
    let (word, count) = (b.int_type(32), plan.tile[0] * left.group);
    let zero = b.zero(word.vector(&[count]));
    let sums = fold_rows(steps, 1, &[panel.cells], vec![zero], |trip, sums| {
        let elements = trip.matrices[0].origin.load_like(zero.ty(), None);
        vec![b.add(sums[0], b.resize(elements, word, left.packed.signed))]
    });
    let every = |first| {
        b.shuffle(
            sums[0],
            sums[0],
            &Vec::from_iter((first..count).step_by(left.group as usize)),
        )
    };
    let rows = (1..left.group).fold(every(0), |all, i| b.add(all, every(i)));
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
