//! Computes with the types that SPIR-V lacks in wider ones: `bf16` in `f32`, and an integer of odd
//! width sign-extended. Each result is rounded or wrapped as its own type would have it.

use crate::bf16;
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
        arith::TRUNCF if ty.is_bf16() => operands[0],
        arith::SITOFP | arith::UITOFP if ty.is_bf16() => {
            return bf16::round_integer(b, operands[0], !unsigned);
        }
        arith::EXTF | arith::TRUNCF | arith::EXTSI | arith::EXTUI | arith::TRUNCI => {
            b.resize(operands[0], wide, !unsigned)
        }
        _ => (b.op(name).operands(&operands).attributes(&op.attributes())).value(wide),
    };
    match ty.bits().zip(wide.bits()) {
        _ if ty.is_bf16() => bf16::round(b, result),
        Some((bits, room)) if bits < room => {
            let spare = b.int(wide, (room - bits).into());
            b.binary(arith::SHRSI, b.binary(arith::SHLI, result, spare), spare)
        }
        _ => result,
    }
}

fn reinterpret<'c>(b: Builder<'c>, value: Value<'c>, from: Type<'c>, to: Type<'c>) -> Value<'c> {
    if from == to {
        value
    } else if from.is_bf16() {
        b.cast(arith::BITCAST, bf16::to_bits(b, value), to)
    } else {
        bf16::from_bits(b, b.cast(arith::BITCAST, value, b.int_type(16)))
    }
}
