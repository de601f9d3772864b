//! The control flow of an `llvm.func`.

use matrix_dialects::{Block, Op, Value, llvm};
use std::collections::HashSet;

/// Each block that a branch leads to, with the values that it passes.
pub(super) fn edges(op: Op<'_>) -> Vec<(Block<'_>, Vec<Value<'_>>)> {
    let groups = op
        .operand_groups()
        .into_iter()
        .skip(op.is(llvm::COND_BR).into());
    op.successors().into_iter().zip(groups).collect()
}

/// In reverse postorder, so that a definition comes before its uses.
pub(super) fn reachable_blocks(function: Op<'_>) -> Vec<Block<'_>> {
    let first = function.body().expect("the function is defined");
    let (mut order, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(first, false)]);
    while let Some((block, is_finished)) = pending.pop() {
        if is_finished {
            order.push(block);
        } else if seen.insert(block) {
            pending.push((block, true));
            let successors = block.terminator().map(Op::successors).unwrap_or_default();
            pending.extend(successors.into_iter().map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}
