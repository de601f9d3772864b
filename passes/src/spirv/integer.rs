//! Integers of 1 to 64 bits, on SPIR-V's four widths and its booleans.

use super::emit::{Emit, low_bits};
use matrix_dialects::{Builder, Type, Value, llvm::ICmpPredicate, spirv};
use std::{cmp::Ordering, ops};

/// The width of the SPIR-V integer that holds one of `bits`. LLVM's optimiser makes odd widths.
pub fn container(bits: u32) -> u32 {
    match bits {
        8 | 16 => bits,
        ..=32 => 32,
        _ => 64,
    }
}

/// An integer that wraps at `bits`. The container's bits above those are zero.
#[derive(Clone, Copy)]
pub struct Int<'c> {
    pub b: Builder<'c>,
    value: Value<'c>,
    bits: u32,
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:expr,)*) => {$(
        impl ops::$trait for Int<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::wrap(self.b, self.b.apply($op, &[self.value, other.value]), self.bits)
            }
        }
    )*};
}

operators! {
    Add add spirv::I_ADD,
    Sub sub spirv::I_SUB,
    Mul mul spirv::I_MUL,
    Div div spirv::U_DIV,
    Rem rem spirv::U_MOD,
    BitAnd bitand spirv::BITWISE_AND,
    BitOr bitor spirv::BITWISE_OR,
    BitXor bitxor spirv::BITWISE_XOR,
    Shl shl spirv::SHIFT_LEFT_LOGICAL,
    Shr shr spirv::SHIFT_RIGHT_LOGICAL,
}

impl<'c> Int<'c> {
    pub fn ty(b: Builder<'c>, bits: u32) -> Type<'c> {
        b.int_type(container(bits))
    }

    /// The integer in a lane, which for one bit is a boolean.
    pub fn new(b: Builder<'c>, lane: Value<'c>, bits: u32) -> Self {
        let value = match bits {
            1 => b.pick(lane, b.word(1), b.word(0)),
            _ => lane,
        };
        Self { b, value, bits }
    }

    /// The bits of an integer or a float.
    pub fn bits_of(b: Builder<'c>, lane: Value<'c>, bits: u32) -> Self {
        match lane.ty().is_float() {
            true => Self::new(b, b.spirv(spirv::BITCAST, &[lane], Self::ty(b, bits)), bits),
            false => Self::new(b, lane, bits),
        }
    }

    /// The low bits of a container.
    pub fn wrap(b: Builder<'c>, value: Value<'c>, bits: u32) -> Self {
        let value = match container(bits) == bits {
            true => value,
            false => b.apply(
                spirv::BITWISE_AND,
                &[value, Self::constant(b, bits, -1).value],
            ),
        };
        Self { b, value, bits }
    }

    pub fn constant(b: Builder<'c>, bits: u32, number: i64) -> Self {
        let value = b.number(Self::ty(b, bits), number & low_bits(bits));
        Self { b, value, bits }
    }

    /// A constant of the same width.
    pub fn like(self, number: i64) -> Self {
        Self::constant(self.b, self.bits, number)
    }

    pub fn lane(self) -> Value<'c> {
        match self.bits {
            1 => self.equals(self.like(1)),
            _ => self.value,
        }
    }

    /// A lane of an integer or float type with these bits.
    pub fn read_as(self, ty: Type<'c>) -> Value<'c> {
        match ty.is_float() {
            true => self.b.spirv(spirv::BITCAST, &[self.value], ty),
            false => self.lane(),
        }
    }

    pub fn bits(self) -> u32 {
        self.bits
    }

    pub fn unsigned(self) -> Value<'c> {
        self.value
    }

