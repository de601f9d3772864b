//! What a module leaves to the compiler, and what it does besides computing its results.

use matrix_dialects::{Builder, Op, Value};

const UNBOUNDED: &[&str] = &[
    "arith.divf",
    "complex.div",
    "math.atanh",
    "math.cosh",
    "math.exp",
    "math.exp2",
    "math.expm1",
    "math.fpowi",
    "math.log",
    "math.log10",
    "math.log1p",
    "math.log2",
    "math.powf",
    "math.rsqrt",
    "math.sinh",
    "math.tan",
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
        let has_flags = |op: Op<'c>| op.attribute("fastmath").is_some_and(|it| it != none);
        let is_variable = |op: &Op| {
            matches!(op.name(), "memref.global" | "llvm.mlir.global")
                && !op.has_attribute("constant")
        };
        Self {
            may_reorder: ops.iter().any(|&op| has_flags(op) || is_float_sum(op)),
            has_poles: ops.iter().any(|op| UNBOUNDED.contains(&op.name())),
            has_state: ops.iter().any(is_variable),
            has_open_loops: ops.iter().any(|&op| branches_on_floats(op)),
        }
    }
}

/// Whether it may go round a loop again, in a function that compares floats.
pub(super) fn branches_on_floats(op: Op) -> bool {
    matches!(op.name(), "scf.condition" | "cf.cond_br")
        && (op.enclosing_function()).is_some_and(|it| !it.find_all("arith.cmpf").is_empty())
}

fn is_float_sum(op: Op) -> bool {
    let is_float = |value: &Value| value.ty().element().is_float();
    let adds = |op: &Op| {
        op.dialect() == "complex"
            || matches!(
                op.name(),
                "arith.addf" | "arith.subf" | "arith.mulf" | "math.fma" | "vector.fma"
            )
    };
    match op.name() {
        "linalg.softmax"
        | "vector.contract"
        | "vector.multi_reduction"
        | "vector.outerproduct"
        | "vector.reduction" => op.operands().iter().any(is_float),
        "affine.for" | "scf.for" | "scf.parallel" => {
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
