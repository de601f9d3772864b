//! Emits a linalg body on whichever of its values are vectors. The rest stay scalars.

use crate::{memory::LoopNest, structured::Structured};
use matrix_dialects::{Builder, Op, Value, attr, memref};
use std::collections::HashMap;

/// `elements` has a value for each argument that the body uses, `index` gives that of a loop,
/// and `gather` that of a load at some indices.
pub fn apply<'c>(
    b: Builder<'c>,
    nest: &LoopNest<'c>,
    elements: Vec<Option<Value<'c>>>,
    index: impl Fn(usize) -> Value<'c>,
    gather: impl Fn(Op<'c>, &[Value<'c>]) -> Value<'c>,
) -> Vec<Value<'c>> {
    let arguments = nest.body.arguments().into_iter().zip(elements);
    let mut values: HashMap<_, _> = arguments
        .filter_map(|(it, element)| Some((it, element?)))
        .collect();
    let sum = Structured::of(nest.op)
        .filter(|it| !it.reduced_loops().is_empty() && it.multiply_add().is_some());
    let fusable = sum.and_then(|it| Some([it.combiner()?, it.term()?.definition()?]));
    for op in nest.computation() {
        if let Some(i) = op.counted_loop() {
            values.insert(op.result(), index(i));
            continue;
        }
        let operands = Vec::from_iter(
            op.operands()
                .into_iter()
                .map(|it| *values.get(&it).unwrap_or(&it)),
        );
        if op.is(memref::LOAD) {
            values.insert(op.result(), gather(op, &operands[1..]));
            continue;
        }
        let shape = operands.iter().map(|it| it.ty()).find(|it| it.is_vector());
        let operands = Vec::from_iter(
            operands
                .into_iter()
                .map(|it| shape.map_or(it, |like| spread(b, it, like))),
        );
        let copy = b.clone_op(op, &mut values);
        (operands.into_iter().enumerate()).for_each(|(i, it)| copy.set_operand(i, it));
        for result in copy.results() {
            result.set_type(shape.map_or(result.ty(), |it| it.with_element(result.ty())));
        }
        if fusable.is_some_and(|it| it.contains(&op)) && op.result().ty().is_float() {
            copy.set_attribute(attr::FASTMATH, b.dialect_attr("#arith.fastmath<contract>"));
        }
    }
    nest.body
        .yielded()
        .into_iter()
        .map(|it| *values.get(&it).unwrap_or(&it))
        .collect()
}

/// A scalar or a vector, in the shape of a type.
pub fn spread<'c>(b: Builder<'c>, value: Value<'c>, like: matrix_dialects::Type<'c>) -> Value<'c> {
    if value.ty().is_vector() {
        value
    } else {
        b.broadcast(value, like)
    }
}
