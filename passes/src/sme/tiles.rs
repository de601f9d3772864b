//! Tiles as values, such as `vector<[4]x[4]xf32>`, by way of upstream's allocator.

use super::ops::{handles_tiles, has_scalable_rows};
use matrix_dialects::{
    Attribute, Builder, Failed, Index, LinearForm, Op, Options, Pass, PassBody, Type, Value,
};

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
        match op.name() {
            "vector.transfer_read" | "vector.transfer_write" => mask_bounds(b, op),
            "vector.mask" => drop_if_masked_off(b, op),
            _ => {}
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

/// Upstream takes only transfers that stay inside their memref. A mask can keep the others there.
fn mask_bounds<'c>(b: Builder<'c>, transfer: Op<'c>) {
    let in_bounds = transfer
        .attribute("in_bounds")
        .and_then(Attribute::integers)
        .unwrap_or_default();
    let mut groups = transfer.operand_groups();
    let (tile, memref, indices) = match transfer.results()[..] {
        [tile] => (tile.ty(), groups[0][0], groups[1].clone()),
        _ => (groups[0][0].ty(), groups[1][0], groups[2].clone()),
    };
    if !in_bounds.contains(&0) || tile.rank() != 2 {
        return;
    }
    let along = transfer
        .attribute("permutation_map")
        .and_then(|it| it.map()?.linear_forms());
    let along = along.and_then(|forms| {
        forms
            .iter()
            .map(LinearForm::as_input)
            .collect::<Option<Vec<_>>>()
    });
    let Some(mut along) = along else { return };
    // A mask's dimensions are in the memref's order.
    let mut shape = tile.vector_shape();
    if along[0] > along[1] {
        along.reverse();
        shape.reverse();
    }
    let sizes = b.sizes(memref);
    let mut bounds: Vec<Index> = along
        .iter()
        .map(|&i| sizes[i] - b.index(indices[i]))
        .collect();
    if let Some(given) = groups[3].first() {
        let Some(given) = given.defined_by("vector.create_mask") else {
            return;
        };
        bounds = bounds
            .iter()
            .zip(given.operands())
            .map(|(bound, given)| bound.min(b.index(given)))
            .collect();
    }
    let bounds: Vec<Value> = bounds.into_iter().map(Index::value).collect();
    groups[3] = vec![
        b.op("vector.create_mask")
            .operands(&bounds)
            .value(b.int_type(1).vector_with(&shape, &[true; 2])),
    ];

    let results: Vec<Type> = transfer.results().into_iter().map(Value::ty).collect();
    let masked = (b
        .op(transfer.name())
        .operand_groups(&groups.iter().map(Vec::as_slice).collect::<Vec<_>>()))
    .attribute(
        "permutation_map",
        transfer
            .attribute("permutation_map")
            .expect("it was read above"),
    )
    .attribute("in_bounds", b.array_attr(&[b.bool_attr(true); 2]))
    .results(&results)
    .build();
    b.replace(transfer, &masked.results());
}
