//! What an object exports: each public function, and a C wrapper for it.

use crate::sme;
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, Value, attr, func, llvm,
};
use std::collections::HashSet;

/// What the name of a public function's C wrapper starts with.
pub const C_WRAPPER_PREFIX: &str = "_mlir_ciface_";

pub const WANTS_WRAPPER: &str = "llvm.emit_c_interface";
const INTERNAL: &str = "#llvm.linkage<internal>";

pub static CHOOSE_EXPORTS: Pass = Pass {
    name: "matrix-choose-exports",
    summary: "Ask for a C wrapper for each public function, and make the others internal",
    options: &[],
    body: PassBody::Rewrite(choose_exports),
};

pub static FINISH_WRAPPERS: Pass = Pass {
    name: "matrix-finish-wrappers",
    summary: "Make C wrappers callable from ordinary code: not streaming, and without ZA",
    options: &[],
    body: PassBody::Rewrite(finish_wrappers),
};

fn symbols(module: Op) -> Vec<Op> {
    module.body().map(|body| body.ops()).unwrap_or_default()
}

fn choose_exports<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    let names: HashSet<_> = symbols(module)
        .iter()
        .filter_map(|op| op.symbol_name())
        .collect();
    let internal = b.dialect_attr(INTERNAL);
    for function in symbols(module)
        .into_iter()
        .filter(|op| op.is(func::FUNC) && op.body().is_some())
    {
        let visibility = function
            .attribute(attr::SYM_VISIBILITY)
            .and_then(|it| it.string());
        let wrapper = format!(
            "{C_WRAPPER_PREFIX}{}",
            function.symbol_name().unwrap_or_default()
        );
        if visibility.is_some_and(|visibility| visibility != "public") {
            if !function.has_attribute("llvm.linkage") && !function.has_attribute(WANTS_WRAPPER) {
                function.set_attribute("llvm.linkage", internal);
            }
        } else if names.contains(&wrapper) {
            return Err(function.error(format!("the name of its C wrapper, '{wrapper}', is taken")));
        } else if !sme::has_scalable_signature(function) {
            function.set_attribute(WANTS_WRAPPER, b.unit_attr());
            extend_narrow_result(b, function);
        }
    }
    Ok(())
}

/// A C caller may read the whole register in which a narrow integer is returned.
fn extend_narrow_result<'c>(b: Builder<'c>, function: Op<'c>) {
    let signature = function
        .attribute(attr::FUNCTION_TYPE)
        .and_then(|ty| ty.ty()?.signature());
    if let Some((_, results)) = signature
        && let [result] = results[..]
        && result.is_integer()
        && result.bits() < Some(64)
        && !function.has_attribute(attr::RES_ATTRS)
    {
        let extension = if result.bits() == Some(1) {
            "llvm.zeroext"
        } else {
            "llvm.signext"
        };
        let attributes = b.dictionary_attr(&[(extension, b.unit_attr())]);
        function.set_attribute(attr::RES_ATTRS, b.array_attr(&[attributes]));
    }
}

/// Upstream copies a function's attributes to its wrapper.
fn finish_wrappers<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    let wrapped = symbols(module)
        .into_iter()
        .filter(|op| op.has_attribute(WANTS_WRAPPER) && op.body().is_some());
    let names: HashSet<_> = wrapped
        .filter_map(|op| Some(format!("{C_WRAPPER_PREFIX}{}", op.symbol_name()?)))
        .collect();
    for wrapper in symbols(module) {
        let Some(name) = wrapper.symbol_name().filter(|name| names.contains(name)) else {
            continue;
        };
        let needs_za = sme::shares_za(wrapper);
        sme::remove_attributes(wrapper);
        if needs_za {
            hide_behind_new_wrapper(b, wrapper, &name);
            sme::mark_owner(b, wrapper);
        }
    }
    Ok(())
}

/// Gives a function's name to a new one that only calls it.
fn hide_behind_new_wrapper<'c>(b: Builder<'c>, inner: Op<'c>, name: &str) {
    let Some(body) = inner.body() else { return };
    b.move_before(inner);
    let outer = b
        .op(llvm::FUNC)
        .attributes(&inner.attributes())
        .regions(1)
        .build();
    let hidden = b.fresh_symbol(&format!("{name}.owner"));
    inner.set_attribute(attr::SYM_NAME, b.string_attr(&hidden));
    inner.set_attribute(attr::LINKAGE, b.dialect_attr(INTERNAL));

    let entry = outer.append_block(0);
    let arguments: Vec<_> = body
        .arguments()
        .iter()
        .map(|it| entry.add_argument(it.ty()))
        .collect();
    let results: Vec<_> = body.yielded().into_iter().map(Value::ty).collect();
    b.move_to(Point::EndOf(entry));
    let call = llvm::call(b, &arguments, &[], b.i32_array_attr(&[]))
        .results(&results)
        .attribute(attr::CALLEE, b.symbol_attr(&hidden))
        .build();
    b.op(llvm::RETURN).operands(&call.results()).build();
}
