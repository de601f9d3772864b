//! The microkernel for instructions that multiply two rows by two columns.

use crate::{
    contraction::Side,
    cpu::{
        Microkernel, Panel,
        plan::instruction::Choice,
        plan::{Caches, Plan},
        vector::signs,
        walk::fold_rows,
        writeback::Writeback,
    },
};
use matrix_dialects::{Builder, Index, Value};

/// Its 24 vectors of sums leave registers for all the rows and a few columns.
const TILE: [i64; 2] = [8, 12];
const LANES: i64 = 4;

pub fn plan(choice: Choice, caches: Caches) -> Plan {
    Plan {
        unroll: 2,
        compensation_words: signs::compensation_words(choice, TILE),
        ..Plan::blocked(&Mmla, choice, TILE, LANES, caches)
    }
}

struct Mmla;

impl Microkernel for Mmla {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let [height, width] = writeback.held();
        let (down, across) = ((height + 1) / 2, (width + LANES - 1) / LANES * 2);
        let (words, sum) = (
            b.int_type(32),
            writeback.lanes().of(writeback.accumulator()),
        );
        let of_rows = signs::starts(plan, &panels[0], [2 * down, 1]);
        let block =
            |rows: &[Value<'c>]| vec![b.shuffle(rows[0], rows[1], &[0, 1, 4, 5]); across as usize];
        let starts = of_rows.chunks(2).flat_map(block).collect();
        let sums = fold_rows(
            steps,
            plan.unroll,
            &panels.each_ref().map(|it| it.cells),
            starts,
            |trip, sums| {
                (0..trip.rows).fold(sums, |mut sums, step| {
                    let pair = |side: Side, i: i64| {
                        (trip.matrices[side as usize].at(step, 2 * i).cast(words))
                            .load_like(sum, None)
                    };
                    let rows = Vec::from_iter((0..down).map(|i| pair(Side::Lhs, i)));
                    for j in 0..across {
                        let columns = pair(Side::Rhs, j);
                        let below = sums.iter_mut().skip(j as usize).step_by(across as usize);
                        for (sum, &rows) in below.zip(&rows) {
                            *sum = plan.choice.instruction.update(b, *sum, [rows, columns]);
                        }
                    }
                    sums
                })
            },
        );
        let row = |blocks: &[Value<'c>], first: i64| {
            let join = |pair: &[Value<'c>]| {
                b.shuffle(pair[0], pair[1], &[0, 1, 4, 5].map(|it| it + first))
            };
            Vec::from_iter(blocks.chunks(2).map(join))
        };
        let both_rows = |blocks| [row(blocks, 0), row(blocks, 2)];
        let rows = Vec::from_iter(
            sums.chunks(across as usize)
                .flat_map(both_rows)
                .take(height as usize),
        );
        writeback.store_registers(rows);
    }

    fn compute_compensation<'c>(
        &self,
        plan: &Plan,
        side: Side,
        panel: &Panel<'c>,
        steps: Index<'c>,
    ) {
        signs::sum_rows(plan, side, panel, steps);
    }
}
