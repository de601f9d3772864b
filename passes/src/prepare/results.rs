//! Keeps the memrefs that functions return out of upstream's deallocation, which would copy each
//! one in the callee and free the copy in the caller. They are in tuples while it runs.

use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, Point, Type, attr, bufferization,
    builtin, func,
};

pub static WRAP_RESULTS: Pass = Pass {
    name: "matrix-wrap-memref-results",
    summary: "Hide the memrefs that functions return from deallocation",
    options: &[],
    body: PassBody::Rewrite(wrap),
};

pub static UNWRAP_RESULTS: Pass = Pass {
    name: "matrix-unwrap-memref-results",
    summary: "Undo matrix-wrap-memref-results",
    options: &[],
    body: PassBody::Rewrite(|b, module, _| {
        retype_results(b, module, |ty| {
            ty.only_tuple_element().filter(|&it| is_buffer(it))
        });
        Ok(())
    }),
};

fn is_buffer(ty: Type) -> bool {
    ty.is_memref() || ty.is_unranked_memref()
}

fn signature(function: Op<'_>) -> (Vec<Type<'_>>, Vec<Type<'_>>) {
    let ty = function.attribute(attr::FUNCTION_TYPE);
    ty.and_then(|ty| ty.ty()?.signature()).unwrap_or_default()
}

fn wrap<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    // A tensor's buffer has to be handed over with its ownership.
    let may_return_tensor = |&function: &Op| {
        signature(function).1.into_iter().any(is_buffer)
            && !function.find_all(bufferization::TO_BUFFER).is_empty()
    };
    if module.find_all(func::CONSTANT).is_empty()
        && !module.find_all(func::FUNC).iter().any(may_return_tensor)
    {
        retype_results(b, module, |ty| is_buffer(ty).then(|| b.tuple_type(ty)));
    }
    Ok(())
}

fn retype_results<'c>(
    b: Builder<'c>,
    module: Op<'c>,
    new_type: impl Fn(Type<'c>) -> Option<Type<'c>>,
) {
    const CAST: OpName = builtin::UNREALIZED_CONVERSION_CAST;
    for op in module.walk() {
        match op.name() {
            func::FUNC => {
                let (inputs, results) = signature(op);
                let results: Vec<_> = results
                    .iter()
                    .map(|&it| new_type(it).unwrap_or(it))
                    .collect();
                let ty = b.function_type(&inputs, &results);
                op.set_attribute(attr::FUNCTION_TYPE, ty.to_attribute());
            }
            func::RETURN => {
                b.move_before(op);
                for (position, value) in op.operands().into_iter().enumerate() {
                    let ty = new_type(value.ty()).unwrap_or(value.ty());
                    op.set_operand(position, b.cast(CAST, value, ty));
                }
            }
            func::CALL => {
                b.move_to(Point::after(op));
                for result in op.results() {
                    let (old, uses) = (result.ty(), result.uses());
                    result.set_type(new_type(old).unwrap_or(old));
                    let as_before = b.cast(CAST, result, old);
                    uses.iter()
                        .for_each(|it| it.op.set_operand(it.operand, as_before));
                }
            }
            _ => {}
        }
    }
}
