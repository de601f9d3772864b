//! The size of a kernel's blocks, and the memory that holds them.

use super::{
    axis::Axis,
    plan::{Placement, Plan},
    pointer::Pointer,
};
use crate::{
    contraction::Side,
    contraction::{Dimension, Role},
    memory::View,
};
use matrix_dialects::{Builder, Index, Op, Point, Value, attr, ub};

/// Up to this much scratch memory is on the stack, which then fits in a thread's 32 KiB.
const STACK_BYTES: i64 = 10 << 10;

/// How much a function that keeps its engine on has for its kernels, which would have to turn the
/// engine off to call `malloc`.
const LENT_BYTES: i64 = 64 << 10;

/// It has more for a kernel whose need is static.
const MOST_LENT_BYTES: i64 = 4 << 20;

/// A left factor that takes no more than this when packed is packed only once.
const KEPT_BYTES: i64 = 512 << 10;

const LENT: &str = "matrix.lent_scratch";

pub const CACHE_LINE: i64 = 64;

pub const SCALE_BYTES: i64 = 4;

/// Nothing here depends on the vector length, so memory can be had before streaming mode starts.
#[derive(Clone, Copy)]
pub struct Blocks<'c> {
    /// The steps along K in a block. At least 1.
    pub steps: Index<'c>,
    /// The columns in a block of the right factor.
    pub columns: Index<'c>,
    /// The groups in a block whose sums are taken apart, or else 1.
    pub groups: Index<'c>,
    /// The words of the whole left factor, if it stays packed from one block of columns to the next.
    pub whole_left: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct Scratch<'c> {
    pub blocks: Blocks<'c>,
    /// A panel of the left factor, and a block of the right one.
    pub packed: [Pointer<'c>; 2],
    pub compensation: [Pointer<'c>; 2],
    /// Room for [`Plan::copied_scales`], in words of [`SCALE_BYTES`].
    pub scales: [Pointer<'c>; 2],
    /// What a tile's groups add up to.
    pub totals: Pointer<'c>,
    pub spill: Pointer<'c>,
    /// For joined axes: a strip before it is packed, and a tile's sums before they are finished.
    pub staging: Pointer<'c>,
}

impl<'c> Blocks<'c> {
    fn new(b: Builder<'c>, plan: &Plan, dimensions: &[Dimension<'c>]) -> Self {
        let all_steps = Axis::new(plan, dimensions, Role::K, b.index(plan.group())).tiles;
        // Blocks of even size leave no sliver for the end.
        let even = |total: Index<'c>, most: Index<'c>| total.div_ceil(total.div_ceil(most));
        let steps = even(all_steps.max(1), b.index(plan.block_steps));
        let steps = steps.round_up(plan.block_multiple()).min(all_steps).max(1);
        let group_steps = plan.copied_scales.and(plan.group_steps);
        let groups = group_steps.map_or(b.index(1), |each| steps.div_ceil(each));

        let widest = plan.widest(Side::Rhs);
        let all_panels = Axis::new(plan, dimensions, Role::N, b.index(widest))
            .tiles
            .max(1);
        let panel_bytes = steps * (widest * plan.choice.word_bytes());
        let panels = even(all_panels, (b.index(plan.block_bytes) / panel_bytes).max(1));
        let columns = panels * widest;
        let rows = Axis::new(plan, dimensions, Role::M, b.index(plan.widest(Side::Lhs))).tiles;
        let is_small = |&words: &i64| words <= KEPT_BYTES / plan.choice.word_bytes();
        let is_repacked = panels.less_than(all_panels).known() == Some(true);
        let whole_left = (rows * plan.widest(Side::Lhs) * all_steps)
            .known()
            .filter(is_small);
        Self {
            steps,
            columns,
            groups,
            whole_left: whole_left
                .filter(|_| is_repacked && plan.placements[0] == Placement::Scratch),
        }
    }
}

/// Runs `body` with scratch memory, which must be at the start of a function of its own.
/// `lender` is the calling function, if that keeps the engine on.
pub fn with_scratch<'c>(
    b: Builder<'c>,
    plan: &Plan,
    dimensions: &[Dimension<'c>],
    lender: Option<Op<'c>>,
    body: impl FnOnce(&Scratch<'c>),
) {
    let blocks = Blocks::new(b, plan, dimensions);
    let packed = |side: Side, width: Index<'c>| match plan.placements[side] {
        Placement::Scratch => blocks.steps * width,
        _ => b.index(0),
    };
    let scales = |side: Side, width: Index<'c>| {
        let count = plan.copied_scales.map_or(0, |it| it[side]);
        (blocks.groups * width * (count * SCALE_BYTES)).div_ceil(plan.choice.word_bytes())
    };
    let tile = plan.widest(Side::Lhs) * plan.widest(Side::Rhs);
    let words = [
        b.index(sums_as_words(
            plan,
            plan.spill_rows * plan.widest(Side::Rhs),
        )),
        blocks.groups * plan.compensation_words,
        blocks.columns / plan.tile[1] * blocks.groups * plan.compensation_words,
        scales(Side::Lhs, b.index(plan.widest(Side::Lhs))),
        scales(Side::Rhs, blocks.columns),
        b.index(plan.copied_scales.map_or(0, |_| sums_as_words(plan, tile))),
        blocks
            .whole_left
            .map_or(packed(Side::Lhs, b.index(plan.widest(Side::Lhs))), |it| {
                b.index(it)
            }),
        packed(Side::Rhs, blocks.columns),
        staging_words(plan, blocks.steps),
    ];
    let mut bytes = b.index(0);
    let offsets = words.map(|words| {
        let start = bytes;
        bytes = bytes + (words * plan.choice.word_bytes()).round_up(CACHE_LINE);
        start
    });
    with_bytes(bytes, lender, |memory| {
        let [
            spill,
            lhs_compensation,
            rhs_compensation,
            lhs_scales,
            rhs_scales,
            totals,
            lhs,
            rhs,
            staging,
        ] = offsets.map(|offset| memory.at(offset));
        body(&Scratch {
            blocks,
            packed: [lhs, rhs],
            compensation: [lhs_compensation, rhs_compensation],
            scales: [lhs_scales, rhs_scales],
            totals,
            spill,
            staging,
        });
    });
}

