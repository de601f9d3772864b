//! Which arguments a function may write to. In doubt, it may.

use std::collections::{HashMap, HashSet};

use matrix_dialects::{Attribute, Op, Value, attr, bufferization, func, llvm, memref, ml_program};

pub(super) fn written_arguments<'c>(
    function: Op<'c>,
    defined: &HashMap<String, Op<'c>>,
) -> Vec<bool> {
    let written = |argument: Value<'c>| {
        let writable = function.argument_attribute(argument.position(), "bufferization.writable");
        match argument.ty() {
            ty if ty.is_tensor() => writable
                .and_then(Attribute::integer)
                .is_some_and(|flag| flag != 0),
            ty => ty.is_memref() && may_write(argument, function, defined),
        }
    };
    let arguments = function
        .body()
        .into_iter()
        .flat_map(|body| body.arguments());
    arguments.map(written).collect()
}

/// Whether calls leave something behind in globals, and so must not overlap.
pub(super) fn changes_globals<'c>(module: Op<'c>, defined: &HashMap<String, Op<'c>>) -> bool {
    let mut mutable = module.find_all(memref::GLOBAL);
    mutable.retain(|it| !it.has_attribute(attr::CONSTANT));
    let mutable: HashSet<_> = mutable.into_iter().filter_map(Op::symbol_name).collect();
    module.walk().into_iter().any(|op| match op.name() {
        memref::GET_GLOBAL => {
            let is_mutable = op
                .attribute(attr::NAME)
                .and_then(Attribute::string)
                .is_some_and(|it| mutable.contains(&it));
            // A function that returns the global hands it to any of its callers.
            is_mutable && may_write(op.result(), module, defined)
        }
        llvm::MLIR_GLOBAL => {
            !op.has_attribute(attr::CONSTANT) && !op.has_attribute(attr::THREAD_LOCAL_)
        }
        name => matches!(
            name,
            ml_program::GLOBAL_STORE | ml_program::GLOBAL_STORE_GRAPH
        ),
    })
}

fn may_write<'c>(buffer: Value<'c>, function: Op<'c>, defined: &HashMap<String, Op<'c>>) -> bool {
    let is_buffer = |value: &Value| value.ty().is_memref() || value.ty().is_unranked_memref();
    let (mut pending, mut seen) = (vec![buffer], HashSet::new());
    while let Some(alias) = pending.pop() {
        if !seen.insert(alias) {
            continue;
        }
        for op in alias.uses().into_iter().map(|usage| usage.op) {
            let effects = op.effects();
            let mut own = effects
                .iter()
                .filter(|effect| effect.buffer.is_none_or(|buffer| buffer == alias));
            let views: Vec<Value> = op.results().into_iter().filter(is_buffer).collect();
            match op.name() {
                func::CALL => {
                    let Some(body) = super::sizes::callee(op, defined).and_then(Op::body) else {
                        return true;
                    };
                    let pairs = op.operands().into_iter().zip(body.arguments());
                    pending.extend(pairs.filter(|pair| pair.0 == alias).map(|pair| pair.1));
                }
                func::RETURN if op.parent() == Some(function) => {}
                bufferization::TO_TENSOR if op.attribute(attr::WRITABLE).is_none() => {}
                _ if own.clone().any(|effect| effect.writes) => return true,
                memref::DIM | memref::RANK => {}
                _ if op.dialect() == "memref" && !views.is_empty() => pending.extend(views),
                _ if op.dialect() == "linalg" => {}
                _ if own.next().is_some()
                    && op.regions().is_empty()
                    && op.dialect() != "bufferization" => {}
                _ => return true,
            }
        }
    }
    false
}
