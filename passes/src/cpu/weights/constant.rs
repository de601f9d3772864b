//! Packs a constant factor, and its scales, while compiling.

use super::Weights;
use crate::{
    contraction::{Contraction, Number, Role},
    cpu::{
        plan::Plan,
        pointer::Pointer,
        scratch::{CACHE_LINE, start_of},
        work::Operand,
    },
    element::element_type,
    memory::View,
};
use matrix_dialects::{Attribute, Builder, Op, attr, memref};
use matrix_runtime::{Array, ElementType};
use std::{collections::HashSet, fmt::Debug, iter::repeat_n};

/// Padding or repeats may make a large constant at most this many times its size.
const MOST_GROWTH: i64 = 4;
const SMALL_BYTES: i64 = 64 << 10;

/// On a constant, the layout and the name of each packed copy.
const PACKED_MARK: &str = "matrix.was_packed";

/// The packed copy of a factor, if that is a constant. It is stored as the plan has it.
pub fn pack_constant<'c>(
    b: Builder<'c>,
    plan: &Plan,
    contraction: &Contraction<'c>,
    side: usize,
) -> Option<Operand<'c>> {
    let (factor, format) = (contraction.factors()[side], plan.choice.formats[side]);
    let view = &factor.view;
    let weights = Weights::of(plan, contraction, side, view)?;
    let packed = |weights: &Weights, source: &Array| {
        let layout = format!("{:?}", (format, plan.storage[side], order(weights)));
        replace(b, view, &layout, || pack(weights, source))
    };
    if let Some(element) = splat(view).filter(|_| weights.bytes() > SMALL_BYTES) {
        return Some(Operand {
            has_one_panel: true,
            ..weights.packed_at(packed(&one_panel(&weights), &element))
        });
    }
    let source = elements(view).filter(|it| weights.is_within(it))?;
    let bits = plan.storage[side].map_or(format.cell_bits(), |it| it.number.element.bits());
    let most_bytes = (source.len() as i64 * MOST_GROWTH * i64::from(bits) / 8).max(SMALL_BYTES);
    // Weights with a decoder can't be read in any other way.
    if !(1..=most_bytes).contains(&weights.bytes()) && factor.decoder.is_none() {
        return None;
    }
    Some(weights.packed_at(packed(&weights, &source)))
}

/// A whole panel as deep as the weights, in which every element is a constant's first.
fn one_panel(weights: &Weights) -> Weights {
    let mut dimensions = weights.dimensions.clone();
    dimensions.retain(|it| it.0 == Role::K);
    dimensions.push((weights.width_role(), weights.plan.widest(weights.side)));
    Weights {
        offset: 0,
        strides: vec![0; dimensions.len()],
        dimensions,
        ..weights.clone()
    }
}

/// A constant with an element for each group, and each row or column of one side, in panels like
/// that side's factor. Each element is there `repeats` times.
pub fn pack_scales<'c>(
    b: Builder<'c>,
    plan: &Plan,
    contraction: &Contraction<'c>,
    (side, view): (usize, &View<'c>),
    repeats: i64,
) -> Option<Operand<'c>> {
    let source = elements(view)?;
    let weights = Weights::of(plan, contraction, side, view).filter(|it| it.is_within(&source))?;
    let (groups, stride) = match contraction.has_groups {
        true => weights.along(Role::K)[0],
        false => (1, 0),
    };
    let (width, widest) = (source.element().bytes(), plan.widest(side));
    let lanes = offsets(&weights, weights.width_role(), widest);
    let batches = Vec::from_iter(offsets(&weights, Role::Batch, 1).into_iter().flatten());
    (!lanes.is_empty() && !batches.is_empty() && groups * repeats > 0).then_some(())?;
    let pack = || {
        let mut bytes = Vec::new();
        for batch in batches {
            for panel in lanes.chunks(widest as usize) {
                for first in (0..groups).map(|group| weights.offset + batch + group * stride) {
                    for lane in panel {
                        let bits = lane.map_or(0, |it| source.get_bits((first + it) as usize));
                        (0..repeats).for_each(|_| bytes.extend(&bits.to_le_bytes()[..width]));
                    }
                }
            }
        }
        (8 * width as u32, bytes)
    };
    let layout = format!("scales {:?}", (groups, repeats, order(&weights)));
    Some(weights.packed_at(replace(b, view, &layout, pack).cast(view.element())))
}

