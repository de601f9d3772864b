//! Packs a constant factor, and its scales, while compiling.

use crate::{
    contraction::{Number, Role},
    cpu::{
        plan::{Known, PackedLayout},
        pointer::Operand,
        pointer::Pointer,
        scratch::{CACHE_LINE, start_of},
    },
    element::element_type,
    memory::View,
};
use matrix_dialects::{Attribute, Builder, Op, attr, memref};
use matrix_runtime::{Array, ElementType};
use std::{collections::HashSet, fmt::Debug};

/// On a constant, the layout and the name of each packed copy.
const PACKED_MARK: &str = "matrix.was_packed";

/// The packed copy of a constant factor.
pub fn pack_constant<'c>(b: Builder<'c>, weights: &PackedLayout, view: &View<'c>) -> Operand<'c> {
    let (plan, side) = (&weights.plan, weights.side);
    let packed = |weights: &PackedLayout, source: &dyn Fn() -> Array| {
        let layout = format!(
            "{:?}",
            (
                plan.choice.formats[side],
                plan.storage[side],
                order(weights)
            )
        );
        replace(b, view, &layout, || pack(weights, &source()))
    };
    let source = Source::of(view).expect("the plan found a constant");
    match weights.repeats_one_panel(source.known) {
        true => Operand {
            has_one_panel: true,
            ..weights.packed_at(packed(&one_panel(weights), &|| source.stored()))
        },
        false => weights.packed_at(packed(weights, &|| source.elements())),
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
    let source = Source::of(view)
        .expect("the plan found a constant")
        .elements();
    let (groups, stride) = match weights.plan.group_steps {
        Some(_) => weights.along(Role::K)[0],
        None => (1, 0),
    };
    let (width, widest) = (source.element().bytes(), weights.plan.widest(weights.side));
    let lanes = weights.offsets(weights.side.role(), widest);
    let batches = Vec::from_iter(weights.offsets(Role::Batch, 1).into_iter().flatten());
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

/// The data of the constant that a view shows.
struct Source<'c> {
    element: ElementType,
    bytes: &'c [u8],
    known: Known,
}

impl<'c> Source<'c> {
    fn of(view: &View<'c>) -> Option<Self> {
        let (value, ty) = (
            view.constant_global()?.attribute(attr::INITIAL_VALUE)?,
            view.buffer.ty(),
        );
        // MLIR keeps eight i1 to a byte.
        let element = element_type(ty).filter(|&it| it != ElementType::I1)?;
        (ty == ty.element().memref(&ty.shape())).then_some(())?;
        let (bytes, count) = (
            value.borrowed_storage()?,
            ty.shape().into_iter().product::<Option<i64>>()?,
        );
        let is_splat = bytes.len() == element.bytes();
        (is_splat || bytes.len() == count as usize * element.bytes()).then_some(Self {
            element,
            bytes,
            known: Known { count, is_splat },
        })
    }

    /// The elements that it holds, of which a splat has one.
    fn stored(&self) -> Array {
        Array::from_bytes(
            self.element,
            &[self.bytes.len() / self.element.bytes()],
            self.bytes,
        )
        .expect("the length fits")
    }

    fn elements(&self) -> Array {
        let count = self.known.count as usize;
        match self.known.is_splat {
            true => Array::from_bytes(self.element, &[count], &self.bytes.repeat(count))
                .expect("the length fits"),
            false => self.stored(),
        }
    }
}

/// Whether a view shows a constant with no infinity or NaN, so that any product with zero is zero.
pub fn is_finite(view: &View) -> bool {
    Source::of(view).is_some_and(|it| match it.element {
        ElementType::F32 => it
            .bytes
            .as_chunks()
            .0
            .iter()
            .all(|&it| f32::from_ne_bytes(it).is_finite()),
        ElementType::F64 => it
            .bytes
            .as_chunks()
            .0
            .iter()
            .all(|&it| f64::from_ne_bytes(it).is_finite()),
        other => !other.is_float(),
    })
}

/// The elements of the constant that a view shows, if they can be read while compiling.
pub fn known_elements(view: &View) -> Option<Known> {
    Some(Source::of(view)?.known)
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

/// The bits in a cell, and the cells in the host's byte order.
fn pack(weights: &PackedLayout, source: &Array) -> (u32, Vec<u8>) {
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
    let lanes = weights.offsets(weights.side.role(), widest);
    let depths = weights.offsets(Role::K, plan.group());
    let (mut bytes, mut low_nibble) = (Vec::with_capacity(weights.bytes() as usize), None);
    for batch in weights.offsets(Role::Batch, 1).into_iter().flatten() {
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
