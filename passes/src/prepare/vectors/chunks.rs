//! A sum over a loop may have to collect each trip's factors first. Such a loop is cut into chunks,
//! so that the memory for them doesn't grow with its trips.

use super::linear::Trips;
use matrix_dialects::{Index, Op, arith};

/// Enough to repay a kernel's start and end.
const CHUNK_TRIPS: i64 = 256;

const IS_CHUNK: &str = "matrix.chunk";

/// Puts a long loop inside a new one, each of whose trips has it make a chunk of its own.
/// Gives the new loop.
pub fn split_into_chunks<'c>(trips: Trips<'c>) -> Option<Op<'c>> {
    let Trips { b, op } = trips;
    b.move_before(op);
    let count = trips.count();
    if op.has_attribute(IS_CHUNK) || count.known().is_some_and(|it| it <= CHUNK_TRIPS) {
        return None;
    }
    let [start, end, step] = [0, 1, 2].map(|i| op.operand(i));
    let uses = Vec::from_iter(op.results().into_iter().map(|it| it.uses()));
    let results = b.fold(
        0,
        count,
        CHUNK_TRIPS,
        op.operands()[3..].to_vec(),
        |first, carried| {
            let counter_on = |trip: Index<'c>| {
                b.add(
                    start,
                    b.mul(step, b.cast(arith::INDEX_CAST, trip.value(), step.ty())),
                )
            };
            let is_last = (count - first).at_most(CHUNK_TRIPS);
            let bounds = [
                counter_on(first),
                b.select(is_last.value(), end, counter_on(first + CHUNK_TRIPS)),
                step,
            ];
            for (position, operand) in bounds.into_iter().chain(carried).enumerate() {
                op.set_operand(position, operand);
            }
            b.adopt(op);
            op.results()
        },
    );
    op.set_attribute(IS_CHUNK, b.unit_attr());
    for (uses, result) in uses.into_iter().zip(results) {
        uses.iter()
            .for_each(|at| at.op.set_operand(at.operand, result));
    }
    op.parent()
}
