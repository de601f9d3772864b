//! The sine and cosine of any `f32`. Vulkan's own may be off by 2⁻¹¹ between -π and π, and by anything beyond.

use super::Math;
use matrix_dialects::{Value, arith, math};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

/// The binary digits of 2/π, with one word of them before the point.
const TWO_OVER_PI: [u32; 8] = [
    0,
    0xa2f9_836e,
    0x4e44_1529,
    0xfc27_57d1,
    0xf534_ddc0,
    0xdb62_9599,
    0x3c43_9041,
    0xfe51_63ab,
];

/// With this exponent field, the first digit above counts two quarter turns for each unit of the significand.
const FIRST_EXPONENT: i64 = 120;

impl<'c> Math<'c> {
    pub fn sin(self, x: Value<'c>) -> Value<'c> {
        let (b, (quarters, rest)) = (self.0, self.reduce(x));
        let sign = b.binary(math::COPYSIGN, b.float(x.ty(), 1.0), x);
        b.mul(sign, self.turned_sine(quarters, rest))
    }

    pub fn cos(self, x: Value<'c>) -> Value<'c> {
        let (quarters, rest) = self.reduce(x);
        self.turned_sine(self.0.with_int(arith::ADDI, quarters, 1), rest)
    }

    /// The sine of some quarter turns and a rest of at most π/4.
    fn turned_sine(self, quarters: Value<'c>, rest: Value<'c>) -> Value<'c> {
        let (b, square) = (self.0, self.0.mul(rest, rest));
        let series = |factorials: &[f64]| {
            self.polynomial(
                square,
                &Vec::from_iter(factorials.iter().map(|it| it.recip())),
            )
        };
        let sine = b.mul(rest, series(&[1.0, -6.0, 120.0, -5040.0, 362_880.0]));
        let cosine = series(&[1.0, -2.0, 24.0, -720.0, 40_320.0]);
        let lacks = |bit| {
            b.is_equal(
                b.with_int(arith::ANDI, quarters, bit),
                b.zero(quarters.ty()),
            )
        };
        let size = b.select(lacks(1), sine, cosine);
        b.select(lacks(2), size, b.unary(arith::NEGF, size))
    }

    /// `|x|` as quarter turns and a rest, by Payne and Hanek's method. Of `|x|·2/π` it computes two
    /// bits before the point and 62 after it, from the 96 digits of 2/π that bear on those.
    fn reduce(self, x: Value<'c>) -> (Value<'c>, Value<'c>) {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let word = x.ty().with_element(b.int_type(32));
        let bits = b.cast(arith::BITCAST, size, word);
        let significand = b.with_int(
            arith::ORI,
            b.with_int(arith::ANDI, bits, 0x7f_ffff),
            0x80_0000,
        );
        let skipped = b.with_int(
            arith::SUBI,
            b.with_int(arith::SHRUI, bits, 23),
            FIRST_EXPONENT,
        );
        let [(_, first), (carried, second), (last, _)] = self.digits_after(skipped).map(|digits| {
            let product = arith::mului_extended(b, significand, digits);
            let halves = product.results(&[word; 2]).build().results();
            (halves[1], halves[0])
        });
        let low = b.add(second, last);
        let without_sign = |it| b.with_int(arith::XORI, it, i32::MIN.into());
        let carry = b.resize(
            b.is_less(without_sign(low), without_sign(last)),
            word.element(),
            false,
        );
        let high = b.add(b.add(first, carried), carry);

        let quarters = b.with_int(arith::SHRUI, b.with_int(arith::ADDI, high, 1 << 29), 30);
        let coarse = b.binary(
            arith::ORI,
            b.with_int(arith::SHLI, high, 2),
            b.with_int(arith::SHRUI, low, 30),
        );
        let fine = b.with_int(arith::ANDI, low, (1 << 30) - 1);
        let [coarse, fine] = [(coarse, 32), (fine, 62)].map(|(part, places)| {
            b.mul(
                b.cast(arith::SITOFP, part, x.ty()),
                b.float(x.ty(), FRAC_PI_2 * 0.5f64.powi(places)),
            )
        });
        let rest = self.below(
            size,
            f64::INFINITY,
            b.add(coarse, fine),
            b.float(x.ty(), f64::NAN),
        );
        (
            self.below(size, FRAC_PI_4, b.zero(word), quarters),
            self.below(size, FRAC_PI_4, size, rest),
        )
    }

    /// Three words of [`TWO_OVER_PI`], after so many of its digits.
    fn digits_after(self, skipped: Value<'c>) -> [Value<'c>; 3] {
        let (b, word) = (self.0, skipped.ty());
        let words = [0, 1, 2, 3].map(|i| {
            let number = |k: usize| b.int(word, TWO_OVER_PI[i + k].cast_signed().into());
            (1..5).fold(number(0), |earlier, k| {
                b.select(
                    b.is_less(skipped, b.int(word, 32 * k as i64)),
                    earlier,
                    number(k),
                )
            })
        });
        let shift = b.with_int(arith::ANDI, skipped, 31);
        [0, 1, 2].map(|i| {
            // In two steps, since a shift by 32 is undefined.
            let halved = b.with_int(arith::SHRUI, words[i + 1], 1);
            let next = b.binary(arith::SHRUI, halved, b.with_int(arith::XORI, shift, 31));
            b.binary(arith::ORI, b.binary(arith::SHLI, words[i], shift), next)
        })
    }
}
