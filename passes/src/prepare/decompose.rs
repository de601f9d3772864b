//! Spells copies and softmax as plain loop nests, which can be fused, dispatched, and compiled
//! without a run-time library. The math ops that some target lacks become others too.

use crate::memory::{Access, LoopNest, copy, fill, generic};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, arith, attr, linalg, math, memref,
};
use std::collections::HashMap;

pub static DECOMPOSE: Pass = Pass {
    name: "matrix-decompose",
    summary: "Spell memref.copy and linalg.softmax as linalg.generic",
    options: &[],
    body: PassBody::Rewrite(decompose),
};

fn decompose<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    matrix_dialects::linalg::honour_unsigned_casts(b, root);
    matrix_dialects::resource::inline_scalar_resources(root);
    matrix_dialects::math::spell_out_composites(b, root);
    for op in root.walk() {
        let on_buffers = || op.operands().iter().all(|value| value.ty().is_memref());
        if matches!(op.name(), memref::COPY | linalg::SOFTMAX) && on_buffers() {
            b.move_before(op);
            match op.name() {
                memref::COPY => copy(b, op.operand(0), op.operand(1)),
                _ => softmax(b, op),
            }
            b.erase(op);
        }
    }
    inline_splats(b, root);
    Ok(())
}

/// Element-wise ops needn't read a constant whose elements are all the same.
fn inline_splats<'c>(b: Builder<'c>, root: Op<'c>) {
    let splat = |global: Op<'c>| {
        global.attribute(attr::CONSTANT)?;
        Some((
            global.symbol_name()?,
            global.attribute(attr::INITIAL_VALUE)?.splat()?,
        ))
    };
    let globals = root.find_all(memref::GLOBAL).into_iter();
    let splats: HashMap<_, _> = globals.filter_map(splat).collect();
    for read in root.find_all(memref::GET_GLOBAL) {
        let name = read.attribute(attr::NAME).and_then(|name| name.string());
        let splat = name.and_then(|name| splats.get(&name));
        let Some(&element) = splat.filter(|it| it.integer().is_some() || it.float().is_some())
        else {
            continue;
        };
        for at in read.result().uses() {
            if let Some(nest) = LoopNest::of(at.op).filter(|_| at.op.is(linalg::GENERIC))
                && let Some(output) = nest.only_output()
                && output
                    .plain_loops()
                    .is_some_and(|it| it.len() == nest.loops)
                && nest
                    .body
                    .arguments()
                    .last()
                    .is_some_and(|old| !old.is_used())
            {
                b.move_before(at.op);
                nest.body.arguments()[at.operand].replace_uses_with(b.constant(element));
            }
        }
    }
}

fn softmax<'c>(b: Builder<'c>, op: Op<'c>) {
    let (ty, sizes) = (op.operand(0).ty().element(), b.sizes(op.operand(0)));
    let loops = sizes.len();
    let all: Vec<usize> = (0..loops).collect();
    let reduced = op.attribute(attr::DIMENSION).and_then(|it| it.integer());
    let others: Vec<usize> = (0..loops).filter(|&i| Some(i as i64) != reduced).collect();
    let [input, output] = [0, 1].map(|i| Access::along(op.operand(i), loops, &all));
    let per_row = |start: f64| {
        let buffer = b.alloc(ty, &others.iter().map(|&i| sizes[i]).collect::<Vec<_>>());
        fill(b, buffer, b.float(ty, start));
        Access::along(buffer, loops, &others)
    };

    let largest = per_row(f64::NEG_INFINITY);
    generic(
        b,
        loops,
        std::slice::from_ref(&input),
        &largest,
        |x, largest| b.binary(arith::MAXNUMF, x[0], largest),
    );
    generic(b, loops, &[input, largest.clone()], &output, |x, _| {
        math::exp(b, b.sub(x[0], x[1])).value(ty)
    });
    let total = per_row(0.0);
    generic(
        b,
        loops,
        std::slice::from_ref(&output),
        &total,
        |x, total| b.add(x[0], total),
    );
    generic(
        b,
        loops,
        std::slice::from_ref(&total),
        &output,
        |total, x| b.binary(arith::DIVF, x, total[0]),
    );
    b.dealloc(largest.memref);
    b.dealloc(total.memref);
}
