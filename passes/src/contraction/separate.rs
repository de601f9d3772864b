//! A sum that shares a buffer with its own factor, as in `a += a · b`, reads a copy of that factor.

use super::body::find_product;
use crate::memory::{LoopNest, copy, underlying_buffer};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Point};

pub static SEPARATE_FACTORS: Pass = Pass {
    name: "matrix-separate-factors",
    summary: "Copy each factor that lies in the buffer of its contraction's sum",
    options: &[],
    body: PassBody::Rewrite(separate),
};

fn separate<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for nest in module.walk().into_iter().filter_map(LoopNest::of) {
        let Some(sum) = nest
            .only_output()
            .filter(|_| find_product(nest.op).is_some())
        else {
            continue;
        };
        for position in 0..nest.input_count() {
            let factor = nest.op.operand(position);
            if factor.ty().is_memref() && underlying_buffer(factor) == underlying_buffer(sum.memref)
            {
                b.move_before(nest.op);
                let separate = b.alloc(factor.ty().element(), &b.sizes(factor));
                copy(b, factor, separate);
                nest.op.set_operand(position, separate);
                b.at(Point::after(nest.op), || b.dealloc(separate));
            }
        }
    }
    Ok(())
}
