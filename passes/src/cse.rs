//! Upstream's elimination of common subexpressions, kept from the op inside a `vector.mask`. It would
//! replace that with an earlier one that has no mask. Every pipeline of ours runs this instead.

use crate::option;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, pipeline, vector};

pub static CSE: Pass = Pass {
    name: "matrix-cse",
    summary: "Eliminate common subexpressions, but for masked ops",
    options: &[],
    body: PassBody::Pipeline(|root, _| {
        Ok(match masked_ops(root).next() {
            Some(_) => pipeline![MARK_MASKED.with(option::MARKED, true), "cse", &MARK_MASKED],
            None => "cse".into(),
        })
    }),
};

pub static MARK_MASKED: Pass = Pass {
    name: "matrix-mark-masked",
    summary: "Give masked ops an attribute that sets them apart, or take it away",
    options: &[&option::MARKED],
    body: PassBody::Rewrite(mark),
};

const MARK: &str = "matrix.masked";

fn masked_ops(root: Op<'_>) -> impl Iterator<Item = Op<'_>> {
    let masks = root.find_all(vector::MASK).into_iter();
    masks.filter_map(|mask| mask.body()?.first_op())
}

fn mark<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let is_marked = options.flag(option::MARKED);
    for op in masked_ops(root) {
        if is_marked {
            op.set_attribute(MARK, b.unit_attr());
        } else {
            op.remove_attribute(MARK);
        }
    }
    Ok(())
}
