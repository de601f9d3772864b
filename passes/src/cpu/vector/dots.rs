//! A vector times a matrix where both are contiguous along K: a dot product for each result.

use super::tile::load_widened;
use crate::{
    contraction::Side,
    cpu::{
        Microkernel, Panel,
        lanes::{Lanes, Run, SingleVectors},
        plan::Plan,
        writeback::Writeback,
    },
};
use matrix_dialects::{Builder, Index, Value};

pub struct Dots {
    /// The width of a vector along K. The plan's lanes are those of the results.
    pub vector_bytes: i64,
}

impl Microkernel for Dots {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        [lhs, rhs]: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let (width, element) = (writeback.extent[1], writeback.accumulator());
        let columns = writeback.held()[1];
        // Columns past the edge repeat the last one.
        let line = |column| rhs.cells.from(0, (width - 1).min(column));
        let lines: Vec<_> = (0..columns).map(line).collect();
        // With few columns, several vectors of each keep the multiplier busy.
        let vectors = plan.tile[1] / columns;
        let count = self.vector_bytes / plan.choice.word_bytes();
        let lanes = Lanes::Fixed(count);

        let add_products = |k: Index<'c>, run: SingleVectors<'c>, mut sums: Vec<Value<'c>>| {
            let xs = load_widened(plan, Side::Lhs, lhs.cells.at(k, 0), |it| run.load(it));
            for (line, sums) in lines.iter().zip(sums.chunks_mut(vectors as usize)) {
                let ys = load_widened(plan, Side::Rhs, line.at(k, 0), |it| run.load(it));
                for (sum, (&x, y)) in sums.iter_mut().zip(xs.iter().zip(ys)) {
                    *sum = plan.choice.instruction.update(b, *sum, [x, y]);
                }
            }
            sums
        };
        let zeros = vec![b.zero(lanes.of(element)); (columns * vectors) as usize];
        let whole = steps.round_down(count * vectors);
        let sums = b.fold(0, whole, count * vectors, zeros, |k, sums| {
            add_products(k, SingleVectors::new(b, lanes, vectors, None), sums)
        });
        let sums = b.fold(whole, steps, count, sums, |k, sums| {
            add_products(k, SingleVectors::new(b, lanes, 1, Some(steps - k)), sums)
        });

        let total = |parts: &[Value<'c>]| parts.iter().copied().reduce(|x, y| b.add(x, y));
        let mut totals: Vec<_> = sums.chunks(vectors as usize).filter_map(total).collect();
        totals.resize(plan.tile[1] as usize, b.zero(lanes.of(element)));
        writeback.store_registers(vec![vec![add_up_lanes(b, totals)]]);
    }
}

/// For a power of two of vectors, a vector of the sum of each one's lanes.
fn add_up_lanes<'c>(b: Builder<'c>, mut vectors: Vec<Value<'c>>) -> Value<'c> {
    let results = vectors.len() as i64;
    let add_neighbours = |x: Value<'c>, y: Value<'c>, lanes: i64| {
        let pick = |first| b.shuffle(x, y, &(0..lanes).map(|i| first + 2 * i).collect::<Vec<_>>());
        b.add(pick(0), pick(1))
    };
    let lanes = |vector: Value| vector.ty().vector_shape()[0];
    while vectors.len() > 1 {
        let join = |pair: &[Value<'c>]| match lanes(pair[0]) * vectors.len() as i64 > results {
            true => add_neighbours(pair[0], pair[1], lanes(pair[0])),
            false => b.shuffle(
                pair[0],
                pair[1],
                &(0..2 * lanes(pair[0])).collect::<Vec<_>>(),
            ),
        };
        vectors = vectors.chunks(2).map(join).collect();
    }
    let mut sums = vectors[0];
    while lanes(sums) > results {
        sums = add_neighbours(sums, sums, lanes(sums) / 2);
    }
    sums
}
