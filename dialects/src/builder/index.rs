//! Index arithmetic that folds as it goes, so one emitter serves static and dynamic shapes.

use crate::{Builder, OpName, Value, arith, arith::CmpIPredicate};
use std::{fmt, ops};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Staged<'c, T> {
    Known(T),
    Computed(Value<'c>),
}
use Staged::{Computed, Known};

/// A value of type `index`. Operators emit ops at the insertion point unless they fold.
/// Division and remainder are for numbers that aren't negative. Two indices are equal if they are
/// the same constant or the same value.
#[derive(Clone, Copy)]
pub struct Index<'c> {
    builder: Builder<'c>,
    staged: Staged<'c, i64>,
}

/// A value of type `i1` that may be known while compiling.
#[derive(Clone, Copy)]
pub struct Condition<'c> {
    builder: Builder<'c>,
    staged: Staged<'c, bool>,
}

/// Whatever can stand for an index: a number, an [`Index`], or a value of that type.
pub trait IntoIndex<'c> {
    fn into_index(self, builder: Builder<'c>) -> Index<'c>;
}

impl<'c> IntoIndex<'c> for Index<'c> {
    fn into_index(self, _: Builder<'c>) -> Self {
        self
    }
}

impl<'c> IntoIndex<'c> for i64 {
    fn into_index(self, builder: Builder<'c>) -> Index<'c> {
        let staged = Known(self);
        Index { builder, staged }
    }
}

impl<'c> IntoIndex<'c> for Value<'c> {
    fn into_index(self, builder: Builder<'c>) -> Index<'c> {
        assert!(self.ty().is_index(), "{self} is no index");
        let known = self.constant().and_then(|number| number.integer());
        let staged = known.map_or(Computed(self), Known);
        Index { builder, staged }
    }
}

impl<'c> Builder<'c> {
    pub fn index(self, value: impl IntoIndex<'c>) -> Index<'c> {
        value.into_index(self)
    }

    pub fn indices(self, numbers: &[i64]) -> Vec<Index<'c>> {
        numbers.iter().map(|&number| self.index(number)).collect()
    }

    pub fn known_condition(self, holds: bool) -> Condition<'c> {
        let (builder, staged) = (self, Known(holds));
        Condition { builder, staged }
    }

    /// The condition that an `i1` value is true.
    pub fn condition(self, value: Value<'c>) -> Condition<'c> {
        let (builder, staged) = (self, Computed(value));
        Condition { builder, staged }
    }
}

impl<'c> Index<'c> {
    pub fn builder(self) -> Builder<'c> {
        self.builder
    }

    pub fn known(self) -> Option<i64> {
        match self.staged {
            Known(number) => Some(number),
            Computed(_) => None,
        }
    }

    /// Whether it is known to be this number.
    pub fn is(self, number: i64) -> bool {
        self.known() == Some(number)
    }

    pub fn value(self) -> Value<'c> {
        match self.staged {
            Known(number) => self.builder.int(self.builder.index_type(), number),
            Computed(value) => value,
        }
    }

    /// The same number as an integer of this width.
    pub fn to_int(self, bits: u32) -> Value<'c> {
        let (b, ty) = (self.builder, self.builder.int_type(bits));
        match self.staged {
            Known(number) => b.int(ty, number),
            Computed(value) => b.cast(arith::INDEX_CAST, value, ty),
        }
    }

    fn combine(self, other: Self, op: OpName<'c>, fold: fn(i64, i64) -> Option<i64>) -> Self {
        let b = self.builder;
        match (self.known().zip(other.known())).and_then(|(x, y)| fold(x, y)) {
            Some(number) => b.index(number),
            None => b.index(b.binary(op, self.value(), other.value())),
        }
    }

    pub fn min(self, other: impl IntoIndex<'c>) -> Self {
        match self.builder.index(other) {
            other if other == self => self,
            other => self.combine(other, arith::MINSI, |x, y| Some(x.min(y))),
        }
    }

    pub fn max(self, other: impl IntoIndex<'c>) -> Self {
        match self.builder.index(other) {
            other if other == self => self,
            other => self.combine(other, arith::MAXSI, |x, y| Some(x.max(y))),
        }
    }

    pub fn div_ceil(self, divisor: impl IntoIndex<'c>) -> Self {
        let divisor = self.builder.index(divisor);
        (self + (divisor - 1)) / divisor
    }

    pub fn round_up(self, multiple: impl IntoIndex<'c>) -> Self {
        let multiple = self.builder.index(multiple);
        self.div_ceil(multiple) * multiple
    }

    pub fn round_down(self, multiple: impl IntoIndex<'c>) -> Self {
        let multiple = self.builder.index(multiple);
        self / multiple * multiple
    }

    /// The product as unsigned numbers, and whether it didn't overflow.
    pub fn checked_times(self, other: Self) -> (Self, Condition<'c>) {
        let b = self.builder;
        if let (Some(x), Some(y)) = (self.known(), other.known()) {
            let (product, overflows) = x.cast_unsigned().overflowing_mul(y.cast_unsigned());
            return (
                b.index(product.cast_signed()),
                b.known_condition(!overflows),
            );
        } else if self.is(1) || other.is(1) {
            return (self * other, b.known_condition(true));
        }
        let halves = arith::mului_extended(b, self.to_int(64), other.to_int(64));
        let halves = halves.results(&[b.int_type(64); 2]).build().results();
        let half = |i: usize| b.index(b.cast(arith::INDEX_CAST, halves[i], b.index_type()));
        (half(0), half(1).equals(0))
    }

    fn compare(self, other: impl IntoIndex<'c>, predicate: CmpIPredicate) -> Condition<'c> {
        let (b, other) = (self.builder, self.builder.index(other));
        match (self.staged, other.staged) {
            (Known(x), Known(y)) => b.known_condition(predicate.holds(x, y)),
            (x, y) if x == y => b.known_condition(predicate.holds(0, 0)),
            _ => b.condition(b.compare(predicate, self.value(), other.value())),
        }
    }

    pub fn equals(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Eq)
    }

    pub fn less_than(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Slt)
    }

    pub fn at_most(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Sle)
    }

    pub fn at_least(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Sge)
    }

    /// Less than `other`, and not negative unless that is.
    pub fn below_unsigned(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Ult)
    }

    pub fn at_most_unsigned(self, other: impl IntoIndex<'c>) -> Condition<'c> {
        self.compare(other, CmpIPredicate::Ule)
    }
}

