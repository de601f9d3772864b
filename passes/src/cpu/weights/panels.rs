//! Lays a constant's elements out in panels.

use super::source::Source;
use crate::{
    contraction::{Number, Role},
    cpu::plan::PackedLayout,
};
use matrix_runtime::{Array, ElementType};

/// The bits in a cell, and the cells in the host's byte order.
pub(super) fn pack(weights: &PackedLayout, source: &Source) -> (u32, Vec<u8>) {
    let (plan, format) = (&weights.plan, weights.plan.choice.formats[weights.side]);
    let (to, cell_bits, rows_per_cell, shares_bytes) = match plan.storage[weights.side] {
        Some(it) => (
            it.number,
            it.cell_bits(),
            it.rows_per_cell as usize,
            it.rows_per_cell * it.per_cell() > 1,
        ),
        None => (format.packed, format.cell_bits(), 1, format.per_cell() > 1),
    };
    let order = Order::new(weights, rows_per_cell);
    let only_moves = to.element == source.element && format.bias() == 0 && !shares_bytes;
    let cells = match to.element.bits() {
        8 if only_moves => moved::<1>(&order, source),
        16 if only_moves => moved::<2>(&order, source),
        32 if only_moves => moved::<4>(&order, source),
        64 if only_moves => moved::<8>(&order, source),
        _ => {
            let stored = source.stored();
            let encode = encoder(format.source, to, format.bias(), &stored);
            let bits = |at: Option<i64>| encode(at.map(|it| source.position(it)));
            encoded(&order, to.element.bytes(), shares_bytes, bits)
        }
    };
    (cell_bits, cells)
}

/// The order in which the panels hold a factor's elements.
struct Order<'a> {
    weights: &'a PackedLayout,
    /// Which of a step's rows along K comes at each place of a lane.
    places: Vec<usize>,
}

impl<'a> Order<'a> {
    fn new(weights: &'a PackedLayout, rows_per_cell: usize) -> Self {
        let group = weights.plan.choice.formats[weights.side].group as usize;
        let places = (0..group).flat_map(|i| (0..rows_per_cell).map(move |row| i + row * group));
        let places = places.collect();
        Self { weights, places }
    }

    /// Visits the offset of each element, or `None` for padding.
    fn for_each(&self, mut visit: impl FnMut(Option<i64>)) {
        let Self { weights, places } = self;
        let widest = weights.plan.widest(weights.side);
        let lanes = weights.offsets(weights.side.role(), widest);
        let depths = weights.offsets(Role::K, weights.plan.group());
        for batch in weights.offsets(Role::Batch, 1).into_iter().flatten() {
            let first = weights.offset + batch;
            for panel in lanes.chunks(widest as usize) {
                for rows in depths.chunks(places.len()) {
                    for &lane in panel {
                        for &place in places {
                            visit(lane.zip(rows[place]).map(|(x, y)| first + x + y));
                        }
                    }
                }
            }
        }
    }
}

/// Elements of `WIDTH` bytes that keep their bits, as most weights do.
fn moved<const WIDTH: usize>(order: &Order, source: &Source) -> Vec<u8> {
    let elements = source.bytes.as_chunks::<WIDTH>().0;
    let mut packed = Vec::with_capacity(order.weights.bytes() as usize / WIDTH);
    order.for_each(|at| packed.push(at.map_or([0; WIDTH], |it| elements[source.position(it)])));
    packed.into_flattened()
}

/// Elements of `width` bytes, or two to a byte.
fn encoded(
    order: &Order,
    width: usize,
    shares_bytes: bool,
    encode: impl Fn(Option<i64>) -> u64,
) -> Vec<u8> {
    let (mut bytes, mut low_nibble) = (Vec::with_capacity(order.weights.bytes() as usize), None);
    order.for_each(|at| {
        let bits = encode(at);
        match low_nibble.take() {
            Some(low) => bytes.push(low | (bits as u8) << 4),
            None if shares_bytes => low_nibble = Some(bits as u8),
            None => bytes.extend_from_slice(&bits.to_le_bytes()[..width]),
        }
    });
    bytes
}

/// Gives the packed bits of an element, or of zero.
fn encoder(from: Number, to: Number, bias: i64, source: &Array) -> impl Fn(Option<usize>) -> u64 {
    let low_bits = |element: ElementType| u64::MAX >> (64 - element.bits());
    let (is_same, mask) = (to.element == source.element(), low_bits(to.element));
    let (is_byte, bytes) = (source.element().bytes() == 1, source.bytes());
    move |at| {
        let bits = at.map_or(0, |at| match (to.element, at) {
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
