//! Unrolled loops that carry their addresses along. From `base + i·stride`, LLVM would make a
//! multiplication or an induction variable for every unrolled row.

use super::pointer::{Matrix, Pointer};
use matrix_dialects::{Builder, Index, Value};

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
                    address: match matrix.strides[0].known() {
                        Some(_) => address,
                        None => hidden(b, address),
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

/// Keeps a number in a register. LLVM would work a multiple of `vscale` out again on every trip.
pub fn opaque(number: Index<'_>) -> Index<'_> {
    let b = number.builder();
    match number.known() {
        Some(_) => number,
        None => b.index(b.cast(
            "arith.index_cast",
            hidden(b, number.to_int(64)),
            b.index_type(),
        )),
    }
}

/// The same value, from no instruction. An address that goes through this is safe from LLVM's
/// strength reduction, which knows nothing of offsets in vector lengths.
fn hidden<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    (b.op("llvm.inline_asm").operands(&[value]))
        .attribute("asm_string", b.string_attr(""))
        .attribute("constraints", b.string_attr("=r,0"))
        .value(value.ty())
}
