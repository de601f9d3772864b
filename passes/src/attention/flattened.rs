//! Pairs a reshape with the earlier `tensor.collapse_shape` that it undoes. ONNX's softmax flattens
//! its rows like that, and with dynamic sizes only the two together say where an element goes.

use crate::structured::Structured;
use matrix_dialects::{
    Op, Value,
    arith::{self, CmpIPredicate},
    linalg, tensor,
};
use std::iter::successors;

/// A softmax has fewer steps than this.
const REACH: usize = 16;

/// A size, as far back as it can be followed.
#[derive(Clone, Copy, PartialEq)]
enum Size<'c> {
    Static(i64),
    Value(Value<'c>),
    Of(Value<'c>, usize),
}

/// The collapse whose source is known to have the sizes of this op's result.
pub fn undone_by(reshape: Op<'_>) -> Option<Op<'_>> {
    let mut tensors =
        successors(Some(reshape.operand(0)), |&it| input_of_same_shape(it)).take(REACH);
    let collapse = tensors.find_map(|it| it.defined_by(tensor::COLLAPSE_SHAPE))?;
    let (before, after) = (collapse.operand(0), reshape.result());
    let agrees = |i| is_size(size_of(after, i), size_of(before, i));
    let rank = before.ty().rank();
    (after.ty().is_plain_tensor() && after.ty().rank() == rank && (0..rank).all(agrees))
        .then_some(collapse)
}

fn input_of_same_shape(tensor: Value<'_>) -> Option<Value<'_>> {
    let op = tensor.definition()?;
    if op.is(linalg::SOFTMAX) {
        return Some(op.operand(0));
    }
    let maps =
        (op.dialect() == "linalg" && op.results().len() == 1).then(|| op.indexing_maps())??;
    let is_plain = maps[0]
        .linear_forms()?
        .iter()
        .all(|it| it.as_input().is_some());
    (is_plain && maps.len() > 1 && maps.first() == maps.last()).then(|| op.operand(0))
}

fn size_of(tensor: Value<'_>, dimension: usize) -> Size<'_> {
    let shape = tensor.ty().shape();
    let earlier = shape[..dimension].iter().filter(|it| it.is_none()).count();
    let found = tensor.definition().and_then(|op| match op.name() {
        _ if shape[dimension].is_some() => None,
        tensor::EMPTY => Some(size(op.operand(earlier))),
        tensor::EXPAND_SHAPE => Some(size(op.operand(1 + earlier))),
        tensor::RESHAPE => Some(size(
            op.operand(1)
                .defined_by(tensor::FROM_ELEMENTS)?
                .operand(dimension),
        )),
        _ => Some(size_of(
            Structured::of(op)?.outputs()[tensor.position()].0,
            dimension,
        )),
    });
    (shape[dimension].map(Size::Static).or(found)).unwrap_or(Size::Of(tensor, dimension))
}

fn size(value: Value<'_>) -> Size<'_> {
    let is_whole = |it: Value| it.ty().is_index() || it.ty().bits() == Some(64);
    let found = value.definition().and_then(|op| match op.name() {
        arith::INDEX_CAST if is_whole(value) && is_whole(op.operand(0)) => {
            Some(size(op.operand(0)))
        }
        tensor::DIM if op.operand(0).ty().is_plain_tensor() => {
            let dimension = usize::try_from(op.operand(1).constant()?.integer()?).ok()?;
            (dimension < op.operand(0).ty().rank()).then(|| size_of(op.operand(0), dimension))
        }
        _ => None,
    });
    found.unwrap_or(Size::Value(value))
}

/// `wanted` is a tensor's size, so it is never the negative number that asks a reshape to infer one.
fn is_size<'c>(found: Size<'c>, wanted: Size<'c>) -> bool {
    let unless_negative = || {
        let Size::Value(value) = found else {
            return None;
        };
        let choice = value.defined_by(arith::SELECT)?;
        let test = choice.operand(0).definition()?;
        Some(
            CmpIPredicate::of(test)? == CmpIPredicate::Slt
                && test.operand(1).is_zero()
                && [test.operand(0), choice.operand(2)]
                    .into_iter()
                    .all(|it| is_size(size(it), wanted)),
        )
    };
    found == wanted || unless_negative() == Some(true)
}
