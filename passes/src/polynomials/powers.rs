//! Powers, with C's results for zero, negative, infinite and NaN arguments.

use super::{Math, exponentials::split};
use matrix_dialects::{Value, arith, math};
use std::f64::consts::LN_2;

const F64_MANTISSA_BITS: i64 = 52;

/// `2^(y·log₂ x)` of `f32`s. It is computed in `f64`, so that a power that `f32` can hold is exact:
/// front ends raise integers this way, and truncate the result.
pub fn power<'c>(f: Math<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    let b = f.0;
    let wide = |it| b.resize(it, b.f64_type(), true);
    let number = |it| b.float(b.f64_type(), it);
    f.extend_power(x, y, |size| {
        let (n, near_one) = split(f, size);
        let (near_one, one) = (wide(near_one), number(1.0));
        let ratio = b.binary(arith::DIVF, b.sub(near_one, one), b.add(near_one, one));
        let atanh = Vec::from_iter((0..7).map(|i| 2.0 / LN_2 / f64::from(2 * i + 1)));
        let log = f.multiply_add(ratio, f.polynomial(b.mul(ratio, ratio), &atanh), wide(n));
        // Beyond the range of f32, and well within that of f64.
        let (exponent, limit) = (b.mul(wide(y), log), 200.0);
        let exponent = f.below(exponent, limit, exponent, number(limit));
        let exponent = f.below(exponent, -limit, number(-limit), exponent);
        b.resize(double_exp2(f, exponent), x.ty(), true)
    })
}

/// To within 2⁻³¹ of the result, which must be a normal number.
fn double_exp2<'c>(f: Math<'c>, x: Value<'c>) -> Value<'c> {
    let b = f.0;
    // Adding this rounds to a whole number, and leaves that in the low bits.
    let shifter = b.float(x.ty(), (3_i64 << (F64_MANTISSA_BITS - 1)) as f64);
    let shifted = b.add(x, shifter);
    let series = Vec::from_iter((1..=9).scan(1.0, |term, i| {
        Some(std::mem::replace(term, *term * LN_2 / f64::from(i)))
    }));
    let near_one = f.polynomial(b.sub(x, b.sub(shifted, shifter)), &series);
    let bits = |it| b.cast(arith::BITCAST, it, b.int_type(64));
    let exponent = b.with_int(arith::SHLI, bits(shifted), F64_MANTISSA_BITS);
    b.cast(arith::BITCAST, b.add(bits(near_one), exponent), x.ty())
}

impl<'c> Math<'c> {
    /// C's `pow`, from one that is defined only for a positive, finite base and a finite exponent.
    pub fn extend_power(
        self,
        x: Value<'c>,
        y: Value<'c>,
        of_positive: impl FnOnce(Value<'c>) -> Value<'c>,
    ) -> Value<'c> {
        let b = self.0;
        let number = |it| b.float(x.ty(), it);
        let is = |value, it| b.is_equal(value, number(it));
        let either = |first, second| b.binary(arith::ORI, first, second);
        let is_whole = |value| b.is_equal(b.unary(math::FLOOR, value), value);
        let (size, reach) = (b.unary(math::ABSF, x), b.unary(math::ABSF, y));
        let ordinary = of_positive(size);
        let [base_is_small, exponent_is_negative] =
            [(size, 1.0), (y, 0.0)].map(|(it, bound)| b.is_less(it, number(bound)));
        let vanishes = b.binary(arith::XORI, base_is_small, exponent_is_negative);
        let limit = b.select(vanishes, number(0.0), number(f64::INFINITY));
        let is_extreme = either(is(size, 0.0), is(size, f64::INFINITY));
        let result = b.select(
            either(is_extreme, is(reach, f64::INFINITY)),
            limit,
            ordinary,
        );
        let result = b.select(is(size, 1.0), number(1.0), result);
        let signed = b.binary(math::COPYSIGN, result, x);
        let of_whole = b.select(is_whole(b.mul(y, number(0.5))), result, signed);
        let of_fraction = b.select(
            is_extreme,
            result,
            self.below(x, 0.0, number(f64::NAN), result),
        );
        let result = b.select(is_whole(y), of_whole, of_fraction);
        let is_nan = |value| math::isnan(b, value).value(is_extreme.ty());
        let result = b.select(either(is_nan(x), is_nan(y)), number(f64::NAN), result);
        b.select(either(is(x, 1.0), is(y, 0.0)), number(1.0), result)
    }

    /// By repeated squaring. On Vulkan, upstream would go through `pow`.
    pub fn integer_power(self, x: Value<'c>, n: Value<'c>) -> Value<'c> {
        let b = self.0;
        let (element, bits) = (x.ty().element(), n.ty().element().bits().unwrap_or(64));
        let wide = if element.is_f64() {
            element
        } else {
            b.f32_type()
        };
        let base = b.resize(x, wide, true);
        let one = b.float(base.ty(), 1.0);
        let squares = std::iter::successors(Some(base), |&it| Some(b.mul(it, it)));
        let reciprocal = |it| b.binary(arith::DIVF, one, it);
        let result = if let Some(n) = n.constant().and_then(|it| it.integer()) {
            let count = n.unsigned_abs();
            let squares = (0..u64::BITS - count.leading_zeros()).zip(squares);
            let factors = squares.filter(|(i, _)| count >> i & 1 == 1).map(|it| it.1);
            let product = factors.reduce(|x, y| b.mul(x, y)).unwrap_or(one);
            if n < 0 { reciprocal(product) } else { product }
        } else {
            let bit = |value, i: u32| {
                let shifted = b.binary(arith::SHRUI, value, b.int(n.ty(), i.into()));
                b.cast(arith::TRUNCI, shifted, n.ty().with_element(b.int_type(1)))
            };
            let is_negative = bit(n, bits - 1);
            let count = b.select(is_negative, b.sub(b.zero(n.ty()), n), n);
            let product = (0..bits).zip(squares).fold(one, |product, (i, square)| {
                b.select(bit(count, i), b.mul(product, square), product)
            });
            b.select(is_negative, reciprocal(product), product)
        };
        b.resize(result, element, true)
    }
}
