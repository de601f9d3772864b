//! Packs a constant factor while compiling.

use super::Weights;
use crate::{
    contraction::{Contraction, Role},
    cpu::{
        plan::{Format, Plan},
        scratch::{CACHE_LINE, start_of},
        work::Operand,
    },
};
use matrix_dialects::{Builder, Op};
use matrix_runtime::{Array, ElementType};
use std::{collections::HashSet, iter::repeat_n};

/// Padding or repeats may make a large constant at most this many times its size.
const MOST_GROWTH: i64 = 4;
const SMALL_BYTES: i64 = 64 << 10;

const PACKED_MARK: &str = "matrix.was_packed";

/// The packed copy of a factor, if that is a constant.
pub fn pack_constant<'c>(
    b: Builder<'c>,
    plan: &Plan,
    contraction: &Contraction<'c>,
    side: usize,
) -> Option<Operand<'c>> {
    let (buffer, format) = (
        contraction.factors()[side].view.buffer,
        plan.choice.formats[side],
    );
    let global = contraction.factors()[side].view.constant_global()?;
    let weights = Weights::of(plan, contraction, side)?;
    let count: i64 = buffer.ty().shape().into_iter().product::<Option<i64>>()?;
    let most_bytes = (count * MOST_GROWTH * i64::from(format.cell_bits() / 8)).max(SMALL_BYTES);
    let is_row_major = buffer.ty() == buffer.ty().element().memref(&buffer.ty().shape());
    // MLIR keeps eight i1 to a byte.
    if !(1..=most_bytes).contains(&weights.bytes())
        || !is_row_major
        || format.source.element == ElementType::I1
    {
        return None;
    }
    let mut bytes = global.attribute("initial_value")?.dense_storage()?;
    if bytes.len() == format.source.element.bytes() {
        bytes = bytes.repeat(count as usize);
    }
    let source = Array::from_bytes(format.source.element, &[count as usize], &bytes).ok()?;
    let cells = pack(&weights, &source)?;

    global.set_attribute(PACKED_MARK, b.unit_attr());
    let cell = b.int_type(format.cell_bits());
    let ty = cell.memref(&[Some(weights.bytes() / i64::from(format.cell_bits() / 8))]);
    let name = b.fresh_symbol("matrix_weights");
    b.at(b.end_of_module(), || {
        let attributes = [
            ("sym_name", b.string_attr(&name)),
            ("sym_visibility", b.string_attr("private")),
            ("type", ty.to_attribute()),
            ("initial_value", b.dense_bytes_attr(cell, &cells)),
            ("constant", b.unit_attr()),
            ("alignment", b.i64_attr(CACHE_LINE)),
        ];
        b.op("memref.global").attributes(&attributes).build()
    });
    let packed = (b
        .op("memref.get_global")
        .attribute("name", b.symbol_attr(&name)))
    .value(ty);
    Some(weights.packed_at(start_of(b, packed)))
}

/// Drops the private constants that only their packed copies are needed of.
pub fn erase_unread_globals<'c>(b: Builder<'c>, module: Op<'c>) {
    let reads = module.find_all("memref.get_global").into_iter();
    let read: HashSet<_> = reads.map(|op| op.attribute("name")?.string()).collect();
    for global in module.find_all("memref.global") {
        if global.attribute(PACKED_MARK).is_some() {
            global.remove_attribute(PACKED_MARK);
            let is_private = global.attribute("sym_visibility") == Some(b.string_attr("private"));
            if is_private && !read.contains(&global.symbol_name()) {
                b.erase(global);
            }
        }
    }
}

/// The offset of each element along a role, with `None` for the padding to whole tiles.
fn offsets(weights: &Weights, role: Role, tile: i64) -> Vec<Option<i64>> {
    let mut offsets = vec![0];
    for (size, stride) in weights.along(role) {
        let line = |start| (0..size).map(move |index| start + index * stride);
        offsets = offsets.into_iter().flat_map(line).collect();
    }
    let size = weights.lines(role).1;
    let padding = repeat_n(None, (-size).rem_euclid(tile) as usize);
    let lines = offsets.chunks(size.max(1) as usize);
    (lines.flat_map(|line| line.iter().copied().map(Some).chain(padding.clone()))).collect()
}

/// The cells, in the host's byte order. `None` if the view leaves the constant.
fn pack(weights: &Weights, source: &Array) -> Option<Vec<u8>> {
    let (plan, format) = (&weights.plan, weights.plan.choice.formats[weights.side]);
    let widest = plan.widest(weights.side);
    let lanes = offsets(weights, weights.width_role(), widest);
    let depths = offsets(weights, Role::K, plan.group());
    let mut bytes = Vec::with_capacity(weights.bytes() as usize);
    for batch in offsets(weights, Role::Batch, 1).into_iter().flatten() {
        for panel in lanes.chunks(widest as usize) {
            for step in depths.chunks(format.group as usize) {
                for &lane in panel {
                    for depths in step.chunks(format.per_cell() as usize) {
                        let mut cell = 0;
                        for (i, depth) in depths.iter().enumerate() {
                            let at = lane
                                .zip(*depth)
                                .map(|(x, y)| (weights.offset + batch + x + y) as usize);
                            if at.is_some_and(|at| at >= source.len()) {
                                return None;
                            }
                            cell |= encode(format, source, at) << (4 * i);
                        }
                        bytes.extend(&cell.to_le_bytes()[..format.cell_bits() as usize / 8]);
                    }
                }
            }
        }
    }
    Some(bytes)
}

/// The packed bits of an element, or of zero.
fn encode(format: Format, source: &Array, at: Option<usize>) -> u64 {
    let low_bits = |bits: u32| u64::MAX >> (64 - bits);
    let bits = at.map_or(0, |at| match format.packed.element {
        same if same == format.source.element => source.get_bits(at),
        ElementType::F32 => (source.get_f64(at) as f32).to_bits().into(),
        ElementType::F64 => source.get_f64(at).to_bits(),
        _ if format.source.signed => source.get_i64(at) as u64,
        _ => source.get_bits(at) & low_bits(format.source.element.bits()),
    });
    (bits ^ format.bias().unsigned_abs()) & low_bits(format.packed.element.bits())
}