macro_rules! operator {
    ($trait:ident::$method:ident, $op:expr, $fold:expr, |$x:ident, $y:ident| $shortcut:expr) => {
        impl<'c, Other: IntoIndex<'c>> ops::$trait<Other> for Index<'c> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                let ($x, $y) = (self, self.builder.index(other));
                let shortcuts: &[(bool, Self)] = &$shortcut;
                match shortcuts.iter().find(|(applies, _)| *applies) {
                    Some(&(_, result)) => result,
                    None => $x.combine($y, $op, $fold),
                }
            }
        }
    };
}

operator!(Add::add, arith::ADDI, i64::checked_add, |x, y| [
    (x.is(0), y),
    (y.is(0), x)
]);
operator!(Sub::sub, arith::SUBI, i64::checked_sub, |x, y| [
    (y.is(0), x),
    (x == y, x.builder.index(0))
]);
operator!(Mul::mul, arith::MULI, i64::checked_mul, |x, y| [
    (x.is(0) || y.is(1), x),
    (y.is(0) || x.is(1), y)
]);
operator!(Div::div, arith::DIVUI, i64::checked_div, |x, y| [(
    x.is(0) || y.is(1),
    x
)]);
operator!(Rem::rem, arith::REMUI, i64::checked_rem, |x, y| [(
    x.is(0) || y.is(1),
    x.builder.index(0)
)]);

impl PartialEq for Index<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.staged == other.staged
    }
}

impl fmt::Debug for Index<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.staged.fmt(f)
    }
}

impl<'c> Condition<'c> {
    pub fn builder(self) -> Builder<'c> {
        self.builder
    }

    pub fn known(self) -> Option<bool> {
        match self.staged {
            Known(holds) => Some(holds),
            Computed(_) => None,
        }
    }

    pub fn value(self) -> Value<'c> {
        match self.staged {
            Known(holds) => self.builder.constant(self.builder.bool_attr(holds)),
            Computed(value) => value,
        }
    }

    /// `then` where it holds, and `otherwise` where it doesn't.
    pub fn select(self, then: impl IntoIndex<'c>, otherwise: impl IntoIndex<'c>) -> Index<'c> {
        let b = self.builder;
        let (then, otherwise) = (b.index(then), b.index(otherwise));
        match self.staged {
            Known(true) => then,
            Known(false) => otherwise,
            Computed(holds) => b.index(b.select(holds, then.value(), otherwise.value())),
        }
    }

    /// `decisive` is the operand value that settles the result.
    fn combine(self, other: Self, op: OpName<'c>, decisive: bool) -> Self {
        match (self.staged, other.staged) {
            (Known(x), _) if x == decisive => self,
            (_, Known(y)) if y != decisive => self,
            (Known(_), _) | (_, Known(_)) => other,
            (Computed(x), Computed(y)) => self.builder.condition(self.builder.binary(op, x, y)),
        }
    }
}

impl ops::BitAnd for Condition<'_> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, arith::ANDI, false)
    }
}

impl ops::BitOr for Condition<'_> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, arith::ORI, true)
    }
}

impl ops::Not for Condition<'_> {
    type Output = Self;

    fn not(self) -> Self {
        let b = self.builder;
        match self.staged {
            Known(holds) => b.known_condition(!holds),
            Computed(x) => b.condition(b.binary(arith::XORI, x, b.known_condition(true).value())),
        }
    }
}