fn staging_words<'c>(plan: &Plan, steps: Index<'c>) -> Index<'c> {
    if !plan.has_seams {
        return steps.builder().index(0);
    }
    // A factor's own elements are no wider than its packed ones, but have a cell each.
    let words = |side: Side| plan.widest(side) * plan.choice.formats[side].per_cell();
    (steps * words(Side::Lhs).max(words(Side::Rhs))).max(sums_as_words(
        plan,
        plan.widest(Side::Lhs) * plan.widest(Side::Rhs),
    ))
}

fn sums_as_words(plan: &Plan, sums: i64) -> i64 {
    sums * plan.choice.sum_bytes() / plan.choice.word_bytes()
}

fn lent_by<'c>(b: Builder<'c>, function: Op<'c>, bytes: i64) -> Pointer<'c> {
    let entry = function.body().expect("it has a body");
    let is_enough = |op: &Op| op.has_attribute(LENT) && op.result().ty().shape()[0] >= Some(bytes);
    let existing = entry.ops().into_iter().find(is_enough);
    let buffer = existing.map(Op::result).unwrap_or_else(|| {
        let buffer = b.at(Point::start_of(entry), || {
            b.alloca(b.int_type(8), &[b.index(bytes)])
        });
        let alloca = buffer.definition().expect("an op made it");
        alloca.set_attribute(attr::ALIGNMENT, b.i64_attr(CACHE_LINE));
        alloca.set_attribute(LENT, b.unit_attr());
        buffer
    });
    b.at(Point::after_definition(buffer), || start_of(b, buffer))
}

pub fn with_bytes<'c>(bytes: Index<'c>, lender: Option<Op<'c>>, body: impl FnOnce(Pointer<'c>)) {
    let b = bytes.builder();
    let room = lender.map_or(STACK_BYTES, |_| {
        bytes
            .known()
            .unwrap_or(0)
            .clamp(LENT_BYTES, MOST_LENT_BYTES)
    });
    let at_hand = || lender.map_or_else(|| Pointer::on_stack(b, room), |it| lent_by(b, it, room));
    match bytes.known() {
        Some(bytes @ ..=STACK_BYTES) => body(Pointer::on_stack(b, bytes)),
        Some(bytes) if bytes <= room => body(at_hand()),
        Some(_) => {
            let buffer = aligned_bytes(bytes);
            body(start_of(b, buffer));
            b.dealloc(buffer);
        }
        None => {
            let stack = at_hand();
            let (is_small, ty) = (bytes.at_most(room), b.int_type(8).memref(&[None]));
            let none = || vec![ub::poison(b).value(ty)];
            let buffer = b.choose(is_small, &[ty], none, || vec![aligned_bytes(bytes)])[0];
            let address = b.select(is_small.value(), stack.address, start_of(b, buffer).address);
            body(Pointer { address, ..stack });
            b.when(!is_small, || b.dealloc(buffer));
        }
    }
}

/// A buffer on the heap that starts on a cache line.
pub fn aligned_bytes(bytes: Index<'_>) -> Value<'_> {
    let b = bytes.builder();
    let buffer = b.alloc(b.int_type(8), &[bytes]);
    let alloc = buffer.definition().expect("an op made it");
    alloc.set_attribute(attr::ALIGNMENT, b.i64_attr(CACHE_LINE));
    buffer
}

pub fn start_of<'c>(b: Builder<'c>, buffer: Value<'c>) -> Pointer<'c> {
    let (offset, strides) = (b.index(0), Vec::new());
    let view = View {
        buffer,
        offset,
        strides,
    };
    Pointer::to_view(b, &view)
}
