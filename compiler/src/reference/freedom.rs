//! What a module leaves to the compiler, and what it does besides computing its results.

use matrix_dialects::{
    Builder, Op, OpName, Value, affine, arith, attr, cf, complex, linalg, llvm, math, memref, scf,
    vector,
};

const UNBOUNDED: &[OpName] = &[
    arith::DIVF,
    complex::DIV,
    math::ATANH,
    math::COSH,
    math::EXP,
    math::EXP2,
    math::EXPM1,
    math::FPOWI,
    math::LOG,
    math::LOG10,
    math::LOG1P,
    math::LOG2,
    math::POWF,
    math::RSQRT,
    math::SINH,
    math::TAN,
];

#[derive(Clone, Copy)]
pub(super) struct Freedom {
    /// Whether it has a float sum or fast-math flags. Sums may be taken in any order, and the work
    /// round them may move.
    pub may_reorder: bool,
    /// Whether it has an op whose slope is unbounded.
    pub has_poles: bool,
    /// Whether a call can leave something behind for the next.
    pub has_state: bool,
    /// Whether floats decide when a loop ends, so that on other data it might not.
    pub has_open_loops: bool,
}

impl Freedom {
    pub fn of<'c>(b: Builder<'c>, module: Op<'c>) -> Self {
        let (ops, none) = (module.walk(), b.dialect_attr("#arith.fastmath<none>"));
        let has_flags = |op: Op<'c>| op.attribute(attr::FASTMATH).is_some_and(|it| it != none);
        let is_variable = |op: &Op| {
            matches!(op.name(), memref::GLOBAL | llvm::MLIR_GLOBAL)
                && !op.has_attribute(attr::CONSTANT)
        };
        Self {
            may_reorder: ops.iter().any(|&op| has_flags(op) || is_float_sum(op)),
            has_poles: ops.iter().any(|op| op.is_any(UNBOUNDED)),
            has_state: ops.iter().any(is_variable),
            has_open_loops: ops.iter().any(|&op| branches_on_floats(op)),
        }
    }
}

/// Whether it may go round a loop again, in a function that compares floats.
pub(super) fn branches_on_floats(op: Op) -> bool {
    matches!(op.name(), scf::CONDITION | cf::COND_BR)
        && (op.enclosing_function()).is_some_and(|it| !it.find_all(arith::CMPF).is_empty())
}

fn is_float_sum(op: Op) -> bool {
    let is_float = |value: &Value| value.ty().element().is_float();
    let adds = |op: &Op| {
        op.dialect() == "complex"
            || matches!(
                op.name(),
                arith::ADDF | arith::SUBF | arith::MULF | math::FMA | vector::FMA
            )
    };
    match op.name() {
        linalg::SOFTMAX
        | vector::CONTRACT
        | vector::MULTI_REDUCTION
        | vector::OUTERPRODUCT
        | vector::REDUCTION => op.operands().iter().any(is_float),
        affine::FOR | scf::FOR | scf::PARALLEL => {
            op.results().iter().any(is_float) && op.walk().iter().any(adds)
        }
        _ if op.dialect() == "linalg" => {
            let output = op.indexing_maps().and_then(|maps| maps.last().copied());
            let reduces = output.is_some_and(|map| {
                let subscripts = map.subscripts().unwrap_or_default();
                (0..map.input_count()).any(|i| subscripts.iter().all(|it| it.as_loop() != Some(i)))
            });
            reduces && op.walk().iter().any(adds)
        }
        _ => false,
    }
}
