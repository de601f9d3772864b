//! Computes with the types that SPIR-V lacks in wider ones: `bf16` in `f32`, and an integer of odd
//! width sign-extended. Each result is rounded or wrapped as its own type would have it.

use matrix_dialects::{Builder, Failed, Op, Type, Value};

const UNSIGNED_OPS: &[&str] = &[
    "arith.ceildivui",
    "arith.divui",
    "arith.extui",
    "arith.index_castui",
    "arith.maxui",
    "arith.minui",
    "arith.remui",
    "arith.shrui",
    "arith.uitofp",
];

fn carrier<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    match ty.bits() {
        _ if ty.is_bf16() => b.f32_type(),
        Some(bits) if ty.is_integer() && ![1, 8, 16, 32, 64].contains(&bits) => {
            b.int_type(bits.next_multiple_of(32))
        }
        _ => ty,
    }
}

pub fn widen_all<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    let is_narrow = |value: &Value<'c>| carrier(b, value.ty()) != value.ty();
    let mut ops = function.walk();
    ops.retain(|op| op.operands().iter().chain(&op.results()).any(is_narrow));
    let operand_types = |op: &Op<'c>| op.operands().iter().map(|it| it.ty()).collect();
    let types: Vec<Vec<_>> = ops.iter().map(operand_types).collect();
    for (op, types) in ops.into_iter().zip(types) {
        b.move_before(op);
        if op.dialect() == "scf" || op.is("arith.select") {
            (op.results().iter()).for_each(|it| it.set_type(carrier(b, it.ty())));
        } else if op.results().len() == 1 && !counts_bits(op) {
            b.replace(op, &[widen(b, op, &types)]);
        } else {
            return Err(op.error(format!("Vulkan has no {} for {}", op.name(), types[0])));
        }
    }
    Ok(())
}

fn counts_bits(op: Op) -> bool {
    matches!(op.name(), "math.ctlz" | "math.cttz" | "math.ctpop")
}

fn widen<'c>(b: Builder<'c>, op: Op<'c>, types: &[Type<'c>]) -> Value<'c> {
    let (name, ty) = (op.name(), op.result().ty());
    let (wide, unsigned) = (carrier(b, ty), UNSIGNED_OPS.contains(&name));
    let operand = |(value, &ty): (Value<'c>, &Type<'c>)| match ty.bits() {
        Some(bits) if unsigned && value.ty() != ty => {
            b.binary("arith.andi", value, b.int(value.ty(), !(-1 << bits)))
        }
        _ => value,
    };
    let operands: Vec<_> = op.operands().into_iter().zip(types).map(operand).collect();
    let result = match name {
        "arith.constant" => {
            let value = op.result().constant().expect("it is a constant");
            return match value.float() {
                Some(number) => b.float(wide, number),
                None => b.int(wide, value.integer().unwrap_or_default()),
            };
        }
        "arith.bitcast" => return reinterpret(b, operands[0], types[0], ty),
        "arith.extf" | "arith.truncf" | "arith.extsi" | "arith.extui" | "arith.trunci" => {
            b.resize(operands[0], wide, !unsigned)
        }
        _ => (b.op(name).operands(&operands).attributes(&op.attributes())).value(wide),
    };
    match ty.bits().zip(wide.bits()) {
        _ if ty.is_bf16() => round_to_bf16(b, result),
        Some((bits, room)) if bits < room => {
            let spare = b.int(wide, (room - bits).into());
            b.binary("arith.shrsi", b.binary("arith.shli", result, spare), spare)
        }
        _ => result,
    }
}

fn reinterpret<'c>(b: Builder<'c>, value: Value<'c>, from: Type<'c>, to: Type<'c>) -> Value<'c> {
    let (word, half) = (b.int_type(32), b.int_type(16));
    let bitcast = |value, ty| b.cast("arith.bitcast", value, ty);
    if from == to {
        value
    } else if from.is_bf16() {
        let upper = b.binary("arith.shrui", bitcast(value, word), b.int(word, 16));
        bitcast(b.resize(upper, half, false), to)
    } else {
        let lower = b.resize(bitcast(value, half), word, false);
        bitcast(b.binary("arith.shli", lower, b.int(word, 16)), b.f32_type())
    }
}

/// Rounds an `f32` to the nearest `bf16`, and ties to even.
fn round_to_bf16<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    let word = b.int_type(32);
    let with = |op, bits, number| b.binary(op, bits, b.int(word, number));
    let bits = b.cast("arith.bitcast", value, word);
    let is_odd = with("arith.andi", with("arith.shrui", bits, 16), 1);
    let rounded = b.add(with("arith.addi", bits, 0x7fff), is_odd);
    let is_nan = b.op("math.isnan").operands(&[value]).value(b.int_type(1));
    let bits = b.select(is_nan, with("arith.ori", bits, 0x40_0000), rounded);
    b.cast(
        "arith.bitcast",
        with("arith.andi", bits, !0xffff),
        value.ty(),
    )
}
