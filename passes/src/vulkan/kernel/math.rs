//! The math ops that Vulkan lacks, or has only with too great an error near zero.

use matrix_dialects::{Builder, Failed, Op, Value};
use std::f64::consts::FRAC_2_SQRT_PI;

/// Vulkan has these for `f64` too. Its other functions take 32 bits at most.
const EXACT_OPS: &[&str] = &[
    "absf",
    "ceil",
    "clampf",
    "copysign",
    "floor",
    "fma",
    "fpowi",
    "isfinite",
    "isinf",
    "isnan",
    "round",
    "roundeven",
    "rsqrt",
    "sqrt",
    "trunc",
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

/// `arith.cmpf`'s "ordered and less than".
const LESS_THAN: i64 = 4;

pub fn expand_all<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    for op in function.walk() {
        let Some(name) = op.name().strip_prefix("math.") else {
            continue;
        };
        let (x, ty) = (op.operand(0), op.operand(0).ty());
        if ty.is_f64() && !EXACT_OPS.contains(&name) {
            return Err(op.error(format!("Vulkan has no math.{name} for f64")));
        }
        let expansion = match name {
            "erf" => Math::erf,
            "expm1" => Math::expm1,
            "log1p" => Math::log1p,
            "tanh" => Math::tanh,
            "trunc" => Math::trunc,
            _ => continue,
        };
        b.move_before(op);
        let wide = if ty.is_f64() { ty } else { b.f32_type() };
        let result = expansion(Math(b), b.resize(x, wide, true));
        b.replace(op, &[b.resize(result, ty, true)]);
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Math<'c>(Builder<'c>);

impl<'c> Math<'c> {
    fn erf(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.apply("math.absf", x));
        let scaled = self.polynomial(size, &[1.0, ERFC_SCALE]);
        let t = b.binary("arith.divf", b.float(x.ty(), 1.0), scaled);
        let bell = self.apply("math.exp", self.apply("arith.negf", b.mul(x, x)));
        let tail = b.mul(self.polynomial(t, &ERFC_POLYNOMIAL), bell);
        let far = b.binary("math.copysign", b.sub(b.float(x.ty(), 1.0), tail), x);
        let series = [1.0, -3.0, 10.0, -42.0, 216.0, -1320.0].map(|it| FRAC_2_SQRT_PI / it);
        self.below(
            size,
            0.5,
            b.mul(x, self.polynomial(b.mul(x, x), &series)),
            far,
        )
    }

    fn expm1(self, x: Value<'c>) -> Value<'c> {
        let b = self.0;
        let series = [1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40320.0].map(f64::recip);
        let near = b.mul(x, self.polynomial(x, &series));
        let far = b.sub(self.apply("math.exp", x), b.float(x.ty(), 1.0));
        self.below(self.apply("math.absf", x), 0.5, near, far)
    }

    /// Near zero, `log(1 + x) = 2·atanh(x / (2 + x))`.
    fn log1p(self, x: Value<'c>) -> Value<'c> {
        let b = self.0;
        let s = b.binary("arith.divf", x, b.add(x, b.float(x.ty(), 2.0)));
        let series = [1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0].map(|it| 2.0 / it);
        let near = b.mul(s, self.polynomial(b.mul(s, s), &series));
        let far = self.apply("math.log", b.add(x, b.float(x.ty(), 1.0)));
        self.below(self.apply("math.absf", x), 0.5, near, far)
    }

    /// Vulkan's own is a quotient of exponentials, which may overflow to NaN.
    fn tanh(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.apply("math.absf", x));
        let fall = self.expm1(b.mul(size, b.float(x.ty(), -2.0)));
        let ratio = b.binary("arith.divf", fall, b.add(fall, b.float(x.ty(), 2.0)));
        b.binary("math.copysign", ratio, x)
    }

    fn trunc(self, x: Value<'c>) -> Value<'c> {
        self.below(
            x,
            0.0,
            self.apply("math.ceil", x),
            self.apply("math.floor", x),
        )
    }

    fn apply(self, op: &str, x: Value<'c>) -> Value<'c> {
        self.0.op(op).operands(&[x]).value(x.ty())
    }

    /// The coefficients start with the constant.
    fn polynomial(self, x: Value<'c>, coefficients: &[f64]) -> Value<'c> {
        let b = self.0;
        let constants = coefficients.iter().rev().map(|&it| b.float(x.ty(), it));
        let horner = constants.reduce(|sum, constant| b.add(b.mul(sum, x), constant));
        horner.expect("a polynomial has a constant")
    }

    fn below(self, x: Value<'c>, bound: f64, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        let b = self.0;
        let test = b.op("arith.cmpf").operands(&[x, b.float(x.ty(), bound)]);
        let holds = test.attribute("predicate", b.i64_attr(LESS_THAN));
        b.select(holds.value(b.int_type(1)), then, otherwise)
    }
}
