//! Hyperbolic functions in `f32`. Vulkan's own cancel near zero, and overflow too soon.

use super::Math;
use matrix_dialects::{Value, math};
use std::f64::consts::LN_2;

/// From here on, adding 1 to the square changes nothing.
const LARGE: f64 = 8192.0;

impl<'c> Math<'c> {
    pub(super) fn sinh(self, x: Value<'c>) -> Value<'c> {
        let (b, [rise, fall]) = (self.0, self.half_exponentials(x));
        let series = [1.0, 6.0, 120.0, 5040.0, 362_880.0].map(f64::recip);
        let near = b.mul(x, self.polynomial(b.mul(x, x), &series));
        let far = b.binary(math::COPYSIGN, b.sub(rise, fall), x);
        self.below(b.unary(math::ABSF, x), 1.0, near, far)
    }

    pub(super) fn cosh(self, x: Value<'c>) -> Value<'c> {
        let [rise, fall] = self.half_exponentials(x);
        self.0.add(rise, fall)
    }

    /// Half of `exp(|x|)` and of `exp(-|x|)`. The first may be finite though its double isn't.
    fn half_exponentials(self, x: Value<'c>) -> [Value<'c>; 2] {
        let (b, half) = (self.0, self.0.float(x.ty(), 0.5));
        let root = b.unary(math::EXP, b.mul(b.unary(math::ABSF, x), half));
        [
            b.mul(b.mul(half, root), root),
            self.over(half, b.mul(root, root)),
        ]
    }

    pub(super) fn asinh(self, x: Value<'c>) -> Value<'c> {
        let (b, one) = (self.0, self.0.float(x.ty(), 1.0));
        let (size, square) = (b.unary(math::ABSF, x), b.mul(x, x));
        let excess = self.over(square, b.add(one, b.unary(math::SQRT, b.add(one, square))));
        let near = self.log1p(b.add(size, excess));
        b.binary(
            math::COPYSIGN,
            self.below(size, LARGE, near, self.log_of_double(size)),
            x,
        )
    }

    pub(super) fn acosh(self, x: Value<'c>) -> Value<'c> {
        let (b, one) = (self.0, self.0.float(x.ty(), 1.0));
        let root = b.unary(math::SQRT, b.mul(b.sub(x, one), b.add(x, one)));
        let near = self.log1p(b.add(b.sub(x, one), root));
        let result = self.below(x, LARGE, near, self.log_of_double(x));
        self.below(x, 1.0, b.float(x.ty(), f64::NAN), result)
    }

    pub(super) fn atanh(self, x: Value<'c>) -> Value<'c> {
        let (b, size) = (self.0, self.0.unary(math::ABSF, x));
        let gap = b.sub(b.float(x.ty(), 1.0), size);
        let result = b.mul(
            self.log1p(self.over(b.add(size, size), gap)),
            b.float(x.ty(), 0.5),
        );
        self.below(
            gap,
            0.0,
            b.float(x.ty(), f64::NAN),
            b.binary(math::COPYSIGN, result, x),
        )
    }

    fn log_of_double(self, x: Value<'c>) -> Value<'c> {
        self.0
            .add(self.0.unary(math::LOG, x), self.0.float(x.ty(), LN_2))
    }
}
