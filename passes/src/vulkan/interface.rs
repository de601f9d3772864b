//! Records each function's signature, and has its vectors and scalar results travel in buffers.

use super::{host::scalarise_shape_tensors, signature::record_signature};
use crate::{
    origin::record_origins,
    parameter::parameter,
    prepare::{read_whole, write_whole},
};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, Value, attr, builtin, cf, func, memref,
};
use matrix_runtime::Signature;

pub static SETTLE_INTERFACE: Pass = Pass {
    name: "matrix-vulkan-interface",
    summary: "Record signatures, and pass vectors and scalar results in buffers",
    options: &[],
    body: PassBody::Rewrite(settle_all),
};

fn settle_all<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    if !module.is(builtin::MODULE) {
        return Err(module.error("only a whole module can be compiled for Vulkan"));
    }
    if let Some(call) = module.find_all(func::CALL).first() {
        return Err(call.error("Vulkan code cannot call an external or a recursive function"));
    }
    record_origins(b, module);
    locate_assertions(b, module);
    scalarise_shape_tensors(b, module);
    let mut ops = module.body().into_iter().flat_map(|body| body.ops());
    ops.try_for_each(|op| match op.name() {
        func::FUNC => settle(b, op),
        memref::GLOBAL => Ok(()),
        name => Err(op.error(format!(
            "a module for Vulkan holds func.func and memref.global, not {name}"
        ))),
    })
}

/// Their messages are shown during a call, when the IR is gone.
fn locate_assertions<'c>(b: Builder<'c>, module: Op<'c>) {
    for assertion in module.find_all(cf::ASSERT) {
        let message = assertion.attribute(attr::MSG).and_then(|it| it.string());
        if let Some((message, position)) = message.zip(assertion.location().position()) {
            let located = format!("{message} (cf.assert at {position})");
            assertion.set_attribute(attr::MSG, b.string_attr(&located));
        }
    }
}

fn settle<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    let [body] = function.regions()[0][..] else {
        return Err(function.error("a function for Vulkan must be a single block"));
    };
    let exit = body.terminator().expect("a block has a terminator");
    let types = |values: Vec<_>| values.into_iter().map(Value::ty);
    let parameters = |values| {
        let refusal = |ty| function.error(format!("a Vulkan function cannot pass {ty}"));
        types(values)
            .map(|ty| parameter(ty).ok_or_else(|| refusal(ty)))
            .collect::<Result<Vec<_>, _>>()
    };
    let mut signature = Signature::new(
        function.symbol_name().unwrap_or_default(),
        parameters(body.arguments())?,
        parameters(exit.operands())?,
    );
    (signature.results.iter_mut()).for_each(|result| result.layout = None);
    record_signature(b, function, &signature);

    b.move_to(Point::start_of(body));
    b.set_location(function.location());
    for argument in body
        .arguments()
        .into_iter()
        .filter(|it| it.ty().is_vector())
    {
        let (ty, uses) = (argument.ty(), argument.uses());
        argument.set_type(ty.element().memref(&ty.shape()));
        let vector = read_whole(b, argument, ty);
        uses.iter()
            .for_each(|at| at.op.set_operand(at.operand, vector));
    }
    b.move_before(exit);
    for (position, result) in exit.operands().into_iter().enumerate() {
        let ty = result.ty();
        if !ty.is_memref() && !ty.is_tensor() {
            let buffer = b.alloc(ty.element(), &b.indices(&ty.vector_shape()));
            match ty.is_vector() {
                true => write_whole(b, result, buffer),
                false => _ = memref::store(b, result, buffer, &[]).build(),
            }
            exit.set_operand(position, buffer);
        }
    }
    b.update_function_type(function);
    Ok(())
}
