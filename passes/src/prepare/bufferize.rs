//! Tensors to buffers. A function leaves its tensor arguments as they are, and its caller owns
//! the buffers that it returns.

use super::{
    DECOMPOSE_PACKS, FREE_TEMPORARIES, RETURN_UPDATES, REVEAL_INDICES, SEPARATE_RESULTS,
    SPELL_RESULT_SIZES, UNMARK_TEMPORARIES, UNWRAP_RESULTS, WRAP_RESULTS, temporaries::MANUAL,
    updates,
};
use crate::{canonicalize::CANONICALIZE, cse::CSE, memory::final_users, option};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Pipeline, Point, attr, bufferization, func,
    memref, pipeline,
};

pub static BUFFERIZE: Pass = Pass {
    name: "matrix-bufferize",
    summary: "Turn tensors into row-major buffers, function boundaries included",
    options: &[&option::DEVICE_MEMORY],
    body: PassBody::Pipeline(pipeline),
};

pub static MARK_OWNERSHIP: Pass = Pass {
    name: "matrix-mark-ownership",
    summary: "Keep bufferization away from arguments and from buffers that the input manages",
    options: &[],
    body: PassBody::Rewrite(mark_ownership),
};

/// Upstream's `buffer-deallocation-pipeline`, with our canonicalization and our own way for temporaries.
fn deallocate() -> Pipeline {
    pipeline![
        "expand-realloc{emit-deallocs=false}",
        &CANONICALIZE,
        &FREE_TEMPORARIES,
        "ownership-based-buffer-deallocation",
        &CANONICALIZE,
        "buffer-deallocation-simplification",
        "bufferization-lower-deallocations",
        &UNMARK_TEMPORARIES,
        &CSE,
        &CANONICALIZE
    ]
}

fn pipeline(module: Op, options: &Options) -> Result<Pipeline, Failed> {
    let has_tensors = |op: &Op| {
        let signature = op
            .attribute(attr::FUNCTION_TYPE)
            .and_then(|ty| ty.ty()?.signature());
        let (inputs, results) = signature.unwrap_or_default();
        let values = op.operands().into_iter().chain(op.results());
        (values.map(|value| value.ty()).chain(inputs).chain(results)).any(|ty| ty.is_tensor())
    };
    if !module.walk().iter().any(has_tensors) {
        return Ok(pipeline![]);
    }
    Ok(pipeline![
        &MARK_OWNERSHIP,
        &WRAP_RESULTS,
        &DECOMPOSE_PACKS,
        "convert-elementwise-to-linalg",
        "convert-tensor-to-linalg",
        &CANONICALIZE,
        &SEPARATE_RESULTS,
        &SPELL_RESULT_SIZES,
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
         function-boundary-type-conversion=identity-layout-map}",
        &REVEAL_INDICES,
        &CANONICALIZE,
        // On a device, the runtime frees a call's temporaries.
        match options.flag(option::DEVICE_MEMORY) {
            true => pipeline![&CSE],
            false => pipeline![deallocate(), &RETURN_UPDATES],
        },
        "convert-bufferization-to-memref",
        &UNWRAP_RESULTS,
        &CANONICALIZE
    ])
}

fn mark_ownership<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in module.walk() {
        match op.name() {
            memref::ALLOC if hand_to_tensor(b, op).is_some() => {}
            memref::ALLOC | memref::DEALLOC => {
                op.set_attribute(MANUAL, b.unit_attr());
            }
            func::FUNC => protect_tensor_arguments(b, op),
            _ => {}
        }
    }
    Ok(())
}

/// torch-mlir makes a tensor of a buffer before its loops fill it, and never frees the buffer.
/// Once the tensor is made after the last write, the buffer can be bufferization's to manage.
fn hand_to_tensor<'c>(b: Builder<'c>, alloc: Op<'c>) -> Option<()> {
    let beside = |op: Op<'c>| op.ancestors().find(|it| it.block() == alloc.block());
    let (tensors, others): (Vec<_>, Vec<_>) = final_users(alloc.result())
        .into_iter()
        .partition(|it| it.is(bufferization::TO_TENSOR));
    let [tensor] = tensors[..] else { return None };
    let accesses = |op: &Op| {
        op.dialect() == "linalg"
            || crate::attention::is_call(b, *op)
            || matches!(op.name(), memref::COPY | memref::LOAD | memref::STORE)
    };
    (!tensor.has_attribute(attr::RESTRICT)
        && tensor.block() == alloc.block()
        && others.iter().all(accesses))
    .then_some(())?;
    let writers: Vec<_> = others.into_iter().map(beside).collect::<Option<_>>()?;
    let last = writers
        .into_iter()
        .fold(tensor, |x, y| if x.is_before(y) { y } else { x });
    tensor
        .result()
        .uses()
        .iter()
        .all(|it| beside(it.op).is_some_and(|it| last.is_before(it)))
        .then(|| {
            if last != tensor {
                b.at(Point::after(last), || b.adopt(tensor));
            }
            ["restrict", "writable"]
                .into_iter()
                .for_each(|it| tensor.set_attribute(it, b.unit_attr()));
        })
}

fn protect_tensor_arguments<'c>(b: Builder<'c>, function: Op<'c>) {
    const WRITABLE: &str = "bufferization.writable";
    let arguments = function.body().map(|body| body.arguments());
    for argument in arguments.into_iter().flatten() {
        let position = argument.position();
        match function
            .argument_attribute(position, WRITABLE)
            .map(|it| it.integer())
        {
            _ if !argument.ty().is_tensor() => {}
            None => function.set_argument_attribute(position, WRITABLE, b.bool_attr(false)),
            Some(Some(0)) => {}
            Some(_) => function.set_argument_attribute(position, updates::WRITABLE, b.unit_attr()),
        }
    }
}