    /// The container, with the sign copied into its spare bits.
    pub fn signed(self) -> Value<'c> {
        let spare = container(self.bits) - self.bits;
        if spare == 0 {
            return self.value;
        }
        let spare = self.b.number(self.value.ty(), spare.into());
        let raised = self
            .b
            .apply(spirv::SHIFT_LEFT_LOGICAL, &[self.value, spare]);
        self.b
            .apply(spirv::SHIFT_RIGHT_ARITHMETIC, &[raised, spare])
    }

    pub fn resize(self, bits: u32, signed: bool) -> Self {
        let (op, value) = match bits.cmp(&self.bits) {
            Ordering::Equal => return self,
            Ordering::Greater if signed => (spirv::S_CONVERT, self.signed()),
            _ => (spirv::U_CONVERT, self.value),
        };
        let value = match container(bits) == container(self.bits) {
            true => value,
            false => self.b.spirv(op, &[value], Self::ty(self.b, bits)),
        };
        Self::wrap(self.b, value, bits)
    }

    pub fn shifted_up(self, by: u32) -> Self {
        if by == 0 {
            self
        } else {
            self << self.like(by.into())
        }
    }

    pub fn shifted_down(self, by: u32) -> Self {
        if by == 0 {
            self
        } else {
            self >> self.like(by.into())
        }
    }

    pub fn equals(self, other: Self) -> Value<'c> {
        self.b.test(spirv::I_EQUAL, &[self.value, other.value])
    }

    pub fn compare(self, predicate: ICmpPredicate, other: Self) -> Value<'c> {
        use ICmpPredicate::*;
        let signed = |op| self.b.test(op, &[self.signed(), other.signed()]);
        let unsigned = |op| self.b.test(op, &[self.value, other.value]);
        match predicate {
            Eq => self.equals(other),
            Ne => unsigned(spirv::I_NOT_EQUAL),
            Slt => signed(spirv::S_LESS_THAN),
            Sle => signed(spirv::S_LESS_THAN_EQUAL),
            Sgt => signed(spirv::S_GREATER_THAN),
            Sge => signed(spirv::S_GREATER_THAN_EQUAL),
            Ult => unsigned(spirv::U_LESS_THAN),
            Ule => unsigned(spirv::U_LESS_THAN_EQUAL),
            Ugt => unsigned(spirv::U_GREATER_THAN),
            Uge => unsigned(spirv::U_GREATER_THAN_EQUAL),
        }
    }

    pub fn is_below(self, other: Self, signed: bool) -> Value<'c> {
        self.compare(
            if signed {
                ICmpPredicate::Slt
            } else {
                ICmpPredicate::Ult
            },
            other,
        )
    }

    pub fn is_negative(self) -> Value<'c> {
        self.is_below(self.like(0), true)
    }

    /// This one if the condition holds, or else `other`.
    pub fn or_else(self, condition: Value<'c>, other: Self) -> Self {
        let value = self.b.pick(condition, self.value, other.value);
        Self { value, ..self }
    }

    pub fn signed_quotient(self, divisor: Self) -> Self {
        let quotient = self
            .b
            .apply(spirv::S_DIV, &[self.signed(), divisor.signed()]);
        Self::wrap(self.b, quotient, self.bits)
    }

    /// Vulkan counts bits in 32-bit words only.
    pub fn ones(self) -> Self {
        let words = (0..self.bits).step_by(32).map(|start| {
            let word = self.shifted_down(start).resize(32, false);
            Self::wrap(self.b, self.b.apply(spirv::BIT_COUNT, &[word.value]), 32)
        });
        let count = words.reduce(|sum, word| sum + word);
        (count.expect("an integer has bits")).resize(self.bits, false)
    }

    pub fn leading_zeros(self) -> Self {
        let steps = (0..6)
            .map(|power| 1 << power)
            .filter(|&step| step < self.bits);
        let filled = steps.fold(self, |filled, step| filled | filled.shifted_down(step));
        (filled ^ self.like(-1)).ones()
    }

    pub fn trailing_zeros(self) -> Self {
        ((self ^ self.like(-1)) & (self - self.like(1))).ones()
    }

    pub fn magnitude(self) -> Self {
        (self.like(0) - self).or_else(self.is_negative(), self)
    }

    pub fn shifted_down_with_sign(self, by: Self) -> Self {
        let shifted = self
            .b
            .apply(spirv::SHIFT_RIGHT_ARITHMETIC, &[self.signed(), by.value]);
        Self::wrap(self.b, shifted, self.bits)
    }

    /// Reverses the order of its pieces of `width` bits.
    pub fn reversed(self, width: u32) -> Self {
        (0..self.bits)
            .step_by(width as usize)
            .fold(self.like(0), |all, start| {
                let piece = self.shifted_down(start) & self.like((1 << width) - 1);
                all | piece.shifted_up(self.bits - width - start)
            })
    }

    /// Shifts the bits of `self` and `low`, laid end to end, and keeps the half that they move into.
    pub fn funnel(self, low: Self, amount: Self, left: bool) -> Self {
        let width = self.like(self.bits.into());
        let amount = amount % width;
        let up = if left { amount } else { width - amount };
        let unshifted = if left { self } else { low };
        let shifted = (self << up) | (low >> (width - up));
        unshifted.or_else(amount.equals(self.like(0)), shifted)
    }
}
