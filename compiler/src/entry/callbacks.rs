//! Calls from loaded code to the runtime: for threads, and for host functions. They go through
//! pointers that the loader fills in, so that no symbol of the host has to be exported.

use matrix_dialects::{Builder, Op, Point, Type, Value, arith, attr, builtin, func, llvm};
use matrix_passes::PARALLEL_FOR;
use matrix_runtime::cpu::CALLBACKS;

use super::{
    frame::{Frame, load, word},
    set_linkage,
};
use crate::interface::{Interface, function_types};

/// The places in the table.
const THREADS: i32 = 0;
const HOST: i32 = 1;

pub(crate) fn add_callbacks<'c>(b: Builder<'c>, interface: &Interface) {
    let ty = b.dialect_type("!llvm.array<2 x i64>");
    let attributes = [
        ("sym_name", b.string_attr(CALLBACKS)),
        ("global_type", ty.to_attribute()),
        ("linkage", b.dialect_attr("#llvm.linkage<external>")),
        (
            "value",
            b.splat_attr(b.int_type(64).tensor(&[2]), b.i64_attr(0)),
        ),
    ];
    b.at(b.end_of_module(), || {
        b.op(llvm::MLIR_GLOBAL)
            .attributes(&attributes)
            .regions(1)
            .build()
    });

    if let Some(serial) = b.symbol(PARALLEL_FOR) {
        redefine(
            b,
            serial,
            &[b.pointer_type(), b.pointer_type(), b.int_type(64)],
            |mut arguments| {
                arguments[0] = b.cast(
                    builtin::UNREALIZED_CONVERSION_CAST,
                    arguments[0],
                    b.pointer_type(),
                );
                call_back(b, THREADS, &arguments, &[]);
                Vec::new()
            },
        );
    }
    for (number, signature) in (0..).zip(&interface.host_functions) {
        let Some(declaration) = b.symbol(&signature.name) else {
            continue;
        };
        let (inputs, outputs) = function_types(declaration);
        redefine(b, declaration, &inputs, |arguments| {
            let mut frame = Frame::on_stack(b, &[&inputs[..], &outputs].concat());
            arguments.into_iter().for_each(|it| frame.write(it));
            let status = call_back(
                b,
                HOST,
                &[b.index(number).to_int(64), frame.start],
                &[b.int_type(64)],
            );
            let has_succeeded = b
                .index(b.cast(arith::INDEX_CAST, status.result(), b.index_type()))
                .equals(0);
            b.assert(
                has_succeeded,
                &format!("the host function @{} failed", signature.name),
            );
            outputs.into_iter().map(|ty| frame.read(ty)).collect()
        });
    }
}

/// Gives a function another body, or its first.
fn redefine<'c>(
    b: Builder<'c>,
    function: Op<'c>,
    inputs: &[Type<'c>],
    body: impl FnOnce(Vec<Value<'c>>) -> Vec<Value<'c>>,
) {
    let entry = function.body().unwrap_or_else(|| {
        let entry = function.append_block(0);
        inputs.iter().for_each(|&ty| _ = entry.add_argument(ty));
        entry
    });
    b.move_to(Point::EndOf(entry));
    b.set_location(function.location());
    entry.ops().into_iter().rev().for_each(|op| b.erase(op));
    let results = body(entry.arguments());
    b.op(if function.is(llvm::FUNC) {
        llvm::RETURN
    } else {
        func::RETURN
    })
    .operands(&results)
    .build();
    set_linkage(b, function, "internal");
}

fn call_back<'c>(
    b: Builder<'c>,
    place: i32,
    arguments: &[Value<'c>],
    results: &[Type<'c>],
) -> Op<'c> {
    let table = llvm::mlir_addressof(b, b.symbol_attr(CALLBACKS));
    let callback = load(
        b,
        word(b, table.value(b.pointer_type()), place),
        b.pointer_type(),
    );
    let call = b
        .op(llvm::CALL)
        .operand_groups(&[&[&[callback], arguments].concat(), &[]]);
    call.attribute(attr::OP_BUNDLE_SIZES, b.i32_array_attr(&[]))
        .results(results)
        .build()
}
