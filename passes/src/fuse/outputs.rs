//! Tidies the outputs that front ends give their ops, where they would keep kernels apart.

use super::{inline::is_map, outermost_loop, sizes::size, unviewed};
use crate::structured::{Structured, extents_of, generic};
use matrix_dialects::{Builder, Op, Value, linalg, tensor};
use std::collections::{HashMap, HashSet};

/// PyTorch's maximum comes with its position, which a softmax ignores. With it, the terms could
/// not be taken in any order.
pub fn drop_unused<'c>(b: Builder<'c>, module: Op<'c>) {
    for op in module.walk() {
        let (used, results) = (
            op.results().into_iter().filter(|it| it.is_used()),
            op.results(),
        );
        let used: Vec<_> = used.map(Value::position).collect();
        if !used.is_empty()
            && used.len() < results.len()
            && let Some(it) =
                Structured::of(op).filter(|it| it.is_movable() && it.has_plain_outputs())
            && let Some(smaller) = with_only(b, &it, &used)
        {
            (used.iter().zip(smaller.results()))
                .for_each(|(&i, new)| results[i].replace_uses_with(new));
            b.erase(op);
        }
    }
}

/// A copy with just these outputs, if they don't depend on the others.
fn with_only<'c>(b: Builder<'c>, op: &Structured<'c>, outputs: &[usize]) -> Option<Op<'c>> {
    let yielded: Vec<_> = outputs.iter().map(|&i| op.body.yielded()[i]).collect();
    let (mut needed, mut ops) = (HashSet::<Value>::from_iter(yielded.clone()), Vec::new());
    for inner in op.computation().into_iter().rev() {
        if inner.results().iter().any(|it| needed.contains(it)) {
            needed.extend(inner.operands().into_iter().chain(inner.captures()));
            ops.push(inner);
        }
    }
    let (inputs, arguments) = (op.input_count(), op.body.arguments());
    let kept: Vec<_> = (0..inputs)
        .chain(outputs.iter().map(|i| inputs + i))
        .collect();
    let operands: Vec<_> = kept.iter().map(|&i| op.operands[i].clone()).collect();
    let is_lost = |i: usize| !kept.contains(&i) && needed.contains(&arguments[i]);
    let loops = op.extents.len();
    if (0..arguments.len()).any(is_lost) || (0..loops).any(|i| extents_of(&operands, i).is_empty())
    {
        return None;
    }
    b.move_before(op.op);
    Some(generic(b, loops, &operands, outputs.len(), |elements| {
        let old = kept.iter().map(|&i| arguments[i]);
        let mut renames: HashMap<_, _> = old.zip(elements.iter().copied()).collect();
        (ops.into_iter().rev()).for_each(|inner| _ = b.clone_op(inner, &mut renames));
        (yielded.iter().map(|it| *renames.get(it).unwrap_or(it))).collect()
    }))
}

/// A map may name another op's result just as the place for its own, which would keep that op
/// alive after it is fused. In a loop, the place matters.
pub fn detach<'c>(b: Builder<'c>, module: Op<'c>, spared: &HashSet<Op<'c>>) {
    for map in module.walk().into_iter().filter_map(Structured::of) {
        let (output, position) = (map.outputs()[0].0, map.input_count());
        if is_map(&map)
            && !spared.contains(&map.op)
            && outermost_loop(map.op).is_none()
            && (unviewed(output).definition()).is_some_and(|it| it.dialect() == "linalg")
        {
            b.move_before(map.op);
            let shape = output.ty().shape();
            let dynamic = (0..shape.len()).filter(|&i| shape[i].is_none());
            let sizes: Vec<_> = dynamic.map(|i| size(b, output, i).value()).collect();
            let empty = tensor::empty(b, &sizes).value(output.ty());
            map.op.set_operand(position, empty);
        }
    }
}

/// Gives each op its own fill and its own empty tensor. A shared fill would be copied, and a
/// shared buffer would make the values that only pass between two ops seem to be read later.
pub fn unshare<'c>(b: Builder<'c>, module: Op<'c>) {
    for op in module.walk().into_iter().rev() {
        let is_fresh = |op: Op| op.is(tensor::EMPTY);
        let is_start = match op.name() {
            linalg::FILL => op.operand(1).definition().is_some_and(is_fresh),
            _ => is_fresh(op),
        };
        if !is_start {
            continue;
        }
        for at in op.result().uses() {
            let is_output = at.operand + at.op.results().len() >= at.op.operands().len();
            if at.op.dialect() == "linalg" && is_output && at.op.block() == op.block() {
                b.move_before(at.op);
                at.op
                    .set_operand(at.operand, b.clone_op(op, &mut HashMap::new()).result());
            }
        }
        if op.is_dead() {
            b.erase(op);
        }
    }
}
