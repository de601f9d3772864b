//! Packs a constant factor, and its scales, while compiling.

use super::{panels::pack, source::Source};
use crate::{
    contraction::Role,
    cpu::{
        plan::PackedLayout,
        pointer::Operand,
        pointer::Pointer,
        scratch::{CACHE_LINE, start_of},
    },
    memory::View,
};
use matrix_dialects::{Attribute, Builder, Op, attr, memref};
use std::{collections::HashSet, fmt::Debug};

/// On a constant, the layout and the name of each packed copy.
const PACKED_MARK: &str = "matrix.was_packed";

/// The packed copy of a constant factor.
pub fn pack_constant<'c>(b: Builder<'c>, weights: &PackedLayout, view: &View<'c>) -> Operand<'c> {
    let (plan, side) = (&weights.plan, weights.side);
    let source = Source::of(view).expect("the plan found a constant");
    let packed = |weights: &PackedLayout| {
        let layout = format!(
            "{:?}",
            (
                plan.choice.formats[side],
                plan.storage[side],
                order(weights)
            )
        );
        replace(b, view, &layout, || pack(weights, &source))
    };
    match weights.repeats_one_panel(source.known) {
        true => Operand {
            has_one_panel: true,
            ..weights.packed_at(packed(&one_panel(weights)))
        },
        false => weights.packed_at(packed(weights)),
    }
}

/// A whole panel as deep as the weights, in which every element is a constant's first.
fn one_panel(weights: &PackedLayout) -> PackedLayout {
    let mut dimensions = weights.dimensions.clone();
    dimensions.retain(|it| it.0 == Role::K);
    dimensions.push((weights.side.role(), weights.plan.widest(weights.side)));
    PackedLayout {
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
    weights: &PackedLayout,
    view: &View<'c>,
    repeats: i64,
) -> Operand<'c> {
    let source = Source::of(view).expect("the plan found a constant");
    let (groups, stride) = match weights.plan.group_steps {
        Some(_) => weights.along(Role::K)[0],
        None => (1, 0),
    };
    let (width, widest) = (source.element.bytes(), weights.plan.widest(weights.side));
    let lanes = weights.offsets(weights.side.role(), widest);
    let batches = Vec::from_iter(weights.offsets(Role::Batch, 1).into_iter().flatten());
    let pack = || {
        let (stored, mut bytes) = (source.stored(), Vec::new());
        for batch in batches {
            for panel in lanes.chunks(widest as usize) {
                for first in (0..groups).map(|group| weights.offset + batch + group * stride) {
                    for lane in panel {
                        let bits =
                            lane.map_or(0, |it| stored.get_bits(source.position(first + it)));
                        (0..repeats).for_each(|_| bytes.extend(&bits.to_le_bytes()[..width]));
                    }
                }
            }
        }
        (8 * width as u32, bytes)
    };
    let layout = format!("scales {:?}", (groups, repeats, order(weights)));
    weights.packed_at(replace(b, view, &layout, pack).cast(view.element()))
}

/// All that decides where packing puts each element.
fn order(weights: &PackedLayout) -> impl Debug {
    let (plan, roles) = (&weights.plan, [Role::Batch, weights.side.role(), Role::K]);
    let lines = roles.map(|role| (weights.along(role), weights.lines(role)));
    (
        weights.offset,
        lines,
        plan.widest(weights.side),
        plan.group(),
    )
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
        let copy = new_global(b, cell_bits, cells);
        let name = copy.attribute(attr::SYM_NAME).expect("a global has a name");
        copies.push(b.dictionary_attr(&[(layout, name)]));
        old.set_attribute(PACKED_MARK, b.array_attr(&copies));
        copy
    });
    start_of_global(b, copy)
}

/// Integers in the host's byte order.
pub fn new_constant<'c>(b: Builder<'c>, cell_bits: u32, cells: &[u8]) -> Pointer<'c> {
    start_of_global(b, new_global(b, cell_bits, cells.to_vec()))
}

fn new_global<'c>(b: Builder<'c>, cell_bits: u32, cells: Vec<u8>) -> Op<'c> {
    let cell = b.int_type(cell_bits);
    let ty = cell.memref(&[Some(8 * cells.len() as i64 / i64::from(cell_bits))]);
    let name = b.fresh_symbol("matrix_weights");
    b.at(b.end_of_module(), || {
        let attributes = [
            ("sym_name", b.string_attr(&name)),
            ("sym_visibility", b.string_attr("private")),
            ("type", ty.to_attribute()),
            ("initial_value", b.owned_bytes_attr(cell, &name, cells)),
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
