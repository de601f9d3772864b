//! `exp`, `log` and `erf` in `f32`. The coefficients are minimax fits for relative error.

use super::Math;
use matrix_dialects::{Value, arith, math};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// ln 2 in two parts, of which the first has so few bits that its multiples are exact.
const LN_2_PARTS: [f64; 2] = [0.693359375, LN_2 - 0.693359375];

const MANTISSA_BITS: i64 = 23;

const NEAR_ZERO: &[f64] = &[
    1.0,
    0.9999997,
    0.49999148,
    0.16667637,
    0.041898098,
    0.008290283,
];

/// `r`, and `n + bias` in the place of an exponent, where `x = n·ln 2 + r` and `|r| ≤ ln 2 / 2`.
fn reduce<'c>(f: Math<'c>, x: Value<'c>, bias: i32) -> (Value<'c>, Value<'c>) {
    // Adding this rounds to a whole number, and leaves that in the low bits.
    let (b, shifter) = (f.0, f.number(f64::from((3 << (MANTISSA_BITS - 1)) + bias)));
    let shifted = f.multiply_add(x, f.number(LOG2_E), shifter);
    let n = b.sub(shifted, shifter);
    let r = LN_2_PARTS
        .iter()
        .fold(x, |r, part| f.multiply_add(n, f.number(-part), r));
    let exponent = b.with_int(arith::SHLI, f.bits(shifted), MANTISSA_BITS);
    (r, exponent)
}

/// Where the result is a normal number.
fn normal_exp<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    let (r, exponent) = reduce(f, x, 0);
    f.with_bits(f.0.add(f.bits(f.polynomial(r, NEAR_ZERO)), exponent))
}

/// The power of two can't overflow, so a product will do, and that keeps a NaN.
pub fn exp_of_negative<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    // From here down, the power's exponent is that of 0.
    const ZERO: f64 = -88.0;
    let (r, exponent) = reduce(f, f.below(x, ZERO, f.number(ZERO), x), 127);
    let power = f.with_bits(exponent);
    f.multiply_add(f.0.mul(r, power), f.polynomial(r, &NEAR_ZERO[1..]), power)
}

/// A result below the normal numbers is 0.
pub fn exp<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    let (b, normal) = (f.0, normal_exp(f, x));
    let not_small = b.select(
        b.is_less(x, f.number(88.72284)),
        normal,
        b.add(x, f.number(f64::INFINITY)),
    );
    f.below(x, -87.33654, f.number(0.0), not_small)
}

/// `n` and `m` of a positive `2ⁿ·m`, with `√½ ≤ m < √2`.
pub fn split<'c>(f: Math<'c>, x: Value<'c>) -> (Value<'c>, Value<'c>) {
    let (b, zero) = (f.0, f.number(0.0));
    let is_subnormal = b.is_less(x, f.number(f32::MIN_POSITIVE.into()));
    let bits = f.bits(b.select(
        is_subnormal,
        b.mul(x, f.number(f64::from(1 << MANTISSA_BITS))),
        x,
    ));
    let n = b.with_int(
        arith::SHRSI,
        b.sub(bits, f.bits(f.number(FRAC_1_SQRT_2))),
        MANTISSA_BITS,
    );
    let near_one = f.with_bits(b.sub(bits, b.with_int(arith::SHLI, n, MANTISSA_BITS)));
    let n = b.sub(
        b.cast(arith::SITOFP, n, x.ty()),
        b.select(is_subnormal, f.number(MANTISSA_BITS as f64), zero),
    );
    (n, near_one)
}

/// `n·ln 2 + log(1 + r)` with `√½ ≤ 1 + r < √2`.
pub fn log<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    const FROM_SQUARE: &[f64] = &[
        -0.4999999,
        0.3333395,
        -0.25001755,
        0.19962072,
        -0.16570508,
        0.14917974,
        -0.14307521,
        0.08734843,
    ];
    let (b, zero) = (f.0, f.number(0.0));
    let (n, near_one) = split(f, x);
    let r = b.sub(near_one, f.number(1.0));
    let small = f.multiply_add(b.mul(r, r), f.polynomial(r, FROM_SQUARE), r);
    let finite = LN_2_PARTS
        .iter()
        .rev()
        .fold(small, |sum, &part| f.multiply_add(n, f.number(part), sum));
    let positive = b.select(b.is_less(x, f.number(f64::INFINITY)), finite, x);
    let others = b.select(
        b.is_equal(x, zero),
        f.number(f64::NEG_INFINITY),
        f.number(f64::NAN),
    );
    b.select(b.is_less(zero, x), positive, others)
}

/// An odd polynomial up to 1, and beyond that `1 - exp(p(|x| - 1))` as far as the result differs from 1.
pub fn erf<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    const OF_SQUARE: &[f64] = &[
        FRAC_2_SQRT_PI,
        -0.3761263,
        0.112836175,
        -0.026854916,
        0.0051901625,
        -0.00080248195,
        7.8986974e-05,
    ];
    const LOG_OF_REST: &[f64] = &[
        -1.8496056,
        -2.638966,
        -0.8431274,
        -0.04145906,
        0.009811435,
        -0.0017610829,
        0.00016682797,
    ];
    let (b, one, end) = (f.0, f.number(1.0), f.number(4.0));
    let size = b.unary(math::ABSF, x);
    let beyond = b.sub(b.select(b.is_less(size, end), size, end), one);
    let far = b.sub(one, normal_exp(f, f.polynomial(beyond, LOG_OF_REST)));
    let near = b.mul(x, f.polynomial(b.mul(x, x), OF_SQUARE));
    b.select(b.is_less(one, size), b.binary(math::COPYSIGN, far, x), near)
}