/// All that decides where packing puts each element.
fn order(weights: &Weights) -> impl Debug {
    let (plan, roles) = (&weights.plan, [Role::Batch, weights.width_role(), Role::K]);
    let lines = roles.map(|role| (weights.along(role), weights.lines(role)));
    (
        weights.offset,
        lines,
        plan.widest(weights.side),
        plan.group(),
    )
}

/// The one element of the constant that a view shows, if it is a splat.
fn splat(view: &View) -> Option<Array> {
    let element = element_type(view.buffer.ty()).filter(|&it| it != ElementType::I1)?;
    let value = view.constant_global()?.attribute(attr::INITIAL_VALUE)?;
    let bytes = value.splat().and(value.borrowed_storage())?;
    Array::from_bytes(element, &[1], bytes).ok()
}

/// All the elements of the constant that a view shows.
fn elements(view: &View) -> Option<Array> {
    let (global, ty) = (view.constant_global()?, view.buffer.ty());
    let count = ty.shape().into_iter().product::<Option<i64>>()? as usize;
    // MLIR keeps eight i1 to a byte.
    let element = element_type(ty).filter(|&it| it != ElementType::I1)?;
    (ty == ty.element().memref(&ty.shape())).then_some(())?;
    let bytes = global.attribute(attr::INITIAL_VALUE)?.borrowed_storage()?;
    match bytes.len() == element.bytes() {
        true => Array::from_bytes(element, &[count], &bytes.repeat(count)).ok(),
        false => Array::from_bytes(element, &[count], bytes).ok(),
    }
}

/// The copy in some layout of the constant that a view shows. `pack` runs if there is none yet.
fn replace<'c>(
    b: Builder<'c>,
    view: &View<'c>,
    layout: &str,
    pack: impl FnOnce() -> (u32, Vec<u8>),
) -> Pointer<'c> {
    let old = view.constant_global().expect("its elements were read");
    let mut copies = old
        .attribute(PACKED_MARK)
        .and_then(Attribute::elements)
        .unwrap_or_default();
    let known = copies
        .iter()
        .find_map(|it| b.symbol(&it.entry(layout)?.string()?));
    let copy = known.unwrap_or_else(|| {
        let (cell_bits, cells) = pack();
        let copy = new_global(b, cell_bits, &cells);
        let name = copy.attribute(attr::SYM_NAME).expect("a global has a name");
        copies.push(b.dictionary_attr(&[(layout, name)]));
        old.set_attribute(PACKED_MARK, b.array_attr(&copies));
        copy
    });
    start_of_global(b, copy)
}

/// Integers in the host's byte order.
pub fn new_constant<'c>(b: Builder<'c>, cell_bits: u32, cells: &[u8]) -> Pointer<'c> {
    start_of_global(b, new_global(b, cell_bits, cells))
}

fn new_global<'c>(b: Builder<'c>, cell_bits: u32, cells: &[u8]) -> Op<'c> {
    let cell = b.int_type(cell_bits);
    let ty = cell.memref(&[Some(8 * cells.len() as i64 / i64::from(cell_bits))]);
    let name = b.fresh_symbol("matrix_weights");
    b.at(b.end_of_module(), || {
        let attributes = [
            ("sym_name", b.string_attr(&name)),
            ("sym_visibility", b.string_attr("private")),
            ("type", ty.to_attribute()),
            ("initial_value", b.dense_bytes_attr(cell, cells)),
            ("constant", b.unit_attr()),
            ("alignment", b.i64_attr(CACHE_LINE)),
        ];
        b.op(memref::GLOBAL).attributes(&attributes).build()
    })
}

