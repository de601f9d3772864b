//! What fast-math flags let a Vulkan driver do, in MLIR's spelling and in LLVM's.

use matrix_dialects::{Op, Value, arith, llvm};

/// Whether an op can go without `NoContraction`, which lets a driver both fuse and reassociate it.
/// `contract` alone frees only the halves of a multiply-add.
pub(crate) fn may_be_rewritten(op: Op) -> bool {
    let may_fuse = |op: Op| op.fast_math().is_some_and(|it| it.allows_contraction());
    let is_product = |op: Op| matches!(op.name(), arith::MULF | llvm::FMUL) && may_fuse(op);
    let is_sum = |op: Op| {
        matches!(
            op.name(),
            arith::ADDF | arith::SUBF | llvm::FADD | llvm::FSUB
        ) && may_fuse(op)
    };
    let mut terms = op.operands().into_iter().filter_map(Value::definition);
    op.allows_reassociation()
        || is_sum(op) && terms.any(is_product)
        || is_product(op) && op.result().uses().iter().any(|at| is_sum(at.op))
}
