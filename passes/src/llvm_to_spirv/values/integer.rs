//! Integers of 1 to 64 bits, on SPIR-V's four widths and its booleans.

use super::{Lanes, unsupported};
use crate::llvm_to_spirv::{
    Lowered,
    emit::{Emit, low_bits},
};
use matrix_dialects::{Builder, Op, Type, Value, llvm::ICmpPredicate, spirv};
use std::{cmp::Ordering, ops};

/// The width of the SPIR-V integer that holds one of `bits`. LLVM's optimiser makes odd widths.
pub(in crate::llvm_to_spirv) fn container(bits: u32) -> u32 {
    match bits {
        8 | 16 => bits,
        ..=32 => 32,
        _ => 64,
    }
}

/// An integer that wraps at `bits`. The container's bits above those are zero.
#[derive(Clone, Copy)]
pub(in crate::llvm_to_spirv) struct Int<'c> {
    b: Builder<'c>,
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
    fn ones(self) -> Self {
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

    fn magnitude(self) -> Self {
        (self.like(0) - self).or_else(self.is_negative(), self)
    }

    fn shifted_down_with_sign(self, by: Self) -> Self {
        let shifted = self
            .b
            .apply(spirv::SHIFT_RIGHT_ARITHMETIC, &[self.signed(), by.value]);
        Self::wrap(self.b, shifted, self.bits)
    }

    /// Reverses the order of its pieces of `width` bits.
    fn reversed(self, width: u32) -> Self {
        (0..self.bits)
            .step_by(width as usize)
            .fold(self.like(0), |all, start| {
                let piece = self.shifted_down(start) & self.like((1 << width) - 1);
                all | piece.shifted_up(self.bits - width - start)
            })
    }

    /// Shifts the bits of `self` and `low`, laid end to end, and keeps the half that they move into.
    fn funnel(self, low: Self, amount: Self, left: bool) -> Self {
        let width = self.like(self.bits.into());
        let amount = amount % width;
        let up = if left { amount } else { width - amount };
        let unshifted = if left { self } else { low };
        let shifted = (self << up) | (low >> (width - up));
        unshifted.or_else(amount.equals(self.like(0)), shifted)
    }

    /// The wrapped result of a signed or unsigned `add`, `sub`, `mul` or `shl`, and whether it overflowed.
    fn overflowing(self, name: &str, y: Self) -> Lowered<(Self, Value<'c>)> {
        let x = self;
        Ok(match name {
            "uadd" => (x + y, (x + y).is_below(x, false)),
            "usub" => (x - y, x.is_below(y, false)),
            "umul" => {
                let divisor = x.like(1).or_else(x.equals(x.like(0)), x);
                (x * y, (x.like(-1) / divisor).is_below(y, false))
            }
            "smul" => {
                let (size, is_huge) = x.magnitude().overflowing("umul", y.magnitude())?;
                let greatest = x.like(!(1 << (x.bits - 1))) + (x ^ y).shifted_down(x.bits - 1);
                (
                    x * y,
                    x.b.test(
                        spirv::LOGICAL_OR,
                        &[is_huge, greatest.is_below(size, false)],
                    ),
                )
            }
            "ushl" => (x << y, ((x << y) >> y).compare(ICmpPredicate::Ne, x)),
            "sshl" => (
                x << y,
                (x << y)
                    .shifted_down_with_sign(y)
                    .compare(ICmpPredicate::Ne, x),
            ),
            "sadd" => (x + y, (((x + y) ^ x) & ((x + y) ^ y)).is_negative()),
            "ssub" => (x - y, (((x - y) ^ x) & (x ^ y)).is_negative()),
            _ => return Err(unsupported()),
        })
    }

    fn saturating(self, name: &str, other: Self) -> Lowered<Self> {
        let (wrapped, overflowed) = self.overflowing(name, other)?;
        let least = 1i64 << (self.bits - 1);
        let bound = match name {
            "uadd" | "ushl" => self.like(-1),
            "usub" => self.like(0),
            _ => (self.like(least)).or_else(self.is_negative(), self.like(!least)),
        };
        Ok(bound.or_else(overflowed, wrapped))
    }
}

/// One lane of an integer instruction or intrinsic. Those that report overflow have two results.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    bits: u32,
    lanes: &[Value<'c>],
) -> Lowered<Lanes<'c>> {
    match (name, bits) {
        ("and", 1) => return Ok(vec![b.test(spirv::LOGICAL_AND, lanes)]),
        ("or", 1) => return Ok(vec![b.test(spirv::LOGICAL_OR, lanes)]),
        ("xor", 1) => return Ok(vec![b.test(spirv::LOGICAL_NOT_EQUAL, lanes)]),
        _ if !lanes.iter().all(|lane| lane.ty() == lanes[0].ty()) => return Err(unsupported()),
        _ => {}
    }
    let operands: Vec<Int> = lanes.iter().map(|&lane| Int::new(b, lane, bits)).collect();
    let result = match (name, &operands[..]) {
        ("icmp", &[x, y]) => {
            return Ok(vec![
                x.compare(ICmpPredicate::of(op).ok_or_else(unsupported)?, y),
            ]);
        }
        ("scmp" | "ucmp", &[x, y]) => {
            let width = op.result().ty().element().bits().ok_or_else(unsupported)?;
            let bit =
                |x: Int<'c>, y| Int::new(b, x.is_below(y, name == "scmp"), 1).resize(width, false);
            bit(y, x) - bit(x, y)
        }
        (_, &[x, y]) if let Some(name) = name.strip_suffix(".with.overflow") => {
            let (wrapped, overflowed) = x.overflowing(name, y)?;
            return Ok(vec![wrapped.lane(), overflowed]);
        }
        (_, &[x, y]) if let Some(name) = name.strip_suffix(".sat") => x.saturating(name, y)?,
        (_, &[x, y]) => binary(name, x, y)?,
        ("abs", &[x]) => x.magnitude(),
        ("ctpop", &[x]) => x.ones(),
        ("ctlz", &[x]) => x.leading_zeros(),
        ("cttz", &[x]) => x.trailing_zeros(),
        ("bswap", &[x]) => x.reversed(8),
        ("bitreverse", &[x]) => x.reversed(1),
        ("fshl" | "fshr", &[high, low, amount]) => high.funnel(low, amount, name == "fshl"),
        _ => return Err(unsupported()),
    };
    Ok(vec![result.lane()])
}

fn binary<'c>(name: &str, x: Int<'c>, y: Int<'c>) -> Lowered<Int<'c>> {
    Ok(match name {
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "udiv" => x / y,
        "urem" => x % y,
        "sdiv" => x.signed_quotient(y),
        // Vulkan leaves `OpSRem` of a negative number undefined.
        "srem" => x - x.signed_quotient(y) * y,
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "shl" => x << y,
        "lshr" => x >> y,
        "ashr" => x.shifted_down_with_sign(y),
        "smin" | "umin" => x.or_else(x.is_below(y, name == "smin"), y),
        "smax" | "umax" => y.or_else(x.is_below(y, name == "smax"), x),
        _ => return Err(unsupported()),
    })
}
