//! The linalg ops, and a mend for what upstream's parser gets wrong.

use crate::{Builder, Index, Op, Value, arith, attr};
use std::collections::HashMap;

include!(concat!(env!("OUT_DIR"), "/linalg.rs"));

impl Op<'_> {
    /// The loop whose counter it gives, if it is a `linalg.index`.
    pub fn counted_loop(self) -> Option<usize> {
        self.is(INDEX).then_some(())?;
        Some(self.attribute(attr::DIM)?.integer()? as usize)
    }
}

impl<'c> Builder<'c> {
    /// In a linalg body, the counter of one of its loops.
    pub fn counter(self, index: usize) -> Index<'c> {
        let counter = self::index(self, self.i64_attr(index as i64));
        self.index(counter.value(self.index_type()))
    }

    /// Clones ops of a linalg body for one point, given the value of each loop's counter.
    pub fn clone_body(
        self,
        ops: impl IntoIterator<Item = Op<'c>>,
        values: &mut HashMap<Value<'c>, Value<'c>>,
        counter: impl Fn(usize) -> Value<'c>,
    ) {
        for op in ops {
            match op.counted_loop() {
                Some(i) => _ = values.insert(op.result(), counter(i)),
                None => _ = self.clone_op(op, values),
            }
        }
    }
}

/// MLIR 22 gives `linalg.batch_reduce_matmul` a body that extends with sign, whatever its `cast` says.
pub fn honour_unsigned_casts<'c>(b: Builder<'c>, root: Op<'c>) {
    let unsigned = b.dialect_attr("#linalg.type_fn<cast_unsigned>");
    let matmuls = root.find_all(BATCH_REDUCE_MATMUL).into_iter();
    for op in matmuls
        .filter(|op| op.attribute(attr::CAST) == Some(unsigned))
        .flat_map(Op::walk)
    {
        let name = match op.name() {
            arith::EXTSI => arith::EXTUI,
            arith::SITOFP => arith::UITOFP,
            arith::FPTOSI => arith::FPTOUI,
            _ => continue,
        };
        b.move_before(op);
        b.replace(op, &[b.cast(name, op.operand(0), op.result().ty())]);
    }
}
