//! Unrolled loops that carry their addresses along. From `base + i·stride`, LLVM would make a
//! multiplication or an induction variable for every unrolled row.

use super::pointer::{Matrix, Pointer};
use matrix_dialects::{Index, Value};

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
        let advances: Vec<_> = (matrices.iter().map(|it| opaque(it.strides[0] * rows))).collect();
        carried = b.fold(start, end, rows, carried, |first, mut addresses| {
            let values = addresses.split_off(matrices.len());
            let moved = |(matrix, address): (&Matrix<'c>, _)| Matrix {
                origin: Pointer {
                    address,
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

/// Keeps a number in a register. LLVM would work a multiple of `vscale` out again on every trip.
fn opaque(number: Index<'_>) -> Index<'_> {
    let b = number.builder();
    if number.known().is_some() {
        return number;
    }
    let same = (b.op("llvm.inline_asm").operands(&[number.to_int(64)]))
        .attribute("asm_string", b.string_attr(""))
        .attribute("constraints", b.string_attr("=r,0"))
        .value(b.int_type(64));
    b.index(b.cast("arith.index_cast", same, b.index_type()))
}
