//! Finds the `exp(x − max x)` of a softmax, which can't overflow.

use crate::{
    memory::{Access, Aliasing, LoopNest, final_users, underlying_buffer},
    structured::Structured,
};
use matrix_dialects::{Builder, Point, Value, arith};

const ALIASING: Aliasing = Aliasing::CheckedAtRunTime;

/// Whether a value in the body of a linalg op on buffers is an element less the maximum of its row.
pub fn is_below_maximum<'c>(b: Builder<'c>, value: Value<'c>) -> bool {
    let check = || {
        let difference = value.defined_by(arith::SUBF)?;
        let nest = LoopNest::of(difference.parent()?)?;
        let [x, top] = [0, 1].map(|i| nest.operand_of(difference.operand(i))?.access());
        let (x, top) = (x?, top?);
        let writers = final_users(underlying_buffer(top.memref)).into_iter();
        let writer = writers
            .filter(|it| it.is_before(nest.op) && ALIASING.may_write(*it, top.memref))
            .reduce(|x, y| if x.is_before(y) { y } else { x })?;
        let (reduction, structured) = (LoopNest::of(writer)?, Structured::of(writer)?);
        let is_maximum = matches!(
            structured.combiner()?.name(),
            arith::MAXIMUMF | arith::MAXNUMF
        );
        let (term, maximum) = (
            reduction.operand_of(structured.term()?)?.access()?,
            reduction.only_output()?,
        );

        // Each element of `x` must meet the same element of the maximum in both ops.
        let by_dimension = |nest: &LoopNest<'c>, x: &Access<'c>, top: &Access<'c>| {
            let loops = x.plain_loops().filter(|it| it.len() == nest.loops)?;
            let mut view = b.at(Point::Before(nest.op), || top.view(b, nest.loops));
            view.strides = loops.iter().map(|&i| view.strides[i]).collect();
            Some(view)
        };
        let changes = |op| [x, top].iter().any(|it| ALIASING.may_write(op, it.memref));
        let mut between = writer.following().take_while(|&it| it != nest.op);
        let output = nest.only_output()?;
        Some(
            is_maximum
                && term.memref == x.memref
                && by_dimension(&nest, x, top)? == by_dimension(&reduction, term, maximum)?
                && !between.any(changes)
                && !ALIASING.may_write(writer, x.memref)
                && !ALIASING.may_write(nest.op, top.memref)
                && (output == x || !ALIASING.may_write(nest.op, x.memref)),
        )
    };
    check() == Some(true)
}
