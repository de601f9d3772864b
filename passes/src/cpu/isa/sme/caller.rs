//! Lets the function round a contraction hold ZA and streaming mode, so that a loop enters them once.

use crate::{
    cpu::{KERNEL_STEM, attention::is_in_block, writeback::calls_libm},
    sme::{has_own_state, lends_za, mark_owner},
};
use matrix_dialects::{Builder, Op, OpName, affine, attr, func, llvm, scf, vector};

const LOOPS: &[OpName] = &[
    affine::FOR,
    scf::FOR,
    scf::FORALL,
    scf::PARALLEL,
    scf::WHILE,
];

/// Whether a kernel that is called at the insertion point can use its caller's ZA.
pub fn lends_state(b: Builder) -> bool {
    let enclosing: Vec<_> = b.point().block().parent().ancestors().collect();
    let Some(&function) = enclosing.iter().find(|op| op.is(func::FUNC)) else {
        return false;
    };
    // A block of attention repays a change of mode, and its softmax is faster on NEON.
    let mut loops = enclosing.iter().filter(|op| op.is_any(LOOPS));
    if loops.nth(is_in_block(b).into()).is_some() && can_stream(function) {
        mark_owner(b, function);
    }
    lends_za(function)
}

/// Whether a function says nothing of SME itself, and would never have to leave streaming mode
/// for a call, which costs more than entering it for each contraction.
fn can_stream(function: Op) -> bool {
    let stays = |op: &Op| match op.dialect() {
        "func" => op.is(func::FUNC) || op.is(func::RETURN) || is_kernel_call(*op),
        "math" => !calls_libm(*op),
        "vector" => !op.is(vector::PRINT),
        "llvm" => op.is(llvm::INTTOPTR) || op.is(llvm::GETELEMENTPTR),
        dialect => !dialect.starts_with("arm_"),
    };
    !has_own_state(function)
        && (function.walk().iter()).all(|op| stays(op) && !has_bf16_vector(*op))
}

fn is_kernel_call(op: Op) -> bool {
    let callee = op.attribute(attr::CALLEE).and_then(|it| it.string());
    callee.is_some_and(|name| name.starts_with(KERNEL_STEM))
}

/// LLVM can't select some operations on fixed-size vectors of `bf16` in streaming mode.
fn has_bf16_vector(op: Op) -> bool {
    let mut types = op
        .operands()
        .into_iter()
        .chain(op.results())
        .map(|it| it.ty());
    types.any(|ty| ty.is_vector() && ty.element().is_bf16())
}
