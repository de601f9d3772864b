//! Conversions of vectors, and arithmetic on them, that LLVM's Power back end would do a lane at a time.

use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Value, arith, attr, llvm, math,
};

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
        let ([from, ..], [to]) = (&op.operands()[..], &op.results()[..]) else {
            continue;
        };
        let (from, to) = (*from, to.ty());
        if !to.is_vector() || to.rank() != 1 || to.is_scalable() {
            continue;
        }
        b.move_before(op);
        let is_whole = to.vector_shape()[0] % LANES == 0;
        let new = match op.name() {
            arith::EXTF if from.ty().element().is_f16() && is_whole => {
                b.resize(widen_halves(b, from), to.element(), true)
            }
            arith::TRUNCF
                if is_whole
                    && from.ty().element().is_f32()
                    && to.element().is_f16()
                    && op.attribute(attr::ROUNDINGMODE).is_none() =>
            {
                narrow_floats(b, from)
            }
            arith::SITOFP | arith::UITOFP
                if is_whole && to.element().is_f16() && from.ty().element().bits() <= Some(16) =>
            {
                narrow_floats(b, b.cast(op.name(), from, to.with_element(b.f32_type())))
            }
            // `f32` has enough digits that rounding twice gives the same.
            arith::ADDF | arith::SUBF | arith::MULF | arith::DIVF
                if is_whole && to.element().is_f16() =>
            {
                let [x, y] = [0, 1].map(|i| widen_halves(b, op.operand(i)));
                narrow_floats(b, b.binary(op.name(), x, y))
            }
            arith::MAXNUMF | arith::MINNUMF if to.element().bits() >= Some(32) => {
                let name = if op.is(arith::MAXNUMF) {
                    llvm::INTR_MAXNUM
                } else {
                    llvm::INTR_MINNUM
                };
                b.binary(name, from, op.operand(1))
            }
            arith::ADDF
                if to == b.f32_type().vector(&[LANES])
                    && let Some(sum) = horner_step(b, op) =>
            {
                sum
            }
            // The calling convention leaves the rounding mode at nearest.
            math::ROUNDEVEN if to.element().bits() >= Some(32) => b.unary(llvm::INTR_RINT, from),
            arith::FPTOSI | arith::FPTOUI if to.element().bits() < Some(32) => {
                let words = b.cast(arith::FPTOSI, from, to.with_element(b.int_type(32)));
                b.resize(unseen(b, words), to.element(), true)
            }
            _ => continue,
        };
        b.replace(op, &[new]);
    }
    Ok(())
}

/// `p·x + constant`, written over `p`. LLVM has only the form that overwrites the constant, and so
/// makes that again for each step of a polynomial.
fn horner_step<'c>(b: Builder<'c>, sum: Op<'c>) -> Option<Value<'c>> {
    let may_fuse = |op: &Op| op.fast_math().is_some_and(|it| it.allows_contraction());
    let product = sum.operand(0).defined_by(arith::MULF).filter(may_fuse)?;
    let (higher, constant) = (product.operand(0), sum.operand(1));
    let is_splat = |it: Value| it.constant().is_some();
    let is_last_use = product.result().only_use().and(higher.only_use()).is_some();
    (may_fuse(&sum) && is_splat(constant) && is_last_use && !is_splat(higher)).then(|| {
        llvm::inline_asm(
            b,
            &[higher, product.operand(1), constant],
            b.string_attr("xvmaddmsp ${0:x}, ${2:x}, ${3:x}"),
            b.string_attr("=^wa,0,^wa,^wa"),
        )
        .value(higher.ty())
    })
}

/// Keeps LLVM from joining the truncation to the conversion again.
fn unseen<'c>(b: Builder<'c>, words: Value<'c>) -> Value<'c> {
    b.unary(llvm::FREEZE, words)
}

/// `xvcvhpsp` converts one half of each word, so each number fills both.
fn widen_halves<'c>(b: Builder<'c>, halves: Value<'c>) -> Value<'c> {
    let bits = b.cast(
        arith::BITCAST,
        halves,
        halves.ty().with_element(b.int_type(16)),
    );
    by_registers(b, "llvm.ppc.vsx.xvcvhpsp", bits, 2)
}

fn narrow_floats<'c>(b: Builder<'c>, floats: Value<'c>) -> Value<'c> {
    let words = by_registers(b, "llvm.ppc.vsx.xvcvsphp", floats, 1);
    let words = b.cast(
        arith::BITCAST,
        words,
        floats.ty().with_element(b.int_type(32)),
    );
    let bits = b.resize(words, b.int_type(16), false);
    b.cast(arith::BITCAST, bits, floats.ty().with_element(b.f16_type()))
}

/// Calls an intrinsic that gives floats on each four lanes, which it takes so many times each.
fn by_registers<'c>(b: Builder<'c>, intrinsic: &str, vector: Value<'c>, repeats: i64) -> Value<'c> {
    let convert = |first| {
        let lanes = Vec::from_iter((0..repeats * LANES).map(|i| first + i / repeats));
        let floats = b.f32_type().vector(&[LANES]);
        b.intrinsic(intrinsic, &[b.shuffle(vector, vector, &lanes)], &[floats])[0]
    };
    let firsts = (0..vector.ty().vector_shape()[0]).step_by(LANES as usize);
    b.concatenate(&Vec::from_iter(firsts.map(convert)))
}
