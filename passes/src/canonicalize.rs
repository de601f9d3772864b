//! Upstream's canonicalization, with one of its patterns replaced. Every pipeline of ours runs this instead.
//!
//! Upstream turns `contract(a, b, 0) + c` into `contract(a, b, c)`. But it also puts `c` for a factor that
//! is the same zero, and takes a contraction of any kind for a sum.

use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, arith, attr, pipeline, vector,
};
use std::collections::HashMap;

pub static CANONICALIZE: Pass = Pass {
    name: "matrix-canonicalize",
    summary: "Canonicalize, without the pattern of upstream's that changes a contraction's result",
    options: &[],
    body: PassBody::Pipeline(|root, _| {
        Ok(match root.find_all(vector::CONTRACT).is_empty() {
            true => "canonicalize".into(),
            false => pipeline![WITHOUT_ADDENDS, &FOLD_ADDENDS, WITHOUT_ADDENDS],
        })
    }),
};

pub static FOLD_ADDENDS: Pass = Pass {
    name: "matrix-fold-addends",
    summary: "Start a vector.contract from what is added to it, if it starts from zero",
    options: &[],
    body: PassBody::Rewrite(fold_addends),
};

const WITHOUT_ADDENDS: &str = "canonicalize{disable-patterns=\
    CanonicalizeContractAdd<mlir::arith::AddFOp>,CanonicalizeContractAdd<mlir::arith::AddIOp>}";

const ACCUMULATOR: usize = 2;

fn fold_addends<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let is_sum_from_zero = |contract: &Op<'c>| {
        let kind = contract.attribute(attr::KIND);
        kind.is_none_or(|it| it == b.dialect_attr("#vector.kind<add>"))
            && contract.operand(ACCUMULATOR).is_zero()
    };
    let is_addition = |op: &Op| matches!(op.name(), arith::ADDF | arith::ADDI);
    for op in root.walk().into_iter().filter(is_addition) {
        let sum = |i| {
            op.operand(i)
                .defined_by(vector::CONTRACT)
                .filter(is_sum_from_zero)
        };
        if let Some((contract, addend)) = (0..2).find_map(|i| Some((sum(i)?, op.operand(1 - i)))) {
            b.move_before(op);
            let folded = b.clone_op(contract, &mut HashMap::new());
            folded.set_operand(ACCUMULATOR, addend);
            b.replace(op, &[folded.result()]);
        }
    }
    Ok(())
}
