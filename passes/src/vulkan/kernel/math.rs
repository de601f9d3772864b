//! The math ops that Vulkan lacks, or has only with too great an error.

mod angles;
mod hyperbolic;
mod integers;

use crate::{
    polynomials::Math,
    spirv::float::{remainder, round_half_even},
};
use matrix_dialects::{Builder, Failed, Op, OpName, Value, arith, math, spirv};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

/// Vulkan has these for `f64` too. Its other functions take 32 bits at most.
const EXACT_OPS: &[OpName] = &[
    math::ABSF,
    math::CEIL,
    math::COPYSIGN,
    math::FLOOR,
    math::FMA,
    math::ISFINITE,
    math::ISINF,
    math::ISNAN,
    math::ROUND,
    math::ROUNDEVEN,
    math::RSQRT,
    math::SQRT,
    math::TRUNC,
];

/// Abramowitz and Stegun's 7.1.26: `erfc(x) = P(t)·exp(-x²)` to within 1.5e-7, where
/// `t = 1 / (1 + ERFC_SCALE·x)`.
const ERFC_POLYNOMIAL: [f64; 6] = [
    0.0,
    0.254_829_592,
    -0.284_496_736,
    1.421_413_741,
    -1.453_152_027,
    1.061_405_429,
];
const ERFC_SCALE: f64 = 0.327_591_1;

/// A minimax fit: `erfc(x) = t·P(t)·exp(-x²)` to within 4.4e-8 of its size, where `t = 1 / (1 + x/2)`,
/// from 0 to where it underflows.
const ERFC_TAIL_POLYNOMIAL: [f64; 9] = [
    0.282_086_235,
    0.282_378_519,
    0.243_080_367,
    0.202_779_674,
    -0.026_845_652_4,
    0.278_387_441,
    -0.487_480_613,
    0.284_710_849,
    -0.059_096_863_3,
];

/// log 2 in two parts, the first so short that its product with an exponent is exact.
const LOG_2_HIGH: f64 = 0.693_359_375;
const LOG_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

pub fn expand_all<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    for op in function.walk() {
        b.move_before(op);
        if let Some(result) = Math(b).expand_binary_or_conversion(op)? {
            b.replace(op, &[result]);
            continue;
        }
        let name = op.name();
        if name.dialect() != "math" {
            continue;
        }
        let (x, ty) = (op.operand(0), op.operand(0).ty());
        if ty.element().is_integer() {
            if let Some(result) = integers::expand(b, op) {
                b.replace(op, &[result]);
            }
            continue;
        }
        let expansion = match name {
            math::EXP if ty.is_f64() => Math::double_exp,
            math::LOG if ty.is_f64() => Math::double_log,
            _ if ty.is_f64() && !EXACT_OPS.contains(&name) => {
                return Err(op.error(format!("Vulkan has no {name} for f64")));
            }
            math::ACOS => Math::acos,
            math::ACOSH => Math::acosh,
            math::ASIN => Math::asin,
            math::ASINH => Math::asinh,
            math::ATAN => Math::atan,
            math::ATANH => Math::atanh,
            math::CBRT => Math::cbrt,
            math::COS => Math::cos,
            math::COSH => Math::cosh,
            math::ERF => Math::erf,
            math::ERFC => Math::erfc,
            math::EXP2 => Math::exp2,
            math::EXPM1 => Math::expm1,
            math::LOG => |math: Math<'c>, x| math.logarithm(math::LOG, 1.0, x),
            math::LOG10 => |math: Math<'c>, x| math.logarithm(math::LOG10, LOG10_E, x),
            math::LOG2 => |math: Math<'c>, x| math.logarithm(math::LOG2, LOG2_E, x),
            math::LOG1P => Math::log1p,
            math::ROUNDEVEN => Math::round_even,
            math::SIN => Math::sin,
            math::SINH => Math::sinh,
            math::TAN => Math::tan,
            math::TANH => Math::tanh,
            math::TRUNC => Math::trunc,
            _ => continue,
        };
        let wide = if ty.is_f64() { ty } else { b.f32_type() };
        let result = expansion(Math(b), b.resize(x, wide, true));
        b.replace(op, &[b.resize(result, ty, true)]);
    }
    Ok(())
}

