//! How the runtime and compiled code call each other. `matrix_runtime::cpu` describes the frames.

mod callbacks;
mod frame;
mod offers;

pub(crate) use callbacks::add_callbacks;
pub(crate) use offers::accept_offers;

use std::collections::HashMap;

use matrix_dialects::{Builder, Op, Value, arith, attr, llvm};
use matrix_passes::to_llvm::STATUS_IN_FRAME;
use matrix_runtime::cpu::ENTRY;

use crate::interface::{Interface, function_types, public_functions};
use frame::Frame;

/// Adds the one entry point to a module on buffers. The functions become internal, so that one called
/// `main` or `read` does not meet the C library's.
pub(crate) fn add_entry<'c>(b: Builder<'c>, module: Op<'c>, interface: &Interface) {
    let functions: HashMap<String, Op> = public_functions(module).collect();
    let entry = b.function(ENTRY, &[b.int_type(64), b.pointer_type()], |arguments| {
        let chosen = b.index(b.cast(arith::INDEX_CAST, arguments[0], b.index_type()));
        for (number, signature) in (0..).zip(interface.signatures()) {
            b.when(chosen.equals(number), || {
                call(b, Frame::at(b, arguments[1]), functions[&signature.name])
            });
        }
        Vec::new()
    });
    entry.set_attribute(STATUS_IN_FRAME, b.unit_attr());
    set_linkage(b, entry, "external");
    for (name, function) in functions {
        if interface.function(Some(&name)).is_ok() {
            set_linkage(b, function, "internal");
        }
    }
}

/// A function with a linkage of its own gets no C wrapper.
fn set_linkage<'c>(b: Builder<'c>, function: Op<'c>, linkage: &str) {
    let linkage = b.dialect_attr(&format!("#llvm.linkage<{linkage}>"));
    if function.is(llvm::FUNC) {
        return function.set_attribute(attr::LINKAGE, linkage);
    }
    function.set_attribute("llvm.linkage", linkage);
    function.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
}

fn call<'c>(b: Builder<'c>, mut frame: Frame<'c>, function: Op<'c>) {
    let ((inputs, outputs), offered) = (function_types(function), offers::accepted_by(function));
    let own_inputs = &inputs[..inputs.len() - 2 * offered.len()];
    let mut arguments: Vec<Value> = own_inputs.iter().map(|&ty| frame.read(ty)).collect();
    for result in offered {
        arguments.extend(frame.after(&outputs[..result]).offer());
    }
    let call = match function.name() {
        llvm::FUNC => llvm::call(b, &arguments, &[], b.i32_array_attr(&[]))
            .results(&outputs)
            .attribute(
                attr::CALLEE,
                b.symbol_attr(&function.symbol_name().unwrap_or_default()),
            )
            .build(),
        _ => b.call(function, &arguments),
    };
    call.set_attribute(attr::NO_INLINE, b.unit_attr());
    call.results()
        .into_iter()
        .for_each(|result| frame.write(result));
}
