//! `exp`, `log` and `erf` as arithmetic without branches, so that a kernel runs them on whole vectors.
//!
//! The coefficients are minimax fits for relative error, with the constant term first.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

pub static EXPAND_MATH: Pass = Pass {
    name: "matrix-expand-math",
    summary: "Spell exp, log and erf of f32 or narrower as arithmetic, inside linalg ops",
    options: &[],
    body: PassBody::Rewrite(expand),
};

/// ln 2 in two parts, of which the first has so few bits that its multiples are exact.
const LN_2_PARTS: [f64; 2] = [0.693359375, LN_2 - 0.693359375];

const MANTISSA_BITS: i64 = 23;

fn expand<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        if is_square(op) {
            b.move_before(op);
            b.replace(op, &[b.mul(op.operand(0), op.operand(0))]);
        }
        let function = match op.name() {
            "math.erf" => erf,
            "math.exp" => exp,
            "math.log" => log,
            _ => continue,
        };
        let ty = op.result().ty();
        if ty.is_float()
            && ty.bits() <= Some(32)
            && op.parent().is_some_and(|it| it.dialect() == "linalg")
        {
            b.move_before(op);
            let result = function(Floats(b), b.resize(op.operand(0), b.f32_type(), true));
            b.replace(op, &[b.resize(result, ty, true)]);
        }
    }
    Ok(())
}

/// As front ends spell the one in a variance.
fn is_square(op: Op) -> bool {
    let is_two =
        |it: matrix_dialects::Attribute| it.integer() == Some(2) || it.float() == Some(2.0);
    matches!(op.name(), "math.fpowi" | "math.powf") && op.operand(1).constant().is_some_and(is_two)
}

#[derive(Clone, Copy)]
struct Floats<'c>(Builder<'c>);

impl<'c> Floats<'c> {
    fn number(self, number: f64) -> Value<'c> {
        self.0.float(self.0.f32_type(), number)
    }

    /// `x·y + z`, fused where the CPU has an instruction for that.
    fn multiply_add(self, x: Value<'c>, y: Value<'c>, z: Value<'c>) -> Value<'c> {
        let contract = self.0.dialect_attr("#arith.fastmath<contract>");
        let fusable = |op, x, y| {
            self.0
                .op(op)
                .operands(&[x, y])
                .attribute("fastmath", contract)
                .value(z.ty())
        };
        fusable("arith.addf", fusable("arith.mulf", x, y), z)
    }

    fn polynomial(self, x: Value<'c>, coefficients: &[f64]) -> Value<'c> {
        let terms = coefficients.iter().rev().map(|&it| self.number(it));
        terms
            .reduce(|higher, term| self.multiply_add(higher, x, term))
            .expect("it has terms")
    }

    fn bits(self, x: Value<'c>) -> Value<'c> {
        self.0.cast("arith.bitcast", x, self.0.int_type(32))
    }

    fn with_bits(self, bits: Value<'c>) -> Value<'c> {
        self.0.cast("arith.bitcast", bits, self.0.f32_type())
    }
}

/// `2ⁿ·exp(r)` with `|r| ≤ ln 2 / 2`, where the result is a normal number.
fn normal_exp<'c>(f: Floats<'c>, x: Value<'c>) -> Value<'c> {
    const NEAR_ZERO: &[f64] = &[
        1.0,
        0.9999997,
        0.49999148,
        0.16667637,
        0.041898098,
        0.008290283,
    ];
    // Adding this rounds to a whole number, and leaves that in the low bits.
    let (b, shifter) = (f.0, f.number(f64::from(3 << (MANTISSA_BITS - 1))));
    let shifted = f.multiply_add(x, f.number(LOG2_E), shifter);
    let n = b.sub(shifted, shifter);
    let r = LN_2_PARTS
        .iter()
        .fold(x, |r, part| f.multiply_add(n, f.number(-part), r));
    let exponent = b.with_int("arith.shli", f.bits(shifted), MANTISSA_BITS);
    f.with_bits(b.add(f.bits(f.polynomial(r, NEAR_ZERO)), exponent))
}

/// A result below the normal numbers is 0.
fn exp<'c>(f: Floats<'c>, x: Value<'c>) -> Value<'c> {
    let (b, normal) = (f.0, normal_exp(f, x));
    let not_small = b.select(
        b.is_less(x, f.number(88.72284)),
        normal,
        b.add(x, f.number(f64::INFINITY)),
    );
    b.select(b.is_less(x, f.number(-87.33654)), f.number(0.0), not_small)
}

/// `n·ln 2 + log(1 + r)` with `√½ ≤ 1 + r < √2`.
fn log<'c>(f: Floats<'c>, x: Value<'c>) -> Value<'c> {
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
    let is_subnormal = b.is_less(x, f.number(f32::MIN_POSITIVE.into()));
    let bits = f.bits(b.select(
        is_subnormal,
        b.mul(x, f.number(f64::from(1 << MANTISSA_BITS))),
        x,
    ));
    let n = b.with_int(
        "arith.shrsi",
        b.sub(bits, f.bits(f.number(FRAC_1_SQRT_2))),
        MANTISSA_BITS,
    );
    let r = b.sub(
        f.with_bits(b.sub(bits, b.with_int("arith.shli", n, MANTISSA_BITS))),
        f.number(1.0),
    );
    let n = b.sub(
        b.cast("arith.sitofp", n, x.ty()),
        b.select(is_subnormal, f.number(MANTISSA_BITS as f64), zero),
    );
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
fn erf<'c>(f: Floats<'c>, x: Value<'c>) -> Value<'c> {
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
    let size = b.unary("math.absf", x);
    let beyond = b.sub(b.select(b.is_less(size, end), size, end), one);
    let far = b.sub(one, normal_exp(f, f.polynomial(beyond, LOG_OF_REST)));
    let near = b.mul(x, f.polynomial(b.mul(x, x), OF_SQUARE));
    b.select(
        b.is_less(one, size),
        b.binary("math.copysign", far, x),
        near,
    )
}
