//! Fuses element-wise producers into their consumers, on tensors, where nothing aliases.
//!
//! A reshape between the two becomes quotients and remainders in the fused op's subscripts.
//! Upstream's fusion reshapes every other operand instead, which hides the ops round the consumer
//! from each other, and it has no way through a concatenation.

mod constants;
mod encode;
mod inline;
mod outputs;
mod phases;
mod sizes;
mod widened;
mod wrapping;

use crate::{
    option,
    structured::{Structured, varies},
};
use inline::{Element, Inliner, is_map};
use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, Subscript, Value, arith, scf, tensor,
};
use std::collections::HashSet;

pub static FUSE_PRODUCERS: Pass = Pass {
    name: "matrix-fuse-producers",
    summary: "Fuse element-wise ops on tensors into the kernels that read their results",
    options: &[&option::DEVICE_MEMORY],
    body: PassBody::Rewrite(fuse_all),
};

/// The ops that show a tensor's elements under other subscripts.
const VIEWS: &[OpName] = &[
    tensor::CAST,
    tensor::COLLAPSE_SHAPE,
    tensor::EXPAND_SHAPE,
    tensor::EXTRACT_SLICE,
];

fn fuse_all<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let on_device = options.flag(option::DEVICE_MEMORY);
    matrix_dialects::linalg::honour_unsigned_casts(b, module);
    outputs::drop_unused(b, module);
    phases::split_all(b, module, on_device);
    constants::fold_gathers(b, module);
    wrapping::narrow_sums(b, module);
    widened::narrow_weights(b, module);
    let spared = ops_of_contractions(module, on_device);
    outputs::detach(b, module, &spared);
    sizes::resolve_all(b, module);
    if !on_device {
        encode::encode_weights(b, module);
        encode::move_scales_out(b, module);
    }
    // A consumer comes before its producers, so that each chain is copied once.
    for op in module.walk().into_iter().rev() {
        if !module.contains(op) || op.results().is_empty() {
            continue;
        }
        let is_movable = |it: &Structured| it.is_movable() && it.has_plain_outputs();
        if op.is_dead() {
            b.erase(op);
        } else if let Some(consumer) = Structured::of(op).filter(is_movable) {
            let rule = match consumer.matrix_of_one_row() {
                Some(_) if on_device => decodes_matrix,
                Some(_) => continue,
                // The maps before another reduction join its kernel once they are on buffers.
                None if !is_map(&consumer) || spared.contains(&op) => continue,
                None if feeds_product(op) => keeps_factor_narrow,
                None => saves_traffic,
            };
            Inliner::fuse(b, &consumer, on_device, &|producer, element| {
                !spared.contains(&producer.op) && rule(&consumer, producer, element)
            });
        }
    }
    outputs::unshare(b, module);
    Ok(())
}

/// Whether a producer is better run in a map than by itself.
fn saves_traffic(map: &Structured, producer: &Structured, element: &Element) -> bool {
    let is_repeated = !map.loops().iter().all(|&i| varies(&element.subscripts, i));
    let is_last = |(tensor, subscripts): (Value, &[Subscript]), i| {
        let mut dimensions = subscripts.iter().zip(tensor.ty().shape()).rev();
        (dimensions.find(|(_, size)| *size != Some(1))).is_none_or(|(it, _)| it.varies_with(i))
    };
    // A transposition is slow to read through, so only one operand should be.
    let (output, written) = &map.outputs()[0];
    let is_transposed = !is_repeated
        && (map.loops().into_iter()).any(|i| {
            is_last((*output, written), i) && !is_last((element.tensor, &element.subscripts), i)
        });
    let is_whole = |(_, it): &&(Value, Vec<_>)| producer.loops().iter().all(|&i| varies(it, i));
    let reads_one = producer.inputs().iter().filter(is_whole).count() <= 1;
    let divides = |op: &Op| op.is_any(&[arith::DIVF, arith::DIVSI, arith::DIVUI]);
    let is_free = is_cheap(producer) && reads_one && !producer.computation().iter().any(divides);
    let is_copy = producer.computation().is_empty() && !is_transposed;
    (is_copy || readers(producer.op.result()).len() == 1)
        && producer.op.block() == map.op.block()
        && (!is_transposed || reads_one)
        && (!is_repeated || is_free)
}

fn feeds_product(map: Op) -> bool {
    let mut readers = readers(map.result()).into_iter().filter_map(Structured::of);
    readers.any(|it| it.multiply_add().is_some() && !it.reduced_loops().is_empty())
}

