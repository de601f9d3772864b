//! Comparisons of integers, and assertions.

use crate::{Builder, Condition, Op, Value};

/// A predicate of `arith.cmpi`, with upstream's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Predicate {
    Equal = 0,
    Less = 2,
    AtMost = 3,
    AtLeast = 5,
    BelowUnsigned = 6,
    AtMostUnsigned = 7,
    AtLeastUnsigned = 9,
}

impl Predicate {
    /// Whether an op compares by this predicate.
    pub fn is_used_by(self, op: Op) -> bool {
        op.is("arith.cmpi")
            && op.attribute("predicate").and_then(|it| it.integer()) == Some(self as i64)
    }

    pub(super) fn holds(self, x: i64, y: i64) -> bool {
        match self {
            Self::Equal => x == y,
            Self::Less => x < y,
            Self::AtMost => x <= y,
            Self::AtLeast => x >= y,
            Self::BelowUnsigned => x.cast_unsigned() < y.cast_unsigned(),
            Self::AtMostUnsigned => x.cast_unsigned() <= y.cast_unsigned(),
            Self::AtLeastUnsigned => x.cast_unsigned() >= y.cast_unsigned(),
        }
    }
}

impl<'c> Builder<'c> {
    /// Compares integers, or vectors of them lane by lane.
    pub fn compare(self, predicate: Predicate, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        (self.op("arith.cmpi").operands(&[x, y]))
            .attribute("predicate", self.i64_attr(predicate as i64))
            .value(x.ty().with_element(self.int_type(1)))
    }

    pub fn assert(self, holds: Condition<'c>, message: &str) -> Op<'c> {
        let assertion = self.op("cf.assert").operands(&[holds.value()]);
        assertion
            .attribute("msg", self.string_attr(message))
            .build()
    }
}
