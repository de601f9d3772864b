//! Makes up for integer operands whose sign the instruction doesn't take.
//!
//! Packing adds a bias to such a factor: `a′ = a + α` and `b′ = b + β`. Then
//! `Σ ab = Σ a′b′ − Σ a′β − (Σ αb′ − Kαβ)`. The second term depends only on the row and the third
//! only on the column, so each is worked out once for its panel.

use super::tile::Ger;
use crate::cpu::{Panel, plan::Plan};
use matrix_dialects::{Builder, Index, Value};

pub fn take_notes<'c>(ger: Ger<'_, 'c>, side: usize, panel: &Panel<'c>, steps: Index<'c>) {
    let (b, plan, other) = (ger.b, ger.plan, 1 - side);
    let biases = plan.choice.formats.map(|format| format.bias());
    if biases[other] == 0 {
        return;
    }
    let bias = b.int(ger.vector(other), plan.choice.formats[other].bias_bits());
    let mut counts = [1; 2];
    counts[side] = plan.tile[side] / ger.width(side);
    let rows = ger.sum_products(counts, steps, &[panel.cells], |step| {
        let mut operands = [vec![bias], vec![bias]];
        operands[side] = ger.load(side, step[0], counts[side]);
        operands
    });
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
        if !plan.choice.formats[1 - side].flipped {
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