/// The same for a map that makes a factor. If it widens quantised integers, the contraction has to
/// find them in memory, or it would miss the 8-bit instructions.
fn keeps_factor_narrow(map: &Structured, producer: &Structured, element: &Element) -> bool {
    let [narrow, wide] = [producer, map].map(|it| it.op.result().ty().element());
    let is_whole = map.loops().iter().all(|&i| varies(&element.subscripts, i));
    let is_quantised = narrow.is_integer()
        && wide.is_integer()
        && (4..=16).contains(&narrow.bits().unwrap_or(0))
        && narrow.bits() < wide.bits();
    !(is_whole && is_quantised && !only_converts(producer)) && saves_traffic(map, producer, element)
}

/// Whether a producer is better run in a one-row product. Work on the row is not: every
/// workgroup would repeat it.
fn decodes_matrix(product: &Structured, producer: &Structured, element: &Element) -> bool {
    let varies_with = |i: &usize| varies(&element.subscripts, *i);
    let is_whole = product.loops().iter().all(varies_with);
    let reduced = product.reduced_loops();
    let is_of_matrix = (product.loops().iter()).all(|i| reduced.contains(i) || varies_with(i));
    let is_only_reader = readers(producer.op.result()).len() == 1;
    is_whole && (is_only_reader || is_cheap(producer) && widens(producer))
        || is_of_matrix && only_converts(producer)
}

fn is_cheap(producer: &Structured) -> bool {
    let is_slow = |op: &Op| op.dialect() == "math" || matches!(op.name(), arith::REMF);
    !producer.computation().iter().any(is_slow)
}

/// Whether its inputs come from narrower or fewer elements than it gives.
fn widens(producer: &Structured) -> bool {
    let bits = producer.op.result().ty().element().bits();
    producer.inputs().iter().all(|(input, subscripts)| {
        let earlier = unviewed(*input).definition().and_then(Structured::of);
        input.ty().element().bits() < bits
            || !producer.loops().iter().all(|&i| varies(subscripts, i))
            || earlier.is_some_and(|it| it.op.results().len() == 1 && only_converts(&it))
    })
}

fn only_converts(producer: &Structured) -> bool {
    let converts = |op: &Op| op.is_any(arith::EXTENSIONS) || op.is_any(arith::INTEGER_TO_FLOAT);
    producer.computation().iter().all(converts)
}

fn outermost_loop(op: Op) -> Option<Op> {
    (op.ancestors()
        .filter(|it| it.dialect() == "scf" && !it.is(scf::IF)))
    .last()
}

fn unviewed(mut tensor: Value) -> Value {
    while let Some(op) = (tensor.definition()).filter(|op| op.is_any(VIEWS)) {
        tensor = op.operand(0);
    }
    tensor
}

/// The ops that read a tensor's elements, through views or not.
fn readers(tensor: Value<'_>) -> HashSet<Op<'_>> {
    let (mut readers, mut pending) = (HashSet::new(), vec![tensor]);
    while let Some(tensor) = pending.pop() {
        for at in tensor.uses() {
            let is_linalg = at.op.dialect() == "linalg";
            let element = at.op.body().filter(|_| is_linalg).map(|it| it.arguments());
            let element = element.and_then(|it| it.get(at.operand).copied());
            if at.op.is_any(VIEWS) {
                pending.push(at.op.result());
            } else if !at.op.is(tensor::DIM) && element.is_none_or(Value::is_used) {
                readers.insert(at.op);
            }
        }
    }
    readers
}

/// The element-wise ops that the kernel of a contraction of many rows may take for its own: those
/// after it, and the extensions and transpositions before it.
fn ops_of_contractions(module: Op<'_>, leaves_one_row: bool) -> HashSet<Op<'_>> {
    let (mut ops, mut sums, mut factors) = (HashSet::new(), HashSet::new(), Vec::new());
    for it in module.walk().into_iter().filter_map(Structured::of) {
        let follows = |(operand, subscripts): &(Value, Vec<_>)| {
            sums.contains(operand) && it.loops().iter().all(|&i| varies(subscripts, i))
        };
        if it.multiply_add().is_some() && !(leaves_one_row && it.matrix_of_one_row().is_some()) {
            sums.extend(it.op.results());
            factors.extend(it.op.operands());
        } else if it.reduced_loops().is_empty() && it.operands.iter().any(follows) {
            sums.extend(it.op.results());
            ops.insert(it.op);
        }
    }
    let only_extends =
        |it: &Structured| (it.computation().iter()).all(|op| op.is_any(arith::EXTENSIONS));
    while let Some(factor) = factors.pop() {
        if let Some(it) = factor
            .definition()
            .and_then(Structured::of)
            .filter(only_extends)
            && ops.insert(it.op)
        {
            factors.extend(it.inputs().iter().map(|(input, _)| *input));
        }
    }
    ops
}
