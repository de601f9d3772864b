//! Comparisons and assertions.

use crate::{
    Builder, Condition, Op, Value,
    arith::{self, CmpFPredicate, CmpIPredicate},
    cf,
};

impl CmpIPredicate {
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::Ult | Self::Ule | Self::Ugt | Self::Uge)
    }

    /// Compares two numbers of 64 bits.
    pub fn holds(self, x: i64, y: i64) -> bool {
        let (signed, unsigned) = (x.cmp(&y), x.cast_unsigned().cmp(&y.cast_unsigned()));
        match self {
            Self::Eq => signed.is_eq(),
            Self::Ne => signed.is_ne(),
            Self::Slt => signed.is_lt(),
            Self::Sle => signed.is_le(),
            Self::Sgt => signed.is_gt(),
            Self::Sge => signed.is_ge(),
            Self::Ult => unsigned.is_lt(),
            Self::Ule => unsigned.is_le(),
            Self::Ugt => unsigned.is_gt(),
            Self::Uge => unsigned.is_ge(),
        }
    }
}

impl<'c> Builder<'c> {
    /// Compares integers, or vectors of them lane by lane.
    pub fn compare(self, predicate: CmpIPredicate, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        arith::cmpi(self, x, y, predicate.attribute(self))
            .value(x.ty().with_element(self.int_type(1)))
    }

    pub fn compare_floats(self, predicate: CmpFPredicate, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        arith::cmpf(self, x, y, predicate.attribute(self))
            .value(x.ty().with_element(self.int_type(1)))
    }

    pub fn assert(self, holds: Condition<'c>, message: &str) -> Op<'c> {
        cf::assert(self, holds.value(), self.string_attr(message)).build()
    }
}
