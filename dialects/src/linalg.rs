//! The linalg ops, and a mend for what upstream's parser gets wrong.

use crate::{Builder, Op, arith, attr};

include!(concat!(env!("OUT_DIR"), "/linalg.rs"));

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
