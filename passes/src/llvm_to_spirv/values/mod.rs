//! Instructions that compute values without touching memory.

mod aggregate;
pub(super) mod cast;
mod float;
mod integer;
mod libm;
mod real;
mod shading;
mod wide;

use super::{
    matrix::Matrix,
    types::{is_wide, lane_type, lanes_of, limb_bits},
};
use crate::spirv::{
    emit::{Emit, Lowered},
    integer::Int,
};
use matrix_dialects::{Builder, Op, Type, Value, attr, llvm};

pub(super) type Lanes<'c> = Vec<Value<'c>>;

/// The reductions whose step has another name than theirs.
const REDUCTIONS: &[(&str, &str)] = &[
    ("fmin", "minnum"),
    ("fmax", "maxnum"),
    ("fminimum", "minimum"),
    ("fmaximum", "maximum"),
];

/// The lanes of a constant, if `op` is one. `undef` and `poison` become zero, which `freeze` may pick.
pub(super) fn constant<'c>(b: Builder<'c>, op: Op<'c>) -> Lowered<Option<Lanes<'c>>> {
    Ok(Some(match op.name() {
        llvm::MLIR_CONSTANT => literal(b, op, op.result().ty())?,
        llvm::MLIR_ZERO | llvm::MLIR_UNDEF | llvm::MLIR_POISON | llvm::MLIR_NONE => {
            zeros(b, op.result().ty())?
        }
        _ => return Ok(None),
    }))
}

/// The lanes in the `value` attribute of a constant or a global.
pub(super) fn literal<'c>(b: Builder<'c>, op: Op<'c>, ty: Type<'c>) -> Lowered<Lanes<'c>> {
    let lanes = lanes_of(ty)?;
    let value = op
        .attribute(attr::VALUE)
        .ok_or("this constant has no value")?;
    if let Some(bits) = limb_bits(ty) {
        let limb =
            |i| Some(Int::constant(b, bits, value.integer_bits(i * bits, bits)? as i64).lane());
        let limbs: Option<_> = (0..lanes.len() as u32).map(limb).collect();
        return limbs.ok_or_else(|| format!("the constant {value} is not supported"));
    }
    let elements: Vec<_> = match value.bytes() {
        Some(bytes) => {
            Vec::from_iter((bytes.iter()).map(|&byte| b.int_attr(b.int_type(8), byte.into())))
        }
        None if value.dense_elements().next().is_some() => value.dense_elements().collect(),
        None => vec![value],
    };
    let scalars =
        elements
            .into_iter()
            .zip(&lanes)
            .map(|(element, &lane)| match element.integer() {
                Some(number) => Some(Int::constant(b, lane.bits()?, number).lane()),
                None => element.float().map(|_| b.literal(element, lane)),
            });
    (scalars.collect::<Option<Lanes>>())
        .filter(|scalars| scalars.len() == lanes.len())
        .ok_or_else(|| format!("the constant {value} is not supported"))
}

pub(super) fn zeros<'c>(b: Builder<'c>, ty: Type<'c>) -> Lowered<Lanes<'c>> {
    let zero = |lane: Type<'c>| match lane.bits() {
        Some(_) => Ok(b.number(lane_type(b, lane)?, 0)),
        None => Matrix::of(lane).map(|matrix| matrix.splat(b, b.number(matrix.element, 0))),
    };
    lanes_of(ty)?.into_iter().map(zero).collect()
}

