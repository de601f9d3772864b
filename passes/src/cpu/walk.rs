//! Unrolled loops that carry their addresses along. From `base + i·stride`, LLVM would make a
//! multiplication or an induction variable for every unrolled row.

use super::{
    lanes::{Lanes, Run, SingleVectors},
    opaque::{opaque_index, opaque_value},
    plan::Plan,
    pointer::{Matrix, Pointer},
};
use matrix_dialects::{Condition, Index, Value};

/// One trip of a loop.
pub struct Trip<'c> {
    /// The index of its first row.
    pub first: Index<'c>,
    pub rows: i64,
    /// Each matrix, from that row on.
    pub matrices: Vec<Matrix<'c>>,
}

/// Goes down `rows` rows of some matrices, `unroll` at a time and then singly.
pub fn fold_rows<'c>(
    rows: Index<'c>,
    unroll: i64,
    matrices: &[Matrix<'c>],
    initial: Vec<Value<'c>>,
    body: impl Fn(&Trip<'c>, Vec<Value<'c>>) -> Vec<Value<'c>>,
) -> Vec<Value<'c>> {
    let (b, whole) = (rows.builder(), rows.round_down(unroll));
    let addresses = matrices.iter().map(|matrix| matrix.origin.address);
    let mut carried: Vec<_> = addresses.chain(initial).collect();
    for (start, end, rows) in [(b.index(0), whole, unroll), (whole, rows, 1)] {
        let advances: Vec<_> =
            (matrices.iter().map(|it| opaque_index(it.strides[0] * rows))).collect();
        carried = b.fold(start, end, rows, carried, |first, mut addresses| {
            let values = addresses.split_off(matrices.len());
            let moved = |(matrix, address): (&Matrix<'c>, _)| Matrix {
                origin: Pointer {
                    address: match matrix.strides[0].known() {
                        Some(_) => address,
                        None => opaque_value(b, address),
                    },
                    ..matrix.origin
                },
                ..*matrix
            };
            let trip = Trip {
                first,
                rows,
                matrices: matrices.iter().zip(addresses).map(moved).collect(),
            };
            let values = body(&trip, values);
            let next = trip.matrices.iter().zip(advances);
            (next.map(|(matrix, advance)| matrix.origin.at(advance).address))
                .chain(values)
                .collect()
        });
    }
    carried.split_off(matrices.len())
}

pub fn for_rows<'c>(
    rows: Index<'c>,
    unroll: i64,
    matrices: &[Matrix<'c>],
    body: impl Fn(&Trip<'c>),
) {
    fold_rows(rows, unroll, matrices, Vec::new(), |trip, nothing| {
        body(trip);
        nothing
    });
}

/// Goes along a row: in vectors of so many lanes as far as those can be used, and then singly.
pub fn for_each_run<'c>(
    plan: &Plan,
    lanes: i64,
    length: Index<'c>,
    takes_vectors: Condition<'c>,
    body: impl Fn(Index<'c>, &dyn Run<'c>),
) {
    let (b, lanes) = (length.builder(), Lanes::new(lanes, plan.scalable));
    let in_vectors = match plan.has_masks {
        true => length,
        false => length.round_down(lanes.count(b)),
    };
    let is_ragged = plan.has_masks && !(length % lanes.count(b)).is(0);
    let in_vectors = takes_vectors.select(in_vectors, 0);
    b.for_each(0, in_vectors, lanes.count(b), |first| {
        let limit = is_ragged.then(|| length - first);
        body(first, &SingleVectors::new(b, lanes, 1, limit));
    });
    b.for_each(in_vectors, length, 1, |first| {
        body(first, &SingleVectors::new(b, Lanes::Scalar, 1, None));
    });
}
