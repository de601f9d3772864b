//! Instructions that only move lanes about.

use super::{Lanes, known};
use crate::{
    llvm_to_spirv::types::{Form, Layout},
    spirv::{
        emit::{Emit, Lowered, low_bits},
        integer::Int,
    },
};
use matrix_dialects::{Builder, Op, Value};
use std::ops::Range;

/// The result's lanes, or `None` for an instruction of another kind.
pub(super) fn rearrange<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    operands: &[Lanes<'c>],
) -> Lowered<Option<Lanes<'c>>> {
    let mut lanes = operands[0].clone();
    match name {
        "freeze" | "expect" | "expect.with.probability" => {}
        "select" => lanes = select(b, &operands[0], &operands[1], &operands[2])?,
        "extractvalue" => lanes = lanes[member(op)?].to_vec(),
        "insertvalue" => lanes[member(op)?].copy_from_slice(&operands[1]),
        "extractelement" => {
            let at = Position::new(b, op.operand(1), operands[1][0]);
            let pick = |rest, (i, &lane)| at.pick(b, i, lane, rest);
            lanes = vec![lanes.iter().enumerate().skip(1).fold(lanes[0], pick)];
        }
        "insertelement" => {
            let at = Position::new(b, op.operand(2), operands[2][0]);
            for (i, lane) in lanes.iter_mut().enumerate() {
                *lane = at.pick(b, i, operands[1][0], *lane);
            }
        }
        "shufflevector" => {
            let (both, mask) = (operands.concat(), numbers(op, "mask"));
            // A negative position is poison.
            lanes = mask.iter().map(|&i| both[i.max(0) as usize]).collect();
        }
        _ => return Ok(None),
    }
    Ok(Some(lanes))
}

fn select<'c>(
    b: Builder<'c>,
    conditions: &[Value<'c>],
    then: &[Value<'c>],
    otherwise: &[Value<'c>],
) -> Lowered<Lanes<'c>> {
    // `OpSelect` takes no matrices.
    if then.iter().any(|lane| lane.ty().bits().is_none()) {
        let arm = |holds| Ok(if holds { then } else { otherwise }.to_vec());
        return b.branch(conditions[0], arm);
    }
    let lanes = conditions.iter().cycle().zip(then).zip(otherwise);
    Ok(Vec::from_iter(lanes.map(
        |((&condition, &then), &otherwise)| b.pick(condition, then, otherwise),
    )))
}

/// An index into a vector.
#[derive(Clone, Copy)]
enum Position<'c> {
    Known(i64),
    Computed(Int<'c>),
}

impl<'c> Position<'c> {
    fn new(b: Builder<'c>, index: Value<'c>, lane: Value<'c>) -> Self {
        let bits = index.ty().bits().unwrap_or(32);
        match known(index) {
            Some(number) => Self::Known(number & low_bits(bits)),
            None => Self::Computed(Int::new(b, lane, bits).resize(32, false)),
        }
    }

    fn pick(self, b: Builder<'c>, at: usize, there: Value<'c>, elsewhere: Value<'c>) -> Value<'c> {
        match self {
            Self::Known(index) if index == at as i64 => there,
            Self::Known(_) => elsewhere,
            Self::Computed(index) => b.pick(index.equals(index.like(at as i64)), there, elsewhere),
        }
    }
}

/// The lanes of the member that an `extractvalue` or an `insertvalue` names.
fn member(op: Op) -> Lowered<Range<usize>> {
    let whole = Layout::of(op.operand(0).ty())?;
    let (mut layout, mut start) = (&whole, 0);
    for index in numbers(op, "position") {
        match &layout.form {
            Form::Array(element, _) => {
                start += index as u64 * element.lanes;
                layout = element;
            }
            Form::Struct(fields) => {
                let before = fields[..index as usize].iter();
                start += before.map(|(_, field)| field.lanes).sum::<u64>();
                layout = &fields[index as usize].1;
            }
            Form::Dense(_) => unreachable!("the op is verified"),
        }
    }
    Ok(start as usize..(start + layout.lanes) as usize)
}

fn numbers(op: Op, name: &str) -> Vec<i64> {
    let numbers = op.attribute(name).and_then(|list| list.integers());
    numbers.expect("the op is verified")
}
