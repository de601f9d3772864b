//! `bf16` as the upper half of an `f32`, for the targets that can't compute with the type.
//!
//! A wider number is first rounded to odd, so that the second rounding gives what a single one would.

use matrix_dialects::{Builder, Value, arith, arith::CmpFPredicate, arith::CmpIPredicate};

/// The significant bits of an `f32`, and the fewest to which a first rounding may go.
pub const F32_DIGITS: u32 = 24;
const LEAST_DIGITS: u32 = 10;

fn word<'c>(b: Builder<'c>, float: Value<'c>) -> Value<'c> {
    b.cast(
        arith::BITCAST,
        float,
        float.ty().with_element(b.int_type(32)),
    )
}

fn float<'c>(b: Builder<'c>, word: Value<'c>) -> Value<'c> {
    b.cast(arith::BITCAST, word, word.ty().with_element(b.f32_type()))
}

/// The `f32` for the bits of a `bf16`.
pub fn from_bits<'c>(b: Builder<'c>, bits: Value<'c>) -> Value<'c> {
    float(
        b,
        b.with_int(arith::SHLI, b.resize(bits, b.int_type(32), false), 16),
    )
}

/// The way back, for an `f32` that is a `bf16`.
pub fn to_bits<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    b.resize(
        b.with_int(arith::SHRUI, word(b, value), 16),
        b.int_type(16),
        false,
    )
}

/// The nearest `bf16` to an `f32` or a wider float, with ties to even, as an `f32`.
pub fn round<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    let value = exactly_as_f32(b, value);
    let bits = word(b, value);
    let is_odd = b.with_int(arith::ANDI, b.with_int(arith::SHRUI, bits, 16), 1);
    let rounded = b.add(b.with_int(arith::ADDI, bits, 0x7fff), is_odd);
    let is_nan = b.compare_floats(CmpFPredicate::Uno, value, value);
    let bits = b.select(is_nan, b.with_int(arith::ORI, bits, 0x40_0000), rounded);
    float(b, b.with_int(arith::ANDI, bits, !0xffff))
}

/// This works on the bits, since a GPU's driver may drop a conversion to `f32` and back.
fn exactly_as_f32<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    let (ty, width) = (
        value.ty(),
        value.ty().element().bits().expect("it is a float"),
    );
    let digits = match width {
        ..=32 => return b.resize(value, b.f32_type(), true),
        64 => 53,
        80 => 64,
        _ => 113,
    };
    let bits = b.cast(arith::BITCAST, value, ty.with_element(b.int_type(width)));
    let odd = rounded_to_odd(b, bits, digits - LEAST_DIGITS);
    b.resize(b.cast(arith::BITCAST, odd, ty), b.f32_type(), true)
}

/// Clears some low bits of an integer, and sets the next one if any of them was set.
fn rounded_to_odd<'c>(b: Builder<'c>, value: Value<'c>, dropped: u32) -> Value<'c> {
    let shift = |op, value| b.with_int(op, value, dropped.into());
    let kept = shift(arith::SHRUI, value);
    let is_inexact = b.compare(CmpIPredicate::Ne, shift(arith::SHLI, kept), value);
    let sticky = b.resize(is_inexact, value.ty().element(), false);
    shift(arith::SHLI, b.binary(arith::ORI, kept, sticky))
}

/// The nearest `bf16` to an integer, as an `f32`.
pub fn round_integer<'c>(b: Builder<'c>, mut value: Value<'c>, signed: bool) -> Value<'c> {
    let (ty, step) = (value.ty(), F32_DIGITS - LEAST_DIGITS);
    let width = ty.element().bits().expect("it is an integer");
    // Each step drops more low bits, where the number is long enough to spare them.
    for dropped in (step..width.saturating_sub(LEAST_DIGITS)).step_by(step as usize) {
        let shift = |op, value, by: u32| b.with_int(op, value, by.into());
        let digits = match signed {
            true => b.binary(arith::XORI, value, shift(arith::SHRSI, value, width - 1)),
            false => value,
        };
        let is_long = b.compare(
            CmpIPredicate::Ne,
            shift(arith::SHRUI, digits, dropped + LEAST_DIGITS),
            b.zero(ty),
        );
        value = b.select(is_long, rounded_to_odd(b, value, dropped), value);
    }
    let convert = if signed { arith::SITOFP } else { arith::UITOFP };
    round(b, b.cast(convert, value, ty.with_element(b.f32_type())))
}
