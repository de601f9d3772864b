//! Lets kernels for AVX-512, VNNI and AMX run on a CPU that lacks them, since QEMU has none of the three.

use super::{BF16_DOT, BYTE_DOT, BYTE_PAIRS, WORD_PAIRS, amx::SYSTEM_CALL};
use crate::cpu::{lanes::add_in_groups, pointer::reinterpret};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value, arith, attr, func};

pub static MODEL_X86: Pass = Pass {
    name: "matrix-model-x86",
    summary: "Replace the kernels' x86 intrinsics with plain arithmetic, and AMX's with calls to a model",
    options: &[],
    body: PassBody::Rewrite(model),
};

fn model<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in module
        .walk()
        .into_iter()
        .filter(|it| it.dialect() == "llvm")
    {
        b.move_before(op);
        let name = op.instruction_name();
        let is_tiled = |it: &&str| {
            ["tile", "tdp", "ldtile"]
                .iter()
                .any(|start| it.starts_with(start))
        };
        if name.starts_with(BYTE_DOT) {
            let [x, y] = [1, 2].map(|i| b.resize(op.operand(i), b.int_type(32), i == 2));
            b.replace(op, &[add_in_groups(b, op.operand(0), b.mul(x, y))]);
        } else if name == BYTE_PAIRS || name == WORD_PAIRS {
            let (ty, word) = (op.result().ty(), b.int_type(32));
            let [x, y] =
                [0, 1].map(|i| b.resize(op.operand(i), word, i == 1 || name == WORD_PAIRS));
            let mut sums = add_in_groups(b, b.zero(ty.with_element(word)), b.mul(x, y));
            if name == BYTE_PAIRS {
                sums = b.with_int(arith::MAXSI, b.with_int(arith::MINSI, sums, 32767), -32768);
            }
            b.replace(op, &[b.resize(sums, ty.element(), true)]);
        } else if name.starts_with(BF16_DOT) {
            let [x, y] = [1, 2].map(|i| flushed(b, op.operand(i)));
            b.replace(op, &[add_in_groups(b, op.operand(0), b.mul(x, y))]);
        } else if let Some(instruction) = name.strip_prefix("llvm.x86.").filter(is_tiled) {
            call(b, &format!("__matrix_model_{instruction}"), op.operands());
            b.erase(op);
        } else if op.attribute(attr::ASM_STRING) == Some(b.string_attr(SYSTEM_CALL)) {
            b.replace(op, &[b.zero(op.result().ty())]);
        }
    }
    Ok(())
}

/// As `f32`, with zero for a subnormal.
fn flushed<'c>(b: Builder<'c>, halves: Value<'c>) -> Value<'c> {
    let bits = b.resize(
        reinterpret(b, halves, b.int_type(16)),
        b.int_type(32),
        false,
    );
    let is_subnormal = b.is_equal(b.with_int(arith::ANDI, bits, 0x7f80), b.zero(bits.ty()));
    let bits = b.select(is_subnormal, b.with_int(arith::ANDI, bits, 0x8000), bits);
    reinterpret(b, b.with_int(arith::SHLI, bits, 16), b.f32_type())
}

fn call<'c>(b: Builder<'c>, name: &str, mut operands: Vec<Value<'c>>) {
    for number in operands.iter_mut().filter(|it| it.ty().is_integer()) {
        *number = b.resize(*number, b.int_type(64), false);
    }
    let declare = || {
        let ty = b.function_type(&Vec::from_iter(operands.iter().map(|it| it.ty())), &[]);
        func::func(b, b.string_attr(name), ty.to_attribute())
            .attribute(attr::SYM_VISIBILITY, b.string_attr("private"))
            .build()
    };
    b.call(
        b.symbol(name)
            .unwrap_or_else(|| b.at(b.end_of_module(), declare)),
        &operands,
    );
}
