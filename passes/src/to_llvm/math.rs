//! The math ops that upstream lowers to LLVM wrongly.

use crate::bf16;
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Value, arith, arith::CmpFPredicate, llvm, math,
};

pub static REPAIR_MATH: Pass = Pass {
    name: "matrix-repair-math",
    summary: "Spell math.expm1, math.fpowi, extended products and conversions to bf16 so that upstream lowers them correctly",
    options: &[],
    body: PassBody::Rewrite(repair),
};

pub static KEEP_EXTREMA: Pass = Pass {
    name: "matrix-keep-extrema",
    summary: "Hand maxima and minima of floats to LLVM whole, for a CPU that has them as instructions",
    options: &[],
    body: PassBody::Rewrite(keep_extrema),
};

/// `arith-expand` would make two comparisons and two selections of each.
fn keep_extrema<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        if let Some([x, floor]) = raised_to_constant(op) {
            b.move_before(op);
            b.replace(op, &[b.binary(llvm::INTR_MAXIMUM, x, floor)]);
            continue;
        }
        let intrinsic = match op.name() {
            arith::MAXIMUMF => llvm::INTR_MAXIMUM,
            arith::MINIMUMF => llvm::INTR_MINIMUM,
            arith::MAXNUMF => llvm::INTR_MAXNUM,
            arith::MINNUMF => llvm::INTR_MINNUM,
            _ => continue,
        };
        let ty = op.result().ty();
        if matches!(ty.element().bits(), Some(32 | 64)) && (!ty.is_shaped() || ty.rank() == 1) {
            b.move_before(op);
            b.replace(op, &[b.binary(intrinsic, op.operand(0), op.operand(1))]);
        }
    }
    Ok(())
}

/// The operands of `x < floor ? floor : x`, where that is their maximum: the floor is no zero and no NaN.
fn raised_to_constant(op: Op<'_>) -> Option<[Value<'_>; 2]> {
    let [test, floor, x] = op.operands()[..] else {
        return None;
    };
    let test = test.definition().filter(|_| op.is(arith::SELECT))?;
    let number = floor.constant()?.splat()?.float()?;
    let is_maximum = CmpFPredicate::of(test) == Some(CmpFPredicate::Olt)
        && test.operands() == [x, floor]
        && number.abs() > 0.0;
    (is_maximum && x.ty().rank() == 1 && x.ty().element().is_f32()).then_some([x, floor])
}

/// LLVM's Arm back end converts an integer to `bf16` through the nearest `f32`.
pub fn rounds_twice(op: Op) -> bool {
    op.is_any(&[arith::SITOFP, arith::UITOFP])
        && op.result().ty().element().is_bf16()
        && op.operand(0).ty().element().bits() > Some(bf16::F32_DIGITS)
}

fn repair<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        let spell = match op.name() {
            arith::MULSI_EXTENDED | arith::MULUI_EXTENDED if op.operand(0).ty().is_vector() => {
                widen_product(b, op);
                continue;
            }
            arith::SITOFP | arith::UITOFP if rounds_twice(op) => {
                b.move_before(op);
                let rounded = bf16::round_integer(b, op.operand(0), op.is(arith::SITOFP));
                let bits = bf16::to_bits(b, rounded);
                b.replace(op, &[b.cast(arith::BITCAST, bits, op.result().ty())]);
                continue;
            }
            math::EXPM1 => expm1,
            math::FPOWI => integer_power,
            _ => continue,
        };
        b.move_before(op);
        let element = op.result().ty().element();
        let is_narrow = element.bits() < Some(32);
        let wide = if is_narrow { b.f32_type() } else { element };
        let result = spell(b, op, b.resize(op.operand(0), wide, true));
        b.replace(op, &[b.resize(result, element, true)]);
    }
    Ok(())
}

/// Upstream does the same, but forgets that a vector may be scalable.
fn widen_product<'c>(b: Builder<'c>, op: Op<'c>) {
    let element = op.operand(0).ty().element();
    let Some(bits) = element.bits() else { return };
    b.move_before(op);
    let wide = |i| {
        b.resize(
            op.operand(i),
            b.int_type(2 * bits),
            op.is(arith::MULSI_EXTENDED),
        )
    };
    let product = b.mul(wide(0), wide(1));
    let high = b.with_int(arith::SHRUI, product, bits.into());
    b.replace(op, &[product, high].map(|it| b.resize(it, element, false)));
}

/// `tanh(x/2)·(exp(x) + 1)`. Upstream's `exp(x) - 1` loses every digit of a small result.
fn expm1<'c>(b: Builder<'c>, _: Op<'c>, x: Value<'c>) -> Value<'c> {
    let number = |it| b.float(x.ty(), it);
    let ratio = b.unary(math::TANH, b.mul(x, number(0.5)));
    b.mul(ratio, b.add(b.unary(math::EXP, x), number(1.0)))
}

/// LLVM's intrinsic takes one `i32` for all lanes. A wider exponent gets a loop instead.
fn integer_power<'c>(b: Builder<'c>, op: Op<'c>, x: Value<'c>) -> Value<'c> {
    let exponent = op.operand(1);
    let least = if x.ty().is_vector() { 64 } else { 32 };
    let bits = exponent.ty().element().bits().unwrap_or(64).max(least);
    b.binary(math::FPOWI, x, b.resize(exponent, b.int_type(bits), true))
}
