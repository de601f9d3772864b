//! Tiles as values, such as `vector<[4]x[4]xf32>`, by way of upstream's allocator.

use super::ops::handles_tiles;
use matrix_dialects::{Failed, Op, Options, Pass, PassBody};

pub static LOWER_TILES: Pass = Pass {
    name: "arm-sme-lower-tiles",
    summary: "Lower two-dimensional scalable vectors and arm_sme ops to intrinsics on numbered tiles",
    options: &[],
    body: PassBody::Pipeline(pipeline),
};

const UPSTREAM_PIPELINE: &[&str] = &[
    "arm-sme-vector-legalization,canonicalize,cse",
    "convert-arith-to-arm-sme,convert-vector-to-arm-sme",
    "func.func(arm-sme-outer-product-fusion),convert-arm-sme-to-scf",
    "convert-vector-to-scf{full-unroll lower-scalable},scf-forall-to-for,lower-affine,convert-scf-to-cf",
    "func.func(convert-arm-sme-to-llvm),canonicalize,cse",
];

fn pipeline(root: Op, _: &Options) -> Result<String, Failed> {
    let ops = root.walk();
    let is_high_level = |op: Op| handles_tiles(op) || op.is("arm_sme.streaming_vl");
    if !ops.iter().any(|&op| is_high_level(op)) {
        return Ok(String::new());
    }
    ops.into_iter()
        .filter(|&op| handles_tiles(op))
        .try_for_each(check_unit_stride)?;
    Ok(UPSTREAM_PIPELINE.join(","))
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
