//! A result that is a writable argument, updated in place, is handed back without a copy.

use crate::memory::{descriptor_type, underlying_buffer};
use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, Value, attr, bufferization, builtin,
    func, llvm,
};
use std::collections::HashSet;

/// On a tensor argument that the source marks as writable. Bufferization removes upstream's mark.
pub(super) const WRITABLE: &str = "matrix.writable";

/// On a function, the argument that each result is, or -1.
pub const UPDATED_ARGUMENTS: &str = "matrix.updated_arguments";

pub static RETURN_UPDATES: Pass = Pass {
    name: "matrix-return-updates",
    summary: "Return a writable argument itself, in place of a copy that the caller owns",
    options: &[],
    body: PassBody::Rewrite(return_updates),
};

/// The functions that a module calls, or takes the address of.
pub fn called_functions(module: Op) -> HashSet<String> {
    let references = module
        .walk()
        .into_iter()
        .filter(|op| op.is(func::CALL) || op.is(func::CONSTANT));
    references
        .filter_map(|op| {
            op.attribute(attr::CALLEE)
                .or(op.attribute(attr::VALUE))?
                .string()
        })
        .collect()
}

fn return_updates<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    let called = called_functions(module);
    for function in module.find_all(func::FUNC) {
        // A caller in the module would free the argument while it still used the result.
        let is_called = function
            .symbol_name()
            .is_some_and(|name| called.contains(&name));
        let [exit] = function.find_all(func::RETURN)[..] else {
            continue;
        };
        let mut updated = vec![-1; exit.operands().len()];
        for (position, result) in exit
            .operands()
            .into_iter()
            .enumerate()
            .filter(|_| !is_called)
        {
            let Some(clone) = result.defined_by(bufferization::CLONE) else {
                continue;
            };
            let (source, argument) = (clone.operand(0), underlying_buffer(clone.operand(0)));
            if Some(argument.block()) == function.body()
                && argument.definition().is_none()
                && function
                    .argument_attribute(argument.position(), WRITABLE)
                    .is_some()
                && source == argument
                && source.ty() == result.ty()
            {
                b.move_before(exit);
                exit.set_operand(position, unowned(b, source));
                updated[position] = argument.position() as i64;
                if !result.is_used() {
                    b.erase(clone);
                }
            }
        }
        if updated.iter().any(|&it| it >= 0) {
            function.set_attribute(UPDATED_ARGUMENTS, b.i64_array_attr(&updated));
        }
    }
    Ok(())
}

/// The same elements with a null `allocation`, which the caller can free like any other.
fn unowned<'c>(b: Builder<'c>, memref: Value<'c>) -> Value<'c> {
    const CAST: OpName = builtin::UNREALIZED_CONVERSION_CAST;
    let ty = memref.ty();
    let insert = |descriptor: Value<'c>, field, position: &[i64]| {
        let changed = b.op(llvm::INSERTVALUE).operands(&[descriptor, field]);
        (changed.attribute(attr::POSITION, b.i64_array_attr(position))).value(descriptor.ty())
    };
    let null = llvm::mlir_zero(b).value(b.pointer_type());
    let mut descriptor = insert(b.cast(CAST, memref, descriptor_type(b, ty)), null, &[0]);
    // What the type fixes needn't be kept from the argument, in a register, for the whole call.
    if let Some(layout) = ty.layout() {
        let sizes = (0..).zip(ty.shape()).map(|(i, it)| (vec![3, i], it));
        let strides = (0..).zip(layout.strides).map(|(i, it)| (vec![4, i], it));
        for (position, known) in sizes.chain(strides).chain([(vec![2], layout.offset)]) {
            if let Some(number) = known {
                descriptor = insert(descriptor, b.int(b.int_type(64), number), &position);
            }
        }
    }
    b.cast(CAST, descriptor, ty)
}
