//! Conversions of vectors that LLVM's Power back end would do a lane at a time.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value};

pub(crate) static KEEP_CONVERSIONS_IN_VECTORS: Pass = Pass {
    name: "ppc-mma-keep-conversions-in-vectors",
    summary: "Spell conversions of vectors so that they become Power's vector instructions",
    options: &[],
    body: PassBody::Rewrite(rewrite),
};

/// The words in a register.
const LANES: i64 = 4;

fn rewrite<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        let ([from], [to]) = (&op.operands()[..], &op.results()[..]) else {
            continue;
        };
        let (from, to) = (*from, to.ty());
        if !to.is_vector() || to.rank() != 1 || to.is_scalable() {
            continue;
        }
        b.move_before(op);
        let new = match op.name() {
            "arith.extf" if from.ty().element().is_f16() && to.vector_shape()[0] % LANES == 0 => {
                b.resize(widen_halves(b, from), to.element(), true)
            }
            // The calling convention leaves the rounding mode at nearest.
            "math.roundeven" => b.unary("llvm.intr.nearbyint", from),
            "arith.fptosi" | "arith.fptoui" if to.element().bits() < Some(32) => {
                let words = b.cast("arith.fptosi", from, to.with_element(b.int_type(32)));
                b.resize(unseen(b, words), to.element(), true)
            }
            _ => continue,
        };
        b.replace(op, &[new]);
    }
    Ok(())
}

/// Keeps LLVM from joining the truncation to the conversion again.
fn unseen<'c>(b: Builder<'c>, words: Value<'c>) -> Value<'c> {
    b.unary("llvm.freeze", words)
}

/// `xvcvhpsp` converts one half of each word, so each number fills both.
fn widen_halves<'c>(b: Builder<'c>, halves: Value<'c>) -> Value<'c> {
    let (count, bits) = (halves.ty().vector_shape()[0], b.int_type(16));
    let bits = b.cast("arith.bitcast", halves, halves.ty().with_element(bits));
    let convert = |first| {
        let twice = Vec::from_iter((0..2 * LANES).map(|i| first + i / 2));
        let floats = b.f32_type().vector(&[LANES]);
        b.intrinsic(
            "llvm.ppc.vsx.xvcvhpsp",
            &[b.shuffle(bits, bits, &twice)],
            &[floats],
        )[0]
    };
    let pieces = (0..count).step_by(LANES as usize).map(convert);
    (pieces.reduce(|all, next| {
        let lanes = all.ty().vector_shape()[0] + LANES;
        b.shuffle(all, next, &Vec::from_iter(0..lanes))
    }))
    .expect("a vector has lanes")
}
