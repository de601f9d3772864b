//! The tangent and the inverse trigonometric functions, in `f32`.

use super::Math;
use matrix_dialects::{Value, math};
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

impl<'c> Math<'c> {
    pub(super) fn tan(self, x: Value<'c>) -> Value<'c> {
        self.over(self.sin(x), self.cos(x))
    }

    pub(super) fn atan(self, x: Value<'c>) -> Value<'c> {
        self.atan2(x, self.0.float(x.ty(), 1.0))
    }

    pub(super) fn asin(self, x: Value<'c>) -> Value<'c> {
        self.atan2(x, self.other_leg(x))
    }

    pub(super) fn acos(self, x: Value<'c>) -> Value<'c> {
        self.atan2(self.other_leg(x), x)
    }

    /// `√(1 - x²)`, without cancelling near 1.
    fn other_leg(self, x: Value<'c>) -> Value<'c> {
        let (b, one) = (self.0, self.0.float(x.ty(), 1.0));
        let square = b.mul(b.sub(one, x), b.add(one, x));
        self.below(
            square,
            0.0,
            b.float(x.ty(), f64::NAN),
            b.unary(math::SQRT, square),
        )
    }

    pub(super) fn atan2(self, y: Value<'c>, x: Value<'c>) -> Value<'c> {
        let b = self.0;
        let number = |it| b.float(x.ty(), it);
        let [rise, run] = [y, x].map(|it| b.unary(math::ABSF, it));
        let is_steep = b.is_less(run, rise);
        let (less, more) = (b.select(is_steep, run, rise), b.select(is_steep, rise, run));
        // Vulkan may divide by way of a reciprocal, and that of the largest numbers is subnormal.
        let scale = self.below(more, 1e37, number(1.0), number(0.25));
        let slope = self.over(b.mul(less, scale), b.mul(more, scale));
        let of_equals = b.select(b.is_equal(run, number(0.0)), run, number(1.0));
        let angle = self.atan_up_to_one(b.select(b.is_equal(rise, run), of_equals, slope));
        let angle = b.select(is_steep, b.sub(number(FRAC_PI_2), angle), angle);
        let side = b.binary(math::COPYSIGN, number(1.0), x);
        b.binary(
            math::COPYSIGN,
            self.below(side, 0.0, b.sub(number(PI), angle), angle),
            y,
        )
    }

    /// Past π/8 the series starts from π/4.
    fn atan_up_to_one(self, x: Value<'c>) -> Value<'c> {
        let (b, one) = (self.0, self.0.float(x.ty(), 1.0));
        let either = |near, far| self.below(x, SQRT_2 - 1.0, near, far);
        let t = either(x, self.over(b.sub(x, one), b.add(x, one)));
        let series = Vec::from_iter((0..9).map(|i| (-1f64).powi(i) / f64::from(2 * i + 1)));
        let angle = b.mul(t, self.polynomial(b.mul(t, t), &series));
        either(angle, b.add(angle, b.float(x.ty(), FRAC_PI_4)))
    }
}
