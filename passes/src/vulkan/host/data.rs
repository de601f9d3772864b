//! Rewrites the host's own dealings with data as linalg ops, which become kernels like any other.

use super::{constants::constant_value, integers::evaluate, reshapes::resolve_reshapes};
use crate::memory::{Access, View, copy, fill, generic, underlying_buffer};
use matrix_dialects::{Builder, Op, OpName, Value, attr, cf, func, memref};
use matrix_runtime::plan::Expr;
use std::collections::{HashMap, HashSet};

/// The views that show all of a dense buffer, in its own order.
const RESHAPES: &[OpName] = &[memref::CAST, memref::COLLAPSE_SHAPE, memref::EXPAND_SHAPE];

pub fn move_data_to_device<'c>(b: Builder<'c>, module: Op<'c>) {
    resolve_reshapes(b, module);
    let globals = module.find_all(memref::GLOBAL).into_iter();
    let splats: HashMap<_, _> = globals
        .filter_map(|global| Some((global.symbol_name()?, constant_value(global)?.splat()?)))
        .collect();
    let mut for_host = HashSet::new();
    for op in module.walk().into_iter().skip(1) {
        if op.ancestors().skip(1).any(|it| it.dialect() == "linalg") {
            continue;
        }
        b.move_before(op);
        let is_strided = |i| op.operand(i).ty().layout().is_some();
        match op.name() {
            memref::LOAD if is_strided(0) => load_snapshot(b, op),
            memref::STORE if is_strided(1) => store_by_kernel(b, op),
            cf::ASSERT if needs_a_kernel(op.operand(0), &mut for_host) => assert_by_kernel(b, op),
            func::RETURN => give_results_own_buffers(b, op),
            memref::GET_GLOBAL => {
                let name = op.attribute(attr::NAME).and_then(|name| name.string());
                if let Some(&element) = name.and_then(|name| splats.get(&name)) {
                    let buffer = b.alloc(op.result().ty().element(), &b.sizes(op.result()));
                    fill(b, buffer, b.constant(element));
                    b.replace(op, &[buffer]);
                }
            }
            _ => {}
        }
    }
}

/// Copies the element to a temporary of its own, where any later kernel can read it.
fn load_snapshot<'c>(b: Builder<'c>, load: Op<'c>) {
    let ty = load.result().ty();
    let snapshot = b.alloc(ty, &[]);
    generic(b, 0, &[], &Access::along(snapshot, 0, &[]), |_, _| {
        b.clone_op(load, &mut HashMap::new()).result()
    });
    b.replace(load, &[memref::load(b, snapshot, &[]).value(ty)]);
}

fn store_by_kernel<'c>(b: Builder<'c>, store: Op<'c>) {
    let indices: Vec<_> = store.operands()[2..].iter().map(|&i| b.index(i)).collect();
    let view = View::of(b, store.operand(1));
    let element = b.strided_view(view.buffer, view.position(&indices), &[], &[]);
    fill(b, element, store.operand(0));
    b.erase(store);
}

/// Whether a scalar comes from data, or from arithmetic that the host lacks. `for_host` gathers
/// the values that don't.
fn needs_a_kernel<'c>(scalar: Value<'c>, for_host: &mut HashSet<Value<'c>>) -> bool {
    let (mut seen, mut pending) = (HashSet::new(), vec![scalar]);
    while let Some(value) = pending.pop() {
        let is_new = !for_host.contains(&value) && seen.insert(value);
        let Some(op) = value.definition().filter(|_| is_new) else {
            continue;
        };
        if matches!(op.dialect(), "arith" | "math") {
            let stand_in = |operand: &Value| {
                let number = operand.constant().and_then(|it| it.integer());
                number.map_or(Expr::Variable(0), Expr::from)
            };
            let operands: Vec<_> = op.operands().iter().map(stand_in).collect();
            if op.results().len() != 1 || evaluate(op, &operands).is_none() {
                return true;
            }
            pending.extend(op.operands());
        } else if op.is(memref::LOAD) {
            return true;
        }
    }
    for_host.extend(seen);
    false
}

fn assert_by_kernel<'c>(b: Builder<'c>, assertion: Op<'c>) {
    let word = b.int_type(32);
    let unused = Access::along(b.alloc(word, &[]), 0, &[]);
    generic(b, 0, &[], &unused, |_, _| {
        b.adopt(assertion);
        b.zero(word)
    });
}

/// Makes each result the whole of an allocation that is no other result.
fn give_results_own_buffers<'c>(b: Builder<'c>, exit: Op<'c>) {
    let mut taken = HashSet::new();
    for (position, result) in exit.operands().into_iter().enumerate() {
        let mut whole = result;
        while let Some(view) = whole.definition().filter(|op| op.is_any(RESHAPES)) {
            whole = view.operand(0);
        }
        let is_dense =
            |memref: Value| memref.ty() == memref.ty().element().memref(&memref.ty().shape());
        let is_own = whole.defined_by(memref::ALLOC).is_some()
            && is_dense(whole)
            && taken.insert(underlying_buffer(result));
        if !is_own && result.ty().is_memref() {
            let buffer = b.alloc(result.ty().element(), &b.sizes(result));
            copy(b, result, buffer);
            exit.set_operand(position, buffer);
        }
    }
    b.update_function_type(exit.parent().expect("a return is in a function"));
}
