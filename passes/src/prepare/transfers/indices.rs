//! Hides the indices of transfers on tensors from upstream until they are on buffers.
//!
//! Upstream's folds and bufferization conclude from equal or constant indices alone that a write
//! covers a tensor, undoes a read or misses another write. They overlook masks, permutations and
//! vectors of lower rank. From indices that they can't compare, they conclude nothing.

use crate::memory::TransferOperands;
use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, attr, builtin, vector,
};

pub static HIDE_INDICES: Pass = Pass {
    name: "matrix-hide-indices",
    summary: "Keep upstream from comparing the indices of transfers on tensors",
    options: &[],
    body: PassBody::Rewrite(hide),
};

pub static REVEAL_INDICES: Pass = Pass {
    name: "matrix-reveal-indices",
    summary: "Undo matrix-hide-indices",
    options: &[],
    body: PassBody::Rewrite(reveal),
};

const CAST: OpName = builtin::UNREALIZED_CONVERSION_CAST;

/// Marks our casts. Its number is the transfer's own, so that no two transfers share a cast.
const HIDDEN: &str = "matrix.hidden_index";

fn hide<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    reveal(b, root, options)?;
    for (number, op) in (0..).zip(root.walk()) {
        let Some(transfer) = TransferOperands::of(op) else {
            continue;
        };
        if !transfer.array.ty().is_tensor() || replaces_every_element(op, &transfer) {
            continue;
        }
        b.move_before(op);
        let first = if op.is(vector::TRANSFER_READ) { 1 } else { 2 };
        for (position, index) in (first..).zip(transfer.indices) {
            // With one operand, the cast would fold.
            let cast = b.op(CAST).operands(&[index, index]);
            let cast = cast.attribute(HIDDEN, b.i64_attr(number));
            op.set_operand(position, cast.value(index.ty()));
        }
    }
    Ok(())
}

/// Upstream is right about such a write, and saves a copy of the old elements.
fn replaces_every_element(op: Op, transfer: &TransferOperands) -> bool {
    let subscripts =
        (op.attribute(attr::PERMUTATION_MAP)).and_then(|map| map.map()?.linear_forms());
    op.is(vector::TRANSFER_WRITE)
        && transfer.mask.is_none()
        && transfer.vector.ty().shape() == transfer.array.ty().shape()
        && transfer.indices.iter().all(|it| it.is_zero())
        && subscripts.is_some_and(|all| (0..).zip(all).all(|(i, at)| at.as_input() == Some(i)))
}

fn reveal<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for cast in root.find_all(CAST) {
        if cast.has_attribute(HIDDEN) {
            b.replace(cast, &[cast.operand(0)]);
        }
    }
    Ok(())
}