fn start_of_global<'c>(b: Builder<'c>, global: Op<'c>) -> Pointer<'c> {
    let name = global.symbol_name().expect("a global has a name");
    let ty = global
        .attribute(attr::TYPE)
        .and_then(Attribute::ty)
        .expect("a global has a type");
    let packed = b.op(memref::GET_GLOBAL);
    start_of(
        b,
        packed.attribute(attr::NAME, b.symbol_attr(&name)).value(ty),
    )
}

/// Drops the private constants that only their packed copies are needed of.
pub fn erase_unread_globals<'c>(b: Builder<'c>, module: Op<'c>) {
    let reads = module.find_all(memref::GET_GLOBAL).into_iter();
    let read: HashSet<_> = reads.map(|op| op.attribute(attr::NAME)?.string()).collect();
    for global in module.find_all(memref::GLOBAL) {
        if global.attribute(PACKED_MARK).is_some() {
            global.remove_attribute(PACKED_MARK);
            let is_private =
                global.attribute(attr::SYM_VISIBILITY) == Some(b.string_attr("private"));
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

/// The bits in a cell, and the cells in the host's byte order.
fn pack(weights: &Weights, source: &Array) -> (u32, Vec<u8>) {
    let (plan, format) = (&weights.plan, weights.plan.choice.formats[weights.side]);
    let (group, widest) = (format.group as usize, plan.widest(weights.side));
    let (to, cell_bits, rows_per_cell, shares_bytes) = match plan.storage[weights.side] {
        Some(it) => (
            it.number,
            it.cell_bits(),
            it.rows_per_cell as usize,
            it.rows_per_cell * it.per_cell() > 1,
        ),
        None => (format.packed, format.cell_bits(), 1, format.per_cell() > 1),
    };
    let places = (0..group).flat_map(|i| (0..rows_per_cell).map(move |row| i + row * group));
    let (places, width) = (Vec::from_iter(places), to.element.bytes());
    let encode = encoder(format.source, to, format.bias(), source);
    let lanes = offsets(weights, weights.width_role(), widest);
    let depths = offsets(weights, Role::K, plan.group());
    let (mut bytes, mut low_nibble) = (Vec::with_capacity(weights.bytes() as usize), None);
    for batch in offsets(weights, Role::Batch, 1).into_iter().flatten() {
        for panel in lanes.chunks(widest as usize) {
            for rows in depths.chunks(places.len()) {
                for &lane in panel {
                    for &place in &places {
                        let bits = match (lane, rows[place]) {
                            (Some(x), Some(y)) => encode(Some(weights.offset + batch + x + y)),
                            _ => encode(None),
                        };
                        match low_nibble.take() {
                            Some(low) => bytes.push(low | (bits as u8) << 4),
                            None if shares_bytes => low_nibble = Some(bits as u8),
                            None => bytes.extend_from_slice(&bits.to_le_bytes()[..width]),
                        }
                    }
                }
            }
        }
    }
    (cell_bits, bytes)
}

/// Gives the packed bits of an element, or of zero.
fn encoder(from: Number, to: Number, bias: i64, source: &Array) -> impl Fn(Option<i64>) -> u64 {
    let low_bits = |element: ElementType| u64::MAX >> (64 - element.bits());
    let (is_same, mask) = (to.element == source.element(), low_bits(to.element));
    let (is_byte, bytes) = (source.element().bytes() == 1, source.bytes());
    move |at| {
        let bits = at.map_or(0, |at| match (to.element, at as usize) {
            (_, at) if is_same && is_byte => bytes[at].into(),
            (_, at) if is_same => source.get_bits(at),
            (ElementType::F32, at) => (source.get_f64(at) as f32).to_bits().into(),
            (ElementType::F64, at) => source.get_f64(at).to_bits(),
            (_, at) if from.signed => source.get_i64(at) as u64,
            (_, at) => source.get_bits(at) & low_bits(from.element),
        });
        bits.wrapping_add_signed(bias) & mask
    }
}
