//! From `ppc_mma` ops to calls of LLVM's intrinsics.

use super::{
    Endian, carry::hold_in_vectors, erase_unused_casts, from_intrinsic, intrinsic_type,
    to_intrinsic,
};
use crate::option;
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Value, llvm, ppc_mma,
    ppc_mma::{OpInfo, Slot},
};

pub static EXPORT: Pass = Pass {
    name: "convert-ppc-mma-to-llvm",
    summary: "Turn ppc_mma ops into calls of LLVM's intrinsics",
    options: &[&option::BIG_ENDIAN],
    body: PassBody::Rewrite(export),
};

fn export<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let endian = Endian::of(root, options);
    let ops = hold_in_vectors(b, root)?;
    for &op in &ops {
        let info = OpInfo::named(op.name()).expect("the op is of the dialect");
        b.move_before(op);
        b.replace(op, &lower(b, op, info, endian));
    }
    if !ops.is_empty() {
        erase_unused_casts(b, root);
    }
    Ok(())
}

fn lower<'c>(b: Builder<'c>, op: Op<'c>, info: &OpInfo, endian: Endian) -> Vec<Value<'c>> {
    let operands = info.operands.iter().zip(op.operands());
    let mut operands: Vec<_> = operands
        .map(|(&slot, value)| to_intrinsic(b, slot, value))
        .collect();
    endian.swap_operands(info.name, &mut operands);
    let mask = |name| {
        op.attribute(name)
            .and_then(|it| it.integer())
            .unwrap_or_default() as u32
    };
    let mut masks: Vec<u32> = info
        .masks
        .iter()
        .map(|it| endian.swap_mask(it, mask(it.name)))
        .collect();
    if info.name == ppc_mma::PMXVI8GER4SPP && masks[2] > 3 {
        operands[0] = saturating_sum_of_products(b, &operands, mask("product_mask"));
        masks[2] = 0;
    }
    let word = b.int_type(32);
    let constant = |&bits: &u32| llvm::mlir_constant(b, b.int_attr(word, bits.into())).value(word);
    operands.extend(masks.iter().map(constant));

    let types: Vec<_> = info
        .results
        .iter()
        .map(|&slot| intrinsic_type(b, slot))
        .collect();
    let results = b
        .intrinsic(info.intrinsic, &operands, &types)
        .into_iter()
        .zip(op.results());
    (info.results.iter().zip(results))
        .map(|(&slot, (value, wanted))| from_intrinsic(b, slot, value, wanted.ty()))
        .collect()
}

/// LLVM 22 takes the four-bit product mask of `pmxvi8ger4spp` for a two-bit one, and aborts on the
/// rest. This adds the chosen products, and leaves only rows and columns for that instruction to mask.
fn saturating_sum_of_products<'c>(
    b: Builder<'c>,
    operands: &[Value<'c>],
    product_mask: u32,
) -> Value<'c> {
    let (acc, left, right) = (operands[0], operands[1], operands[2]);
    let zeros = llvm::mlir_zero(b).value(left.ty());
    let lanes: Vec<i32> = (0..16)
        .map(|lane| {
            if product_mask >> (lane % 4) & 1 == 1 {
                lane
            } else {
                16 + lane
            }
        })
        .collect();
    let chosen = llvm::shufflevector(b, left, zeros, b.i32_array_attr(&lanes));
    let operands = [acc, chosen.value(left.ty()), right];
    b.intrinsic(
        "llvm.ppc.mma.xvi8ger4spp",
        &operands,
        &[intrinsic_type(b, Slot::Acc)],
    )[0]
}
