//! From calls of LLVM's intrinsics to `ppc_mma` ops.

use super::{Endian, erase_unused_casts, from_intrinsic, intrinsic_type, slot_type, to_intrinsic};
use crate::option;
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Type, Value, attr, llvm,
    op_info::Mask,
    ppc_mma::{OPS, OpInfo},
};

pub static IMPORT: Pass = Pass {
    name: "convert-llvm-to-ppc-mma",
    summary: "Turn calls of LLVM's MMA intrinsics into ppc_mma ops",
    options: &[&option::BIG_ENDIAN],
    body: PassBody::Rewrite(import),
};

/// The intrinsics that were first proposed under another name than LLVM 22's.
pub static RENAMED_INTRINSICS: &[(&str, &str)] = &[
    ("llvm.ppc.mma.assemble.pair", "llvm.ppc.vsx.assemble.pair"),
    (
        "llvm.ppc.mma.disassemble.pair",
        "llvm.ppc.vsx.disassemble.pair",
    ),
    ("llvm.ppc.mma.xvcvspbf16", "llvm.ppc.vsx.xvcvspbf16"),
    ("llvm.ppc.mma.xvcvbf16sp", "llvm.ppc.vsx.xvcvbf16spn"),
];

fn import<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let endian = Endian::of(root, options);
    let mut changed = false;
    for op in root.walk().into_iter().filter(|op| op.dialect() == "llvm") {
        if let Some(info) = with_intrinsic(&op.instruction_name()) {
            b.move_before(op);
            raise(b, op, info, endian)?;
            changed = true;
        } else if op.is_function()
            && op
                .symbol_name()
                .is_some_and(|name| with_intrinsic(&name).is_some())
        {
            b.erase(op);
        }
    }
    if changed {
        erase_unused_casts(b, root);
    }
    Ok(())
}

fn with_intrinsic(name: &str) -> Option<&'static OpInfo> {
    let name = Some(name).filter(|name| name.starts_with("llvm.ppc."))?;
    let renamed = RENAMED_INTRINSICS.iter().find(|(old, _)| *old == name);
    let name = renamed.map_or(name, |(_, new)| new);
    OPS.iter().find(|info| info.intrinsic == name)
}

fn raise<'c>(b: Builder<'c>, call: Op<'c>, info: &OpInfo, endian: Endian) -> Result<(), Failed> {
    check_signature(b, call, info)?;
    let mut operands = call.operands();
    let masks = operands.split_off(info.operands.len());
    endian.swap_operands(info.name, &mut operands);
    let operands = info.operands.iter().zip(operands);
    let operands: Vec<_> = operands
        .map(|(&slot, value)| from_intrinsic(b, slot, value, slot_type(b, slot)))
        .collect();
    let types: Vec<_> = info
        .results
        .iter()
        .map(|&slot| slot_type(b, slot))
        .collect();
    let mut op = b.op(info.name).operands(&operands).results(&types);
    for (mask, &value) in info.masks.iter().zip(&masks) {
        let bits = endian.swap_mask(mask, constant_mask(call, mask, value)?);
        op = op.attribute(mask.name, b.i32_attr(bits as i32));
    }
    let results = info.results.iter().zip(op.build().results());
    let results: Vec<_> = results
        .map(|(&slot, value)| to_intrinsic(b, slot, value))
        .collect();
    match results.len() {
        0 | 1 => b.replace(call, &results),
        _ => replace_struct(b, call, &results),
    }
    for constant in masks.iter().filter_map(|mask| mask.definition()) {
        if constant.block().is_some() && constant.is_dead() {
            b.erase(constant);
        }
    }
    Ok(())
}

fn check_signature<'c>(b: Builder<'c>, call: Op<'c>, info: &OpInfo) -> Result<(), Failed> {
    let mut operands: Vec<Type> = info
        .operands
        .iter()
        .map(|&slot| intrinsic_type(b, slot))
        .collect();
    operands.extend(info.masks.iter().map(|_| b.int_type(32)));
    let mut results: Vec<Type> = info
        .results
        .iter()
        .map(|&slot| intrinsic_type(b, slot))
        .collect();
    if results.len() > 1 {
        results = vec![b.struct_type(&results)];
    }
    let types = |values: Vec<Value<'c>>| values.into_iter().map(Value::ty).collect::<Vec<_>>();
    if types(call.operands()) == operands && types(call.results()) == results {
        return Ok(());
    }
    Err(call.error(format!(
        "'{}' has the type {}",
        info.intrinsic,
        b.function_type(&operands, &results)
    )))
}

fn constant_mask(call: Op, mask: &Mask, value: Value) -> Result<u32, Failed> {
    let constant = value.constant().or_else(|| {
        value
            .defined_by(llvm::MLIR_CONSTANT)?
            .attribute(attr::VALUE)
    });
    let bits = constant.and_then(|it| u32::try_from(it.integer()?).ok());
    let highest = (1 << mask.width) - 1;
    (bits.filter(|&bits| bits <= highest)).ok_or_else(|| {
        call.error(format!(
            "the {} must be a constant from 0 to {highest}",
            mask.name.replace('_', " ")
        ))
    })
}

fn replace_struct<'c>(b: Builder<'c>, call: Op<'c>, fields: &[Value<'c>]) {
    for user in call
        .result()
        .uses()
        .into_iter()
        .map(|it| it.op)
        .filter(|op| op.is(llvm::EXTRACTVALUE))
    {
        let position = user
            .attribute(attr::POSITION)
            .and_then(|it| it.integers())
            .unwrap_or_default();
        if let [field] = position[..] {
            b.replace(user, &[fields[field as usize]]);
        }
    }
    if !call.result().is_used() {
        return b.erase(call);
    }
    let ty = call.result().ty();
    let whole = (0..).zip(fields).fold(
        llvm::mlir_poison(b).value(ty),
        |whole, (position, &field)| {
            let insert = b.op(llvm::INSERTVALUE).operands(&[whole, field]);
            insert
                .attribute(attr::POSITION, b.i64_array_attr(&[position]))
                .value(ty)
        },
    );
    b.replace(call, &[whole]);
}
