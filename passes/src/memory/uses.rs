//! Who reads and writes a buffer. Every rewrite that drops or moves a write asks here, and asks the
//! IR as it is then: views count as their buffer, and each operand counts by itself.

use super::{LoopNest, VIEWS, underlying_buffer};
use matrix_dialects::{Op, Use, Value, memref, vector};

/// The operands that are a memref or a view of it, other than to take a view or a size.
fn final_uses(memref: Value<'_>) -> Vec<Use<'_>> {
    let (mut uses, mut pending) = (Vec::new(), vec![memref]);
    while let Some(view) = pending.pop() {
        for at in view.uses() {
            if at.op.is_any(VIEWS) {
                pending.push(at.op.results()[0]);
            } else if !at.op.is(memref::DIM) {
                uses.push(at);
            }
        }
    }
    uses
}

/// The ops that use a memref or a view of it, once for each operand.
pub fn final_users(memref: Value<'_>) -> Vec<Op<'_>> {
    final_uses(memref).into_iter().map(|at| at.op).collect()
}

/// All that reaches the elements of the allocation that a memref shows. Any other buffer has users
/// that can't be listed.
fn allocation_uses(memref: Value<'_>) -> Option<Vec<Use<'_>>> {
    let buffer = underlying_buffer(memref);
    (buffer.definition()).filter(|op| matches!(op.name(), memref::ALLOC | memref::ALLOCA))?;
    let mut uses = final_uses(buffer);
    uses.retain(|at| !at.op.is(memref::DEALLOC));
    Some(uses)
}

/// Whether nothing but these operands reaches the allocation that a memref shows.
pub fn is_only_used_at<'c>(memref: Value<'c>, operands: &[Use<'c>]) -> bool {
    allocation_uses(memref).is_some_and(|uses| uses.iter().all(|at| operands.contains(at)))
}

/// Whether what some ops of one block leave in an allocation is seen by nothing: neither by another
/// op, nor by themselves on a later trip of a loop.
pub fn is_only_used_by<'c>(memref: Value<'c>, ops: &[Op<'c>]) -> bool {
    allocation_uses(memref).is_some_and(|uses| {
        let is_new_each_time = |at: &Use| at.op.block() == Some(underlying_buffer(memref).block());
        uses.iter().all(|at| ops.contains(&at.op))
            && (uses.iter().all(is_new_each_time) || is_overwritten_first(&uses))
    })
}

/// Whether the earliest of these uses of a buffer sets every element that the others can read.
fn is_overwritten_first(uses: &[Use]) -> bool {
    let earlier = |x: Op, y: Op| x.is_before(y);
    let Some(first) = (uses.iter()).find(|at| !uses.iter().any(|other| earlier(other.op, at.op)))
    else {
        return true;
    };
    let written = first.op.operand(first.operand);
    let covers =
        |at: &Use| written == underlying_buffer(written) || written == at.op.operand(at.operand);
    overwrites(*first)
        && (uses.iter()).all(|at| at == first || earlier(first.op, at.op) && covers(at))
}

/// Whether an op sets all of this operand, whatever it held.
fn overwrites(at: Use) -> bool {
    LoopNest::of(at.op).is_some_and(|nest| {
        let loops = nest.operands[at.operand]
            .access()
            .and_then(|it| it.plain_loops());
        at.operand >= nest.input_count()
            && !nest.body.arguments()[at.operand].is_used()
            && loops.is_some_and(|loops| loops.len() == nest.loops)
    })
}

/// Whether `op`, or an op after it in its block, may read the buffer that a memref shows.
pub fn is_read_from<'c>(op: Op<'c>, memref: Value<'c>) -> bool {
    let is_later = |user: Op<'c>| user.ancestors().any(|it| it == op || op.is_before(it));
    let only_writes = |at: Use| at.op.is(vector::TRANSFER_WRITE) || overwrites(at);
    allocation_uses(memref).is_none_or(|uses| {
        uses.into_iter()
            .any(|at| is_later(at.op) && !only_writes(at))
    })
}
