//! Tiles as values, such as `vector<[4]x[4]xf32>`, by way of upstream's allocator.

use super::ops::{handles_tiles, has_scalable_rows};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody};

pub static LOWER_TILES: Pass = Pass {
    name: "arm-sme-lower-tiles",
    summary: "Lower two-dimensional scalable vectors and arm_sme ops to intrinsics on numbered tiles",
    options: &[],
    body: PassBody::Pipeline(pipeline),
};

pub static PREPARE_TILES: Pass = Pass {
    name: "arm-sme-prepare-tiles",
    summary: "Spell ops on tiles as upstream's lowering expects them, and refuse those that it gets wrong",
    options: &[],
    body: PassBody::Rewrite(prepare),
};

const UPSTREAM_PIPELINE: &[&str] = &[
    "arm-sme-vector-legalization,canonicalize,cse",
    "convert-arith-to-arm-sme,convert-vector-to-arm-sme",
    "func.func(arm-sme-outer-product-fusion),convert-arm-sme-to-scf",
    "convert-vector-to-scf{full-unroll lower-scalable},scf-forall-to-for,lower-affine,convert-scf-to-cf",
    "func.func(convert-arm-sme-to-llvm),canonicalize,cse",
];

fn pipeline(root: Op, _: &Options) -> Result<String, Failed> {
    if !root
        .walk()
        .into_iter()
        .any(|op| has_scalable_rows(op) || op.is("arm_sme.streaming_vl"))
    {
        return Ok(String::new());
    }
    Ok(format!(
        "canonicalize,{},{}",
        PREPARE_TILES.name,
        UPSTREAM_PIPELINE.join(",")
    ))
}

fn prepare<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root
        .walk()
        .into_iter()
        .filter(|&op| handles_tiles(op))
        .rev()
    {
        check_unit_stride(op)?;
        b.move_before(op);
        if op.is("vector.mask") {
            drop_if_masked_off(b, op);
        }
    }
    Ok(())
}

/// Upstream loads and stores a slice as if its elements were adjacent.
fn check_unit_stride(op: Op) -> Result<(), Failed> {
    let mut layouts = op
        .operands()
        .into_iter()
        .filter_map(|value| value.ty().layout());
    let is_access = op.dialect() == "arm_sme" || op.dialect() == "vector";
    if is_access && layouts.any(|layout| layout.strides.last() != Some(&Some(1))) {
        return Err(
            op.error("a tile can only be moved to or from a memref whose innermost stride is 1")
        );
    }
    Ok(())
}

/// Upstream takes only a mask from `vector.create_mask`, and folds an empty one to a constant.
fn drop_if_masked_off<'c>(b: Builder<'c>, mask: Op<'c>) {
    let is_empty = mask
        .operand(0)
        .constant()
        .and_then(|it| it.splat()?.integer())
        == Some(0);
    let product = mask
        .body()
        .and_then(|body| body.first_op())
        .filter(|op| op.is("vector.outerproduct"));
    if let Some(product) = product.filter(|_| is_empty) {
        let sum = product.operands().get(2).copied();
        b.replace(
            mask,
            &[sum.unwrap_or_else(|| b.zero(product.result().ty()))],
        );
    }
}