impl<'c> Math<'c> {
    fn expand_binary_or_conversion(self, op: Op<'c>) -> Result<Option<Value<'c>>, Failed> {
        let b = self.0;
        Ok(Some(match (op.name(), &op.operands()[..]) {
            (arith::REMF, &[x, y]) => remainder(b, x, y),
            // Out of range the result is poison. Yet front ends convert an unsigned byte with
            // `fptosi`, and count on it to wrap as it does on a CPU.
            (arith::FPTOSI | arith::FPTOUI, &[x])
                if op.result().ty().element().bits() < Some(32) =>
            {
                let word = b.cast(arith::FPTOSI, x, x.ty().with_element(b.int_type(32)));
                b.cast(arith::TRUNCI, word, op.result().ty())
            }
            // A driver may round the product first, which in `f32` is exact.
            (math::FMA, &[x, y, z]) if x.ty().element().is_f16() => {
                let [x, y, z] = [x, y, z].map(|it| b.resize(it, b.f32_type(), true));
                b.resize(b.add(b.mul(x, y), z), op.result().ty().element(), true)
            }
            (math::FPOWI, &[x, n]) => self.integer_power(x, n),
            (name @ (math::ATAN2 | math::POWF), &[x, _]) if x.ty().is_f64() => {
                return Err(op.error(format!("Vulkan has no {name} for f64")));
            }
            (name @ (math::ATAN2 | math::POWF), &[x, y]) => {
                let expansion = if name == math::POWF {
                    Self::power
                } else {
                    Self::atan2
                };
                let [wide_x, wide_y] = [x, y].map(|it| b.resize(it, b.f32_type(), true));
                b.resize(expansion(self, wide_x, wide_y), x.ty().element(), true)
            }
            _ => return Ok(None),
        }))
    }

    fn power(self, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        let b = self.0;
        self.extend_power(x, y, |size| {
            let is_first = b.is_equal(y, b.float(y.ty(), 1.0));
            b.select(is_first, size, b.binary(spirv::GL_POW, size, y))
        })
    }

    fn erf(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let scaled = self.polynomial(size, &[1.0, ERFC_SCALE]);
        let t = b.binary(arith::DIVF, b.float(x.ty(), 1.0), scaled);
        let bell = b.unary(math::EXP, b.unary(arith::NEGF, b.mul(x, x)));
        let tail = b.mul(self.polynomial(t, &ERFC_POLYNOMIAL), bell);
        let far = b.binary(math::COPYSIGN, b.sub(b.float(x.ty(), 1.0), tail), x);
        let series = [1.0, -3.0, 10.0, -42.0, 216.0, -1320.0].map(|it| FRAC_2_SQRT_PI / it);
        self.below(
            size,
            0.5,
            b.mul(x, self.polynomial(b.mul(x, x), &series)),
            far,
        )
    }

    fn erfc(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let t = self.over(b.float(x.ty(), 1.0), self.polynomial(size, &[1.0, 0.5]));
        let bell = b.unary(math::EXP, b.unary(arith::NEGF, b.mul(x, x)));
        let tail = b.mul(b.mul(t, self.polynomial(t, &ERFC_TAIL_POLYNOMIAL)), bell);
        self.below(x, 0.0, b.sub(b.float(x.ty(), 2.0), tail), tail)
    }

    /// One step of Newton's method mends the error that the logarithm of a large number brings.
    fn cbrt(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let third = |it| b.mul(it, b.float(x.ty(), 1.0 / 3.0));
        let guess = b.unary(math::EXP, third(b.unary(math::LOG, size)));
        let root = b.sub(
            guess,
            third(b.sub(guess, self.over(size, b.mul(guess, guess)))),
        );
        let root = self.below(size, f64::INFINITY, b.binary(math::COPYSIGN, root, x), x);
        self.below(size, f32::MIN_POSITIVE.into(), x, root)
    }

    fn expm1(self, x: Value<'c>) -> Value<'c> {
        let b = self.0;
        let series = [1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40320.0].map(f64::recip);
        let near = b.mul(x, self.polynomial(x, &series));
        let far = b.sub(b.unary(math::EXP, x), b.float(x.ty(), 1.0));
        self.below(b.unary(math::ABSF, x), 0.5, near, far)
    }

    fn exp2(self, x: Value<'c>) -> Value<'c> {
        self.power(self.0.float(x.ty(), 2.0), x)
    }

    fn log1p(self, x: Value<'c>) -> Value<'c> {
        let b = self.0;
        let far = b.unary(math::LOG, b.add(x, b.float(x.ty(), 1.0)));
        self.below(b.unary(math::ABSF, x), 0.5, self.small_log1p(x), far)
    }

    /// `log(1 + x) = 2·atanh(s / 2)`, where `s = x / (1 + x/2)`.
    fn small_log1p(self, x: Value<'c>) -> Value<'c> {
        let s = self.over(x, self.polynomial(x, &[1.0, 0.5]));
        let series = Vec::from_iter((0..7).map(|i| 0.25f64.powi(i) / f64::from(2 * i + 1)));
        self.0.mul(s, self.polynomial(self.0.mul(s, s), &series))
    }

    /// Near 1, Vulkan bounds only the absolute error of its own. `of_e` is the logarithm of e.
    fn logarithm(self, op: OpName<'c>, of_e: f64, x: Value<'c>) -> Value<'c> {
        let (b, excess) = (self.0, self.0.sub(x, self.0.float(x.ty(), 1.0)));
        let near = b.mul(self.small_log1p(excess), b.float(x.ty(), of_e));
        self.below(b.unary(math::ABSF, excess), 0.25, near, b.unary(op, x))
    }

    /// Vulkan's own is a quotient of exponentials, which may overflow to NaN.
    fn tanh(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let fall = self.expm1(b.mul(size, b.float(x.ty(), -2.0)));
        let ratio = b.binary(arith::DIVF, fall, b.add(fall, b.float(x.ty(), 2.0)));
        b.binary(math::COPYSIGN, ratio, x)
    }

    /// `exp(x) = 2ⁿ·exp(x - n·log 2)`. The power comes in two halves, since it may overflow alone.
    fn double_exp(self, x: Value<'c>) -> Value<'c> {
        let (b, long) = (self.0, self.0.int_type(64));
        let number = |it| b.float(x.ty(), it);
        let x = self.below(x, -750.0, number(-750.0), x);
        let x = self.below(b.unary(arith::NEGF, x), -750.0, number(750.0), x);
        let n = b.unary(math::FLOOR, self.polynomial(x, &[0.5, LOG2_E]));
        let rest = b.sub(
            b.sub(x, b.mul(n, number(LOG_2_HIGH))),
            b.mul(n, number(LOG_2_LOW)),
        );
        let terms = (1..=14).scan(1.0, |term, i| {
            Some(std::mem::replace(term, *term / f64::from(i)))
        });
        let power = |n| {
            let exponent = b.add(b.cast(arith::FPTOSI, n, long), b.int(long, 1023));
            b.cast(
                arith::BITCAST,
                b.binary(arith::SHLI, exponent, b.int(long, 52)),
                x.ty(),
            )
        };
        let half = b.unary(math::FLOOR, b.mul(n, number(0.5)));
        let fraction = self.polynomial(rest, &terms.collect::<Vec<_>>());
        b.mul(b.mul(fraction, power(half)), power(b.sub(n, half)))
    }

    /// `log(2ⁿ·m) = n·log 2 + 2·atanh((m - 1) / (m + 1))`, with `m` between √½ and √2.
    fn double_log(self, x: Value<'c>) -> Value<'c> {
        let (b, long) = (self.0, self.0.int_type(64));
        let number = |it| b.float(x.ty(), it);
        let bits = b.cast(arith::BITCAST, x, long);
        let above = b.sub(bits, b.int(long, FRAC_1_SQRT_2.to_bits() as i64));
        let exponent = b.binary(arith::SHRSI, above, b.int(long, 52));
        let scale = b.binary(arith::SHLI, exponent, b.int(long, 52));
        let m = b.cast(arith::BITCAST, b.sub(bits, scale), x.ty());
        let s = b.binary(arith::DIVF, b.sub(m, number(1.0)), b.add(m, number(1.0)));
        let series: Vec<_> = (0..11).map(|i| 2.0 / f64::from(2 * i + 1)).collect();
        let whole = b.mul(b.cast(arith::SITOFP, exponent, x.ty()), number(LN_2));
        let log = b.add(whole, b.mul(s, self.polynomial(b.mul(s, s), &series)));
        let log = self.below(x, f64::INFINITY, log, x);
        let log = self.below(x, f64::MIN_POSITIVE, number(f64::NEG_INFINITY), log);
        self.below(x, 0.0, number(f64::NAN), log)
    }

    fn round_even(self, x: Value<'c>) -> Value<'c> {
        round_half_even(self.0, x)
    }

    fn trunc(self, x: Value<'c>) -> Value<'c> {
        self.below(
            x,
            0.0,
            self.0.unary(math::CEIL, x),
            self.0.unary(math::FLOOR, x),
        )
    }

    fn over(self, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        self.0.binary(arith::DIVF, x, y)
    }
}
