//! Gives each tensor that a called function returns, or that a loop carries, a buffer of its own.
//!
//! Upstream's bufferization knows which of a call's or a loop's results alias its operands, but not which
//! alias each other. It would update one in place, and so change another.

use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Value, attr, bufferization, func, scf, tensor,
    vector,
};
use std::collections::HashSet;

pub static SEPARATE_RESULTS: Pass = Pass {
    name: "matrix-separate-results",
    summary: "Copy a tensor that a called function returns or a loop carries, if it may share a buffer with another",
    options: &[],
    body: PassBody::Rewrite(separate_all),
};

fn separate_all<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    let calls = module.find_all(func::CALL).into_iter();
    let called: HashSet<_> = calls
        .filter_map(|call| call.attribute(attr::CALLEE)?.string())
        .collect();
    for op in module.walk() {
        let hands_on = op.parent().is_some_and(|parent| match op.name() {
            func::RETURN => parent.symbol_name().is_some_and(|it| called.contains(&it)),
            scf::CONDITION | scf::YIELD => matches!(parent.name(), scf::FOR | scf::WHILE),
            _ => false,
        });
        if hands_on {
            separate(b, op);
        }
    }
    Ok(())
}

fn separate<'c>(b: Builder<'c>, op: Op<'c>) {
    b.move_before(op);
    let mut returned = HashSet::new();
    for (position, value) in op.operands().into_iter().enumerate() {
        let shown = tensors_shown_by(value);
        if shown.is_disjoint(&returned) {
            returned.extend(shown);
        } else {
            let copy = b.op(bufferization::ALLOC_TENSOR);
            let copy = copy.operand_groups(&[&[], &[value], &[]]);
            op.set_operand(position, copy.value(value.ty()));
        }
    }
}

/// A tensor, and all whose elements it may hold without a copy.
fn tensors_shown_by(value: Value<'_>) -> HashSet<Value<'_>> {
    let (mut shown, mut pending) = (HashSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if !value.ty().is_tensor() || !shown.insert(value) {
            continue;
        }
        if let Some(op) = value.definition().filter(|&op| !overwrites_operands(op)) {
            pending.extend(op.operands());
            let blocks = op.regions().into_iter().flatten();
            pending.extend(blocks.filter_map(|it| it.yielded().get(value.position()).copied()));
        }
    }
    shown
}

/// Upstream gives such an op a new buffer if its operand is still read afterwards.
fn overwrites_operands(op: Op) -> bool {
    op.dialect() == "linalg"
        || matches!(
            op.name(),
            scf::FOR | scf::WHILE | tensor::INSERT | tensor::INSERT_SLICE | vector::TRANSFER_WRITE
        )
}
