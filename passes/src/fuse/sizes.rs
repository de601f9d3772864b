//! The sizes of tensors that fusion removes, and the checks that would have gone with them.

use crate::{
    memory::reassociation,
    origin::source_name,
    structured::{Structured, extents_of},
};
use matrix_dialects::{Builder, Index, Op, Value, attr, cf, tensor};

/// Takes each size from its origin, so that asking for one doesn't keep a producer alive.
pub fn resolve_all<'c>(b: Builder<'c>, module: Op<'c>) {
    for op in module.find_all(tensor::DIM) {
        let (tensor, dimension) = (op.operand(0), op.operand(1).constant());
        let dimension = dimension.and_then(|it| usize::try_from(it.integer()?).ok());
        let is_known = |&it: &usize| tensor.ty().is_plain_tensor() && it < tensor.ty().rank();
        if let Some(dimension) = dimension.filter(is_known) {
            b.move_before(op);
            b.replace(op, &[size(b, tensor, dimension).value()]);
        }
    }
}

/// A dimension's size, worked out without the ops that compute the tensor's elements.
pub fn size<'c>(b: Builder<'c>, mut tensor: Value<'c>, dimension: usize) -> Index<'c> {
    loop {
        if let Some(size) = tensor.ty().shape()[dimension] {
            return b.index(size);
        }
        let Some(op) = tensor.definition() else { break };
        if let Some(producer) = Structured::of(op) {
            tensor = producer.outputs()[tensor.position()].0;
            continue;
        }
        let of_source = |i| size(b, op.operand(0), i);
        let axis = op.attribute(attr::DIM).and_then(|it| it.integer());
        return match (op.name(), reassociation(op)) {
            (tensor::COLLAPSE_SHAPE, Some(groups)) => {
                (groups[dimension].iter()).fold(b.index(1), |product, &i| product * of_source(i))
            }
            (name @ (tensor::EMPTY | tensor::EXPAND_SHAPE), _) => {
                let shape = tensor.ty().shape();
                let earlier = shape[..dimension].iter().filter(|it| it.is_none()).count();
                b.index(op.operand(usize::from(name != tensor::EMPTY) + earlier))
            }
            (tensor::CONCAT, _) if axis == Some(dimension as i64) => (op.operands().into_iter())
                .fold(b.index(0), |sum, piece| sum + size(b, piece, dimension)),
            (tensor::CAST | tensor::CONCAT, _) if op.operand(0).ty().is_plain_tensor() => {
                of_source(dimension)
            }
            _ => break,
        };
    }
    let operands = [tensor, b.index(dimension as i64).value()];
    b.index((b.op(tensor::DIM).operands(&operands)).value(b.index_type()))
}

/// Refuses a call in which the dynamic sizes of an op's operands disagree.
pub fn require_agreement<'c>(b: Builder<'c>, op: Op<'c>, on_device: bool) {
    let place = op.location().position().map(|at| format!(" at {at}"));
    let name = format!("{}{}", op.name(), place.unwrap_or_default());
    let require = |sizes: &[Index<'c>], subject: &str| {
        for &other in &sizes[1..] {
            let agree = sizes[0].equals(other);
            if agree.known() != Some(true) && !on_device {
                let location = b.location();
                b.set_location(op.location());
                crate::checks::require(
                    agree,
                    &format!("{subject} of {} must agree in size", source_name(op)),
                );
                b.set_location(location);
            } else if agree.known() != Some(true) {
                let message =
                    format!("{subject} of {name} must agree in size, but have {{}} and {{}}");
                let check = b.op(cf::ASSERT).operands(&[agree.value()]);
                check.attribute(attr::MSG, b.string_attr(&message)).build();
            }
        }
    };
    let of = |extents: Vec<(Value<'c>, usize)>| -> Vec<_> {
        extents.into_iter().map(|(it, i)| size(b, it, i)).collect()
    };
    if let Some(it) = Structured::of(op) {
        for i in 0..it.extents.len() {
            require(&of(extents_of(&it.operands, i)), "the operands");
        }
    } else if op.is(tensor::EXPAND_SHAPE) {
        for (i, group) in reassociation(op).into_iter().flatten().enumerate() {
            let parts = group.into_iter().map(|part| size(b, op.result(), part));
            let whole = parts.fold(b.index(1), |product, part| product * part);
            require(&[size(b, op.operand(0), i), whole], "the source and result");
        }
    } else if op.is(tensor::CONCAT) {
        let axis = op.attribute(attr::DIM).and_then(|it| it.integer());
        for i in (0..op.result().ty().rank()).filter(|&i| axis != Some(i as i64)) {
            let tensors = op.operands().into_iter().chain([op.result()]);
            require(&of(tensors.map(|it| (it, i)).collect()), "the operands");
        }
    } else if op.is(tensor::CAST) {
        for i in 0..op.result().ty().rank() {
            let sizes = of(vec![(op.operand(0), i), (op.result(), i)]);
            require(&sizes, "the source and result");
        }
    }
}
