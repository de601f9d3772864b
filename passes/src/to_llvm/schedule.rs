//! A transform script often stays in the file that it was applied to, and is no part of the program.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, builtin};

pub static ERASE_SCHEDULE: Pass = Pass {
    // Pipelines know it by this name from MLIR's own tests.
    name: "test-transform-dialect-erase-schedule",
    summary: "Erase transform scripts, and the modules that hold nothing else",
    options: &[],
    body: PassBody::Rewrite(|b, root, _: &Options| erase(b, root)),
};

fn erase<'c>(b: Builder<'c>, module: Op<'c>) -> Result<(), Failed> {
    let Some(body) = module.body() else {
        return Ok(());
    };
    for op in body.ops().into_iter().rev() {
        let holds_scripts =
            op.is(builtin::MODULE) && op.has_attribute("transform.with_named_sequence");
        if holds_scripts {
            erase(b, op)?;
        }
        let is_empty = op.body().is_some_and(|inner| inner.first_op().is_none());
        let is_unused = !op.results().iter().any(|result| result.is_used());
        if (op.dialect() == "transform" && is_unused) || (holds_scripts && is_empty) {
            b.erase(op);
        }
    }
    Ok(())
}
