//! Which float ops a driver may rewrite. Unless an op is decorated `NoContraction`, Vulkan lets it
//! be fused and reassociated, and drivers do both.

use crate::fast_math::may_be_rewritten;
use matrix_dialects::{Builder, Op, OpName, arith, math, spirv};

/// On a `spirv` op that is to stay undecorated.
const RELAXED: &str = "matrix.relaxed";

const ARITHMETIC: &[(OpName, OpName)] = &[
    (arith::ADDF, spirv::F_ADD),
    (arith::SUBF, spirv::F_SUB),
    (arith::MULF, spirv::F_MUL),
    (arith::DIVF, spirv::F_DIV),
    (math::FMA, spirv::GL_FMA),
];

/// Converts the ops whose fast-math flags free them, since upstream's conversion drops the flags.
pub fn convert_relaxed<'c>(b: Builder<'c>, function: Op<'c>) {
    let relaxed = function.walk().into_iter().filter_map(|op| {
        let &(_, instruction) = ARITHMETIC.iter().find(|&&(name, _)| op.is(name))?;
        let is_spirv_type = matches!(op.result().ty().vector_shape()[..], [] | [2..=4]);
        (is_spirv_type && may_be_rewritten(op)).then_some((op, instruction))
    });
    for (op, instruction) in relaxed.collect::<Vec<_>>() {
        b.move_before(op);
        let new = b.op(instruction).operands(&op.operands());
        let new = new
            .attribute(RELAXED, b.unit_attr())
            .value(op.result().ty());
        b.replace(op, &[new]);
    }
}

/// Decorates all the other arithmetic of a converted function.
pub fn forbid_contraction<'c>(b: Builder<'c>, function: Op<'c>) {
    for op in function.walk() {
        if op.has_attribute(RELAXED) {
            op.remove_attribute(RELAXED);
        } else if ARITHMETIC.iter().any(|&(_, name)| op.is(name)) {
            op.set_attribute("no_contraction", b.unit_attr());
        }
    }
}
