//! Computes with the types that SPIR-V lacks in wider ones: `bf16` in `f32`, and an integer of odd
//! width sign-extended. Each result is rounded or wrapped as its own type would have it.

use matrix_dialects::{Builder, Failed, Op, OpName, Type, Value, arith, math};

const UNSIGNED_OPS: &[OpName] = &[
    arith::CEILDIVUI,
    arith::DIVUI,
    arith::EXTUI,
    arith::INDEX_CASTUI,
    arith::MAXUI,
    arith::MINUI,
    arith::REMUI,
    arith::SHRUI,
    arith::UITOFP,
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
        if op.dialect() == "scf" || op.is(arith::SELECT) {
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
    matches!(op.name(), math::CTLZ | math::CTTZ | math::CTPOP)
}

fn widen<'c>(b: Builder<'c>, op: Op<'c>, types: &[Type<'c>]) -> Value<'c> {
    let (name, ty) = (op.name(), op.result().ty());
    let (wide, unsigned) = (carrier(b, ty), UNSIGNED_OPS.contains(&name));
    let operand = |(value, &ty): (Value<'c>, &Type<'c>)| match ty.bits() {
        Some(bits) if unsigned && value.ty() != ty => {
            b.binary(arith::ANDI, value, b.int(value.ty(), !(-1 << bits)))
        }
        _ => value,
    };
    let operands: Vec<_> = op.operands().into_iter().zip(types).map(operand).collect();
    let result = match name {
        arith::CONSTANT => {
            let value = op.result().constant().expect("it is a constant");
            return match value.float() {
                Some(number) => b.float(wide, number),
                None => b.int(wide, value.integer().unwrap_or_default()),
            };
        }
        arith::BITCAST => return reinterpret(b, operands[0], types[0], ty),
        arith::EXTF | arith::TRUNCF | arith::EXTSI | arith::EXTUI | arith::TRUNCI => {
            b.resize(operands[0], wide, !unsigned)
        }
        _ => (b.op(name).operands(&operands).attributes(&op.attributes())).value(wide),
    };
    match ty.bits().zip(wide.bits()) {
        _ if ty.is_bf16() => round_to_bf16(b, result),
        Some((bits, room)) if bits < room => {
            let spare = b.int(wide, (room - bits).into());
            b.binary(arith::SHRSI, b.binary(arith::SHLI, result, spare), spare)
        }
        _ => result,
    }
}

fn reinterpret<'c>(b: Builder<'c>, value: Value<'c>, from: Type<'c>, to: Type<'c>) -> Value<'c> {
    let (word, half) = (b.int_type(32), b.int_type(16));
    let bitcast = |value, ty| b.cast(arith::BITCAST, value, ty);
    if from == to {
        value
    } else if from.is_bf16() {
        let upper = b.binary(arith::SHRUI, bitcast(value, word), b.int(word, 16));
        bitcast(b.resize(upper, half, false), to)
    } else {
        let lower = b.resize(bitcast(value, half), word, false);
        bitcast(b.binary(arith::SHLI, lower, b.int(word, 16)), b.f32_type())
    }
}

/// Rounds an `f32` to the nearest `bf16`, and ties to even.
fn round_to_bf16<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    let word = b.int_type(32);
    let with = |op, bits, number| b.binary(op, bits, b.int(word, number));
    let bits = b.cast(arith::BITCAST, value, word);
    let is_odd = with(arith::ANDI, with(arith::SHRUI, bits, 16), 1);
    let rounded = b.add(with(arith::ADDI, bits, 0x7fff), is_odd);
    let is_nan = math::isnan(b, value).value(b.int_type(1));
    let bits = b.select(is_nan, with(arith::ORI, bits, 0x40_0000), rounded);
    b.cast(arith::BITCAST, with(arith::ANDI, bits, !0xffff), value.ty())
}
