//! Power's back end passes each narrow part of an array in a doubleword, but reserves only the part's own size.
//! The last arguments then overwrite the caller's stack. It passes a struct the same way, and counts that right.

use matrix_dialects::{
    Builder, Failed, LlvmType, Op, Options, Pass, PassBody, Point, Type, attr, llvm,
};

pub static WRAP_ARRAYS: Pass = Pass {
    name: "matrix-ppc-wrap-arrays",
    summary: "Pass the LLVM dialect's arrays of narrow elements in structs",
    options: &[],
    body: PassBody::Rewrite(wrap_arrays),
};

const VECTOR_BITS: i64 = 128;

fn wrap_arrays<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let wrapped = |ty: Type<'c>| match ty.llvm() {
        Some(LlvmType::Array { element, .. }) if has_narrow_parts(element) => b.struct_type(&[ty]),
        _ => ty,
    };
    let on_member = |name| b.op(name).attribute(attr::POSITION, b.i64_array_attr(&[0]));
    for op in root.walk() {
        let (signature, arguments) = match op.name() {
            llvm::FUNC => ("function_type", op.body().map(|it| it.arguments())),
            llvm::CALL | llvm::INVOKE => {
                ("var_callee_type", op.operand_groups().into_iter().next())
            }
            _ => continue,
        };
        if let Some(ty) = op.attribute(signature).and_then(|it| it.ty()) {
            op.set_attribute(signature, ty.map_llvm_inputs(wrapped).to_attribute());
        }
        for (i, argument) in arguments.into_iter().flatten().enumerate() {
            let (array, wrapper) = (argument.ty(), wrapped(argument.ty()));
            if wrapper == array {
                continue;
            }
            b.move_before(op);
            if let Some(entry) = op.body() {
                b.move_to(Point::start_of(entry));
                let member = || {
                    on_member(llvm::EXTRACTVALUE)
                        .operands(&[argument])
                        .value(array)
                };
                argument.retype(wrapper, member);
            } else {
                let empty = llvm::mlir_poison(b).value(wrapper);
                let filled = on_member(llvm::INSERTVALUE).operands(&[empty, argument]);
                op.set_operand(i, filled.value(wrapper));
            }
        }
    }
    Ok(())
}

/// Floats, doubles and whole vector registers are counted right, and C's own arrays of them keep their convention.
fn has_narrow_parts(ty: Type) -> bool {
    match ty.llvm() {
        Some(LlvmType::Array { element, .. }) => has_narrow_parts(element),
        Some(LlvmType::Struct { fields, .. }) => fields.into_iter().any(has_narrow_parts),
        Some(_) => false,
        None => match ty.element().bits() {
            Some(bits) if ty.element().is_float() => bits < 32,
            Some(bits @ (8 | 16 | 32)) if ty.is_vector() => {
                ty.vector_shape()[0] * i64::from(bits) != VECTOR_BITS
            }
            bits => bits < Some(64),
        },
    }
}
