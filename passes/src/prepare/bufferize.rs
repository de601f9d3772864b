//! Tensors to buffers. A function leaves its tensor arguments as they are, and its caller owns
//! the buffers that it returns.

use super::{
    DECOMPOSE_PACKS, RETURN_UPDATES, REVEAL_INDICES, SEPARATE_RESULTS, SPELL_RESULT_SIZES,
    UNWRAP_RESULTS, WRAP_RESULTS, updates,
};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody};

pub static BUFFERIZE: Pass = Pass {
    name: "matrix-bufferize",
    summary: "Turn tensors into row-major buffers, function boundaries included",
    options: &["device-memory"],
    body: PassBody::Pipeline(pipeline),
};

pub static MARK_OWNERSHIP: Pass = Pass {
    name: "matrix-mark-ownership",
    summary: "Keep bufferization away from arguments and from buffers that the input manages",
    options: &[],
    body: PassBody::Rewrite(mark_ownership),
};

fn pipeline(module: Op, options: &Options) -> Result<String, Failed> {
    let has_tensors = |op: &Op| {
        let signature = op
            .attribute("function_type")
            .and_then(|ty| ty.ty()?.signature());
        let (inputs, results) = signature.unwrap_or_default();
        let values = op.operands().into_iter().chain(op.results());
        (values.map(|value| value.ty()).chain(inputs).chain(results)).any(|ty| ty.is_tensor())
    };
    if !module.walk().iter().any(has_tensors) {
        return Ok(String::new());
    }
    let with_deallocation = format!("buffer-deallocation-pipeline,{}", RETURN_UPDATES.name);
    Ok([
        MARK_OWNERSHIP.name,
        WRAP_RESULTS.name,
        DECOMPOSE_PACKS.name,
        "convert-elementwise-to-linalg",
        "convert-tensor-to-linalg",
        "canonicalize",
        SEPARATE_RESULTS.name,
        SPELL_RESULT_SIZES.name,
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
         function-boundary-type-conversion=identity-layout-map}",
        REVEAL_INDICES.name,
        "canonicalize",
        // On a device, the runtime frees a call's temporaries.
        match options.flag("device-memory").map_err(|e| module.error(e))? {
            true => "cse",
            false => &with_deallocation,
        },
        "convert-bufferization-to-memref",
        UNWRAP_RESULTS.name,
        "canonicalize",
    ]
    .join(","))
}

fn mark_ownership<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in module.walk() {
        match op.name() {
            "memref.alloc" | "memref.dealloc" => {
                op.set_attribute("bufferization.manual_deallocation", b.unit_attr());
            }
            "func.func" => protect_tensor_arguments(b, op),
            _ => {}
        }
    }
    Ok(())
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
