//! Mends what upstream's linalg parser gets wrong.

use crate::{Builder, Op};

/// MLIR 22 gives `linalg.batch_reduce_matmul` a body that extends with sign, whatever its `cast` says.
pub fn honour_unsigned_casts<'c>(b: Builder<'c>, root: Op<'c>) {
    let unsigned = b.dialect_attr("#linalg.type_fn<cast_unsigned>");
    let matmuls = root.find_all("linalg.batch_reduce_matmul").into_iter();
    for op in matmuls
        .filter(|op| op.attribute("cast") == Some(unsigned))
        .flat_map(Op::walk)
    {
        let name = match op.name() {
            "arith.extsi" => "arith.extui",
            "arith.sitofp" => "arith.uitofp",
            "arith.fptosi" => "arith.fptoui",
            _ => continue,
        };
        b.move_before(op);
        b.replace(op, &[b.cast(name, op.operand(0), op.result().ty())]);
    }
}
