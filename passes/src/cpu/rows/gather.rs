//! Bodies that read memory at indices which they compute, as an embedding or a resize does.
//!
//! A kernel can't fail, so each index and assertion is checked before it, in the loops that it
//! varies with. For an embedding that is once for each row.

use crate::{
    checks::check_index,
    memory::{Aliasing, LoopNest, Operand, Overlap},
    structured::{Structured, extents_of, generic},
};
use matrix_dialects::{Builder, Op, Subscript, Value, cf, memref};
use std::collections::HashMap;

/// The values that decide whether an op of a body fails.
fn checked_values(op: Op<'_>) -> Vec<Value<'_>> {
    match op.name() {
        memref::LOAD => op.operands().split_off(1),
        cf::ASSERT => op.operands(),
        _ => Vec::new(),
    }
}

/// Whether an op of a body is a load, a size or an assertion that the nest's own results can't affect.
pub fn can_be_checked_beforehand<'c>(nest: &LoopNest<'c>, op: Op<'c>, aliasing: Aliasing) -> bool {
    let is_outside = |it: &Value| !it.is_defined_inside(nest.op);
    let is_unchanged = |memref: Value<'c>| {
        let mut outputs = nest.operands[nest.input_count()..]
            .iter()
            .filter_map(Operand::access);
        outputs.all(|it| aliasing.overlap(memref, it.memref) == Overlap::Never)
    };
    let is_known = |&value: &Value<'c>| {
        let arguments = nest.slice(value).1.into_iter();
        let mut inputs = arguments.filter_map(|it| nest.operand_of(it)?.access());
        inputs.all(|it| is_unchanged(it.memref))
    };
    match op.name() {
        memref::DIM => {
            let dimension = op
                .operand(1)
                .constant()
                .and_then(|it| usize::try_from(it.integer()?).ok());
            op.operands().iter().all(is_outside)
                && op
                    .operand(0)
                    .ty()
                    .layout()
                    .is_some_and(|it| dimension.is_some_and(|at| at < it.strides.len()))
        }
        memref::LOAD if !is_unchanged(op.operand(0)) || op.operand(0).ty().layout().is_none() => {
            false
        }
        memref::LOAD | cf::ASSERT => checked_values(op).iter().all(is_known),
        _ => false,
    }
}

/// Leaves the body with nothing that can fail. `checks` says whether loads are checked.
pub fn check_beforehand<'c>(b: Builder<'c>, nest: &LoopNest<'c>, checks: bool) {
    b.move_before(nest.op);
    // An index may come from an earlier load, which has then been checked.
    for op in nest.computation() {
        b.set_location(op.location());
        match op.name() {
            memref::DIM => b.adopt(op),
            memref::LOAD if checks => {
                for (dimension, index) in checked_values(op).into_iter().enumerate() {
                    for_each_value(b, nest, index, |it| check_index(b, op, dimension, it));
                }
            }
            cf::ASSERT => {
                let holds = op.operand(0);
                for_each_value(b, nest, holds, |it| {
                    _ = b.clone_op(op, &mut HashMap::from([(holds, it)]))
                });
                b.erase(op);
            }
            _ => {}
        }
    }
}

/// Visits all that a value of the body comes to.
fn for_each_value<'c>(
    b: Builder<'c>,
    nest: &LoopNest<'c>,
    value: Value<'c>,
    visit: impl Fn(Value<'c>),
) {
    let (mut sizes, loops) = (nest.sizes(b), nest.loops_of(value));
    for (_, size) in sizes
        .iter_mut()
        .enumerate()
        .filter(|(i, _)| !loops.contains(i))
    {
        *size = size.min(1);
    }
    let has_points = sizes
        .iter()
        .fold(b.known_condition(true), |all, it| all & it.at_least(1));
    let (ops, arguments) = nest.slice(value);
    b.when(has_points, || {
        b.for_each_point(&sizes, |point| {
            let element = |&argument: &Value<'c>| match &nest.operands[argument.position()] {
                Operand::Scalar(scalar) => (argument, *scalar),
                Operand::Memory(access) => (argument, access.load(b, point)),
            };
            let mut values = HashMap::from_iter(arguments.iter().map(element));
            b.clone_body(ops.iter().copied(), &mut values, |i| point[i].value());
            visit(*values.get(&value).unwrap_or(&value));
        })
    });
}

/// A copy of an op, before it, in which each input whose subscripts divide is a load in the body.
pub fn with_loads<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Op<'c>> {
    let old = Structured::of(op).filter(|it| op.results().is_empty() && it.is_movable())?;
    let divides = |i: usize| !old.operands[i].1.iter().all(Subscript::is_linear);
    let (gathered, kept): (Vec<_>, Vec<_>) = (0..old.operands.len()).partition(|&i| divides(i));
    let (loops, operands) = (
        old.extents.len(),
        Vec::from_iter(kept.iter().map(|&i| old.operands[i].clone())),
    );
    if *gathered.last()? >= old.input_count()
        || (0..loops).any(|i| extents_of(&operands, i).is_empty())
    {
        return None;
    }
    b.move_before(op);
    let arguments = old.body.arguments();
    Some(generic(
        b,
        loops,
        &operands,
        old.outputs().len(),
        |elements| {
            let mut values = HashMap::from_iter(
                kept.iter()
                    .map(|&i| arguments[i])
                    .zip(elements.iter().copied()),
            );
            for i in gathered {
                let (memref, subscripts) = &old.operands[i];
                let indices = Vec::from_iter(
                    subscripts
                        .iter()
                        .map(|it| it.at(b, &|i| b.counter(i)).value()),
                );
                values.insert(
                    arguments[i],
                    memref::load(b, *memref, &indices).value(arguments[i].ty()),
                );
            }
            (old.computation().into_iter()).for_each(|it| _ = b.clone_op(it, &mut values));
            Vec::from_iter(
                old.body
                    .yielded()
                    .iter()
                    .map(|it| *values.get(it).unwrap_or(it)),
            )
        },
    ))
}