/// The lanes of the result of `op`, given those of its operands.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    operands: &[Lanes<'c>],
) -> Lowered<Lanes<'c>> {
    let name = &*short_name(op);
    let ([result], [_, ..]) = (&op.results()[..], operands) else {
        return Err(unsupported());
    };
    let count = lanes_of(result.ty())?.len();
    let mut values = op.operands().into_iter().chain([*result]);
    let only_moves = matches!(name, "select" | "freeze" | "insertvalue" | "extractvalue");
    if !only_moves && values.any(|value| is_wide(value.ty())) {
        return wide::compute(b, name, op, operands);
    }
    if let Some(lanes) = aggregate::rearrange(b, name, op, operands)? {
        return Ok(lanes);
    }
    let from = op.operand(0).ty().element();
    if let Some(name) = name.strip_prefix("spv.") {
        return shading::compute(b, name, from, operands);
    }
    if name == "bitcast" {
        return cast::regroup(b, &operands[0], from, op.result().ty().element());
    }
    if let Some(name) = name.strip_prefix("vector.reduce.") {
        let name = REDUCTIONS
            .iter()
            .find(|(reduction, _)| *reduction == name)
            .map_or(name, |(_, step)| step);
        let mut lanes = operands.concat().into_iter();
        let first = lanes.next().ok_or_else(unsupported)?;
        let combine = |sum, lane| Ok(scalar(b, name, op, &[sum, lane])?[0]);
        return lanes.try_fold(first, combine).map(|sum| vec![sum]);
    }
    if let ("powi", [bases, exponent]) = (name, operands) {
        let power = |&base| Ok(scalar(b, name, op, &[base, exponent[0]])?[0]);
        return bases.iter().map(power).collect();
    }
    if operands[0].is_empty()
        || operands
            .iter()
            .any(|lanes| lanes.len() != operands[0].len())
    {
        return Err(unsupported());
    }
    let results = (0..operands[0].len()).map(|i| {
        let operands: Lanes = operands.iter().map(|lanes| lanes[i]).collect();
        scalar(b, name, op, &operands)
    });
    // An op with two results gives a struct of two vectors.
    let results = results.collect::<Lowered<Vec<_>>>()?;
    Ok(Vec::from_iter(
        (0..count).map(|i| results[i % results.len()][i / results.len()]),
    ))
}

fn scalar<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    operands: &[Value<'c>],
) -> Lowered<Lanes<'c>> {
    b.check_size()?;
    let (from, to) = (op.operand(0).ty().element(), op.result().ty().element());
    if let Some(value) = cast::convert(b, op.name(), operands[0], from, to)? {
        return Ok(vec![value]);
    }
    match from.bits() {
        Some(bits) if from.is_integer() => integer::compute(b, name, op, bits, operands),
        Some(_)
            if !from.is_bf16()
                && let Some(results) = libm::compute(b, name, op, operands) =>
        {
            Ok(results)
        }
        Some(_) => float::compute(b, name, op, operands).map(|value| vec![value]),
        None => Err(unsupported()),
    }
}

/// What an op or its intrinsic is called, without `llvm.` and without the types of an overload.
pub(super) fn short_name(op: Op) -> String {
    let is_type = |part: &&str| {
        let digits = |it: char| it.is_ascii_digit();
        let element = part
            .strip_prefix('v')
            .map_or(*part, |it| it.trim_start_matches(digits));
        element.ends_with(digits) && ["i", "f", "bf"].contains(&element.trim_end_matches(digits))
    };
    let name = op.instruction_name();
    let name = name.trim_start_matches("llvm.").trim_start_matches("intr.");
    Vec::from_iter(name.split('.').take_while(|part| !is_type(part))).join(".")
}

pub(super) fn unsupported() -> String {
    "this instruction is not supported".into()
}

/// An attribute that the op's verifier demands.
pub(super) fn number_attribute(op: Op, name: &str) -> i64 {
    let number = op.attribute(name).and_then(|value| value.integer());
    number.expect("the op is verified")
}

/// The value of an integer constant, sign-extended.
pub(super) fn known(value: Value) -> Option<i64> {
    let op = value.defined_by(llvm::MLIR_CONSTANT)?;
    let number = op.attribute(attr::VALUE)?.integer()?;
    Some(if value.ty().bits() == Some(1) {
        -number
    } else {
        number
    })
}
