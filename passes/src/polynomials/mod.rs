//! Math functions as arithmetic without branches, so that a kernel runs them on whole vectors.

mod exponentials;
mod powers;
mod sine;
mod softmax;

use exponentials::{erf, exp, log};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value, arith, attr, math};

pub static EXPAND_MATH: Pass = Pass {
    name: "matrix-expand-math",
    summary: "Spell exp, log, erf, sin, cos and powers of f32 or narrower as arithmetic, inside linalg ops",
    options: &[],
    body: PassBody::Rewrite(expand),
};

fn expand<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        if is_square(op) {
            b.move_before(op);
            b.replace(op, &[b.mul(op.operand(0), op.operand(0))]);
        } else if op.dialect() == "math" && op.parent().is_some_and(|it| it.dialect() == "linalg") {
            b.move_before(op);
            if let Some(result) = spell(Math(b), op) {
                b.replace(op, &[b.resize(result, op.result().ty(), true)]);
            }
        }
    }
    Ok(())
}

fn spell<'c>(f: Math<'c>, op: Op<'c>) -> Option<Value<'c>> {
    let (b, ty) = (f.0, op.operand(0).ty());
    if !ty.is_float() || ty.bits() > Some(32) {
        return None;
    }
    let wide = |i| b.resize(op.operand(i), b.f32_type(), true);
    let exponent = op.operands().get(1).and_then(|it| it.constant());
    Some(match op.name() {
        math::COS => f.cos(wide(0)),
        math::ERF => erf(f, wide(0)),
        math::EXP if softmax::is_below_maximum(b, op.operand(0)) => f.exp_of_negative(wide(0)),
        math::EXP => exp(f, wide(0)),
        math::FPOWI if exponent.is_some() => f.integer_power(op.operand(0), op.operand(1)),
        math::LOG => log(f, wide(0)),
        // As in the GELU that is built on tanh.
        math::POWF if exponent.and_then(|it| it.float()) == Some(3.0) => {
            f.integer_power(op.operand(0), b.int(b.int_type(32), 3))
        }
        math::POWF => powers::power(f, wide(0), wide(1)),
        math::SIN => f.sin(wide(0)),
        _ => return None,
    })
}

/// As front ends spell the one in a variance.
fn is_square(op: Op) -> bool {
    let is_two =
        |it: matrix_dialects::Attribute| it.integer() == Some(2) || it.float() == Some(2.0);
    matches!(op.name(), math::FPOWI | math::POWF) && op.operand(1).constant().is_some_and(is_two)
}

/// Builds the functions. Vulkan's kernels add those that only they need.
#[derive(Clone, Copy)]
pub struct Math<'c>(pub Builder<'c>);

impl<'c> Math<'c> {
    fn number(self, number: f64) -> Value<'c> {
        self.0.float(self.0.f32_type(), number)
    }

    /// `x·y + z`, fused where the machine has an instruction for that.
    fn multiply_add(self, x: Value<'c>, y: Value<'c>, z: Value<'c>) -> Value<'c> {
        let contract = self.0.dialect_attr("#arith.fastmath<contract>");
        let fusable = |op, x, y| {
            self.0
                .op(op)
                .operands(&[x, y])
                .attribute(attr::FASTMATH, contract)
                .value(z.ty())
        };
        fusable(arith::ADDF, fusable(arith::MULF, x, y), z)
    }

    /// `exp` of a number that is not above 0, or NaN.
    pub fn exp_of_negative(self, x: Value<'c>) -> Value<'c> {
        exponentials::exp_of_negative(self, x)
    }

    /// The coefficients start with the constant.
    pub fn polynomial(self, x: Value<'c>, coefficients: &[f64]) -> Value<'c> {
        let terms = coefficients
            .iter()
            .rev()
            .map(|&it| self.0.float(x.ty(), it));
        terms
            .reduce(|higher, term| self.multiply_add(higher, x, term))
            .expect("it has terms")
    }

    pub fn below(
        self,
        x: Value<'c>,
        bound: f64,
        then: Value<'c>,
        otherwise: Value<'c>,
    ) -> Value<'c> {
        let b = self.0;
        b.select(b.is_less(x, b.float(x.ty(), bound)), then, otherwise)
    }

    fn bits(self, x: Value<'c>) -> Value<'c> {
        self.0.cast(arith::BITCAST, x, self.0.int_type(32))
    }

    fn with_bits(self, bits: Value<'c>) -> Value<'c> {
        self.0.cast(arith::BITCAST, bits, self.0.f32_type())
    }
}
