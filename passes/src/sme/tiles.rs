//! Tiles as values, such as `vector<[4]x[4]xf32>`, by way of upstream's allocator.

use super::ops::{handles_tiles, has_scalable_rows};
use crate::{canonicalize::CANONICALIZE, cse::CSE};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Pipeline, arm_sme, attr, pipeline, vector,
};
use std::collections::HashMap;

/// The side of a tile at the least vector length.
const TILE_BITS: i64 = 128;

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

fn pipeline(root: Op, _: &Options) -> Result<Pipeline, Failed> {
    if !root
        .walk()
        .into_iter()
        .any(|op| has_scalable_rows(op) || op.is(arm_sme::STREAMING_VL))
    {
        return Ok(pipeline![]);
    }
    Ok(pipeline![
        &CANONICALIZE,
        &PREPARE_TILES,
        "arm-sme-vector-legalization",
        &CANONICALIZE,
        &CSE,
        "convert-arith-to-arm-sme",
        "convert-vector-to-arm-sme",
        "func.func(arm-sme-outer-product-fusion)",
        "convert-arm-sme-to-scf",
        "convert-vector-to-scf{full-unroll lower-scalable}",
        "scf-forall-to-for",
        "lower-affine",
        "convert-scf-to-cf",
        "func.func(convert-arm-sme-to-llvm)",
        &CANONICALIZE,
        &CSE
    ])
}

fn prepare<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.find_all(vector::TRANSPOSE) {
        transpose_in_transfers(b, op);
    }
    for op in root.find_all(vector::CREATE_MASK) {
        hide_row_count(b, op);
    }
    for op in root
        .walk()
        .into_iter()
        .filter(|&op| handles_tiles(op))
        .rev()
    {
        check_unit_stride(op)?;
        b.move_before(op);
        if op.is(vector::MASK) {
            drop_if_masked_off(b, op);
        }
    }
    Ok(())
}

/// Upstream takes every row of a mask for set if its constant count reaches the least number of rows.
fn hide_row_count<'c>(b: Builder<'c>, mask: Op<'c>) {
    if !has_scalable_rows(mask) {
        return;
    }
    let (count, least) = (
        b.index(mask.operand(0)),
        mask.result().ty().vector_shape()[0],
    );
    if count.known() >= Some(least) {
        b.move_before(mask);
        let rows = b.index(vector::vscale(b).value(b.index_type())) * least;
        mask.set_operand(0, count.min(rows).value());
    }
}

/// Upstream splits a transposing transfer of several tiles, but no transpose of them.
fn transpose_in_transfers<'c>(b: Builder<'c>, transpose: Op<'c>) {
    let (source, result) = (transpose.operand(0), transpose.result());
    let ty = result.ty();
    let lanes = TILE_BITS / i64::from(ty.element().bits().unwrap_or(64).max(8));
    if ty.rank() != 2 || ty.scalable_dimensions() != 2 || ty.vector_shape() == [lanes; 2] {
        return;
    }
    if let Some(read) = source.defined_by(vector::TRANSFER_READ)
        && let Some(copy) = transposed_copy(b, read)
    {
        copy.result().set_type(ty);
        result.replace_uses_with(copy.result());
    }
    for write in result.uses() {
        if write.op.is(vector::TRANSFER_WRITE)
            && write.operand == 0
            && let Some(copy) = transposed_copy(b, write.op)
        {
            copy.set_operand(0, source);
            b.replace(write.op, &copy.results());
        }
    }
    for op in [Some(transpose), source.definition()].into_iter().flatten() {
        if op.is_dead() {
            b.erase(op);
        }
    }
}

/// The mask stays as it is, since its dimensions are in the memref's order.
fn transposed_copy<'c>(b: Builder<'c>, transfer: Op<'c>) -> Option<Op<'c>> {
    let map = transfer.attribute(attr::PERMUTATION_MAP)?.map()?;
    let (mut along, mut in_bounds) = (
        map.linear_forms()?,
        transfer.attribute(attr::IN_BOUNDS)?.elements()?,
    );
    along.reverse();
    in_bounds.reverse();
    b.move_before(transfer);
    let copy = b.clone_op(transfer, &mut HashMap::new());
    copy.set_attribute(
        attr::PERMUTATION_MAP,
        b.linear_map(map.input_count(), &along).to_attribute(),
    );
    copy.set_attribute(attr::IN_BOUNDS, b.array_attr(&in_bounds));
    Some(copy)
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
        .filter(|op| op.is(vector::OUTERPRODUCT));
    if let Some(product) = product.filter(|_| is_empty) {
        let sum = product.operands().get(2).copied();
        b.replace(
            mask,
            &[sum.unwrap_or_else(|| b.zero(product.result().ty()))],
        );
    }
}
