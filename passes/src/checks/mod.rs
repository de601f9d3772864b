//! Assertions that keep a call within its buffers, whatever its arguments are.
//!
//! They are added once the IR is on buffers, where few kinds of op are left, and before any rewrite
//! relies on sizes agreeing. A check of static sizes folds as it is built, and leaves nothing.

mod arithmetic;
mod elements;
mod hoist;
mod loops;
mod views;

pub use arithmetic::{check_allocation, check_division};

use crate::{
    option,
    origin::{source_name, source_op},
};
use matrix_dialects::{
    Builder, Condition, Failed, Index, Op, Options, Pass, PassBody, Value, memref, vector,
};

/// Marks our assertions. Unlike the source's own, they don't count as effects on memory, since a
/// kernel may as well run after one as before it.
const CHECK: &str = "matrix.check";

/// No array is this long, and sums of a few such numbers don't overflow.
const HUGE: i64 = 1 << 60;

pub static INSERT_CHECKS: Pass = Pass {
    name: "matrix-insert-checks",
    summary: "Assert that each op on buffers stays within them",
    options: &[&option::DEVICE_MEMORY],
    body: PassBody::Rewrite(insert),
};

pub static CHECK_BODIES: Pass = Pass {
    name: "matrix-check-bodies",
    summary: "Assert that the loads and stores inside linalg ops stay within their buffers",
    options: &[],
    body: PassBody::Rewrite(|b, module, _| {
        check_bodies(b, module);
        Ok(())
    }),
};

pub static HOIST_CHECKS: Pass = Pass {
    name: "matrix-hoist-checks",
    summary: "Make a check before its loop, where the first and last trips decide it",
    options: &[],
    body: PassBody::Rewrite(|b, module, _| {
        hoist::out_of_loops(b, module);
        Ok(())
    }),
};

fn check_bodies<'c>(b: Builder<'c>, root: Op<'c>) {
    for op in root.walk().into_iter().filter(|&op| is_in_body(op)) {
        elements::check(Checker::before(b, op, false));
    }
}

/// Checks, at the insertion point, a value that one of a load's indices takes.
pub fn check_index<'c>(b: Builder<'c>, load: Op<'c>, dimension: usize, index: Value<'c>) {
    let size = b.sizes(load.operand(0))[dimension];
    let holds = b.index(index).below_unsigned(size);
    if holds.known() != Some(true) {
        require(holds, &elements::out_of_bounds(source_name(load)));
    }
}

fn is_in_body(op: Op) -> bool {
    op.ancestors().skip(1).any(|it| it.dialect() == "linalg")
}

fn insert<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let on_device = options.flag(option::DEVICE_MEMORY);
    for op in module.walk().into_iter().skip(1) {
        let checker = Checker::before(b, op, on_device);
        checker.division();
        // A body's loads are checked once it is settled which kernel has them.
        if !is_in_body(op) {
            loops::check(checker);
            views::check(checker);
            elements::check(checker);
        }
    }
    hoist::out_of_loops(b, module);
    Ok(())
}

/// Adds a check for a kernel, at the insertion point.
pub fn require(holds: Condition, message: &str) {
    let b = holds.builder();
    b.assert(holds, message).set_attribute(CHECK, b.unit_attr());
}

/// Adds one op's checks at the insertion point.
#[derive(Clone, Copy)]
struct Checker<'c> {
    b: Builder<'c>,
    op: Op<'c>,
    /// Whether a launch plan makes the checks. It refuses overflow itself, and has no vectors.
    on_device: bool,
}

impl<'c> Checker<'c> {
    fn before(b: Builder<'c>, op: Op<'c>, on_device: bool) -> Self {
        // The region of a mask holds one op.
        b.move_before(op.parent().filter(|it| it.is(vector::MASK)).unwrap_or(op));
        b.set_location(op.location());
        Self { b, op, on_device }
    }

    /// The source's op, for a message. On a CPU the assertion's location is added later.
    fn subject(self) -> String {
        match self.on_device {
            true => source_op(self.op),
            false => source_name(self.op),
        }
    }

    fn require(self, holds: Condition<'c>, message: impl FnOnce(String) -> String) {
        if holds.known() == Some(true) {
            return;
        }
        let assertion = self.b.assert(holds, &message(self.subject()));
        // Inside a body, it must keep the op from being run on padding.
        if !is_in_body(self.op) {
            assertion.set_attribute(CHECK, self.b.unit_attr());
        }
    }

    fn require_equal(self, [x, y]: [Index<'c>; 2], message: impl FnOnce(String) -> String) {
        self.require(x.equals(y), |op| match self.on_device {
            // A launch plan fills in the values that were compared.
            true => message(op) + ", but have {} and {}",
            false => message(op),
        });
    }

    fn all(self, conditions: impl IntoIterator<Item = Condition<'c>>) -> Condition<'c> {
        (conditions.into_iter()).fold(self.b.known_condition(true), |all, it| all & it)
    }

    fn any_is_zero(self, sizes: &[Index<'c>]) -> Condition<'c> {
        (sizes.iter()).fold(self.b.known_condition(false), |any, it| any | it.equals(0))
    }

    /// The product of sizes, and whether it can be trusted: none is negative, and those that are
    /// not 0 don't come to a huge number.
    fn product(self, sizes: &[Index<'c>]) -> (Index<'c>, Condition<'c>) {
        let b = self.b;
        let (mut bound, mut is_sound) =
            (b.index(1), self.all(sizes.iter().map(|it| it.at_least(0))));
        for size in sizes.iter().filter(|_| !self.on_device) {
            let (product, fits) = bound.checked_times(size.max(1));
            (bound, is_sound) = (product, is_sound & fits & product.at_most_unsigned(HUGE));
        }
        (sizes.iter().fold(b.index(1), |all, &it| all * it), is_sound)
    }

    /// A memref's sizes, from the op that chose them if there is one, so that hoisting sees them.
    fn sizes(self, memref: Value<'c>) -> Vec<Index<'c>> {
        let is_whole_rank = |op: &Op| op.operand(0).ty().rank() == memref.ty().rank();
        match memref.defined_by(memref::SUBVIEW).filter(is_whole_rank) {
            Some(subview) => views::windows(self.b, subview)[1].clone(),
            None => self.b.sizes(memref),
        }
    }
}

/// Whether `length` elements from `first` on lie among `size`.
fn spans<'c>(first: Index<'c>, length: Index<'c>, size: Index<'c>) -> Condition<'c> {
    match length.known() {
        Some(1) => first.below_unsigned(size),
        _ => length.at_most_unsigned(size) & first.at_most_unsigned(size - length),
    }
}
