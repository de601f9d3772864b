//! Rounds the factors of `f32` contractions to 16 bits, for a user who would rather have speed.

use crate::{
    option,
    structured::{Structured, generic, varies},
};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Subscript, Type, Value, arith,
};
use std::collections::HashMap;

pub static NARROW_FACTORS: Pass = Pass {
    name: "matrix-narrow-factors",
    summary: "Round the factors of f32 linalg contractions to f16 or bf16",
    options: &[&option::TYPE],
    body: PassBody::Rewrite(narrow_all),
};

fn narrow_all<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let ty = match options.get(option::TYPE).as_deref() {
        Some("f16") => b.f16_type(),
        Some("bf16") => b.bf16_type(),
        _ => return Err(module.error("factors can be narrowed to type=f16 or type=bf16")),
    };
    for product in module.walk().into_iter().filter_map(Structured::of) {
        if let Some(factors) = factors_of_matrices(&product) {
            b.move_before(product.op);
            narrow(b, &product, factors, ty);
        }
    }
    Ok(())
}

/// The inputs that are the `f32` factors of a sum of outer products. No other product would reach
/// a matrix unit, so rounding its factors would only lose precision.
fn factors_of_matrices(product: &Structured) -> Option<[usize; 2]> {
    let input = |factor: Value| {
        let arguments = &product.body.arguments()[..product.input_count()];
        let position = arguments
            .iter()
            .position(|&it| it == factor && it.ty().is_f32())?;
        let ty = product.operands[position].0.ty();
        (factor.only_use().is_some() && (ty.is_plain_tensor() || ty.is_memref()))
            .then_some(position)
    };
    let [lhs, rhs] = product.multiply_add()?.factors.map(input);
    let (lhs, rhs, reduced) = (lhs?, rhs?, product.reduced_loops());
    let has_own_loop = |own: usize, other: usize| {
        let along = |operand: usize, i| varies(&product.operands[operand].1, i);
        (product.loops().into_iter())
            .any(|i| !reduced.contains(&i) && along(own, i) && !along(other, i))
    };
    (has_own_loop(lhs, rhs) && has_own_loop(rhs, lhs) && !reduced.is_empty()).then_some([lhs, rhs])
}

fn narrow<'c>(b: Builder<'c>, product: &Structured<'c>, factors: [usize; 2], ty: Type<'c>) {
    let mut operands = product.operands.clone();
    for i in factors {
        operands[i].0 = rounded(b, operands[i].0, ty);
    }
    let narrowed = generic(b, product.extents.len(), &operands, 1, |elements| {
        let widen =
            |(old, &new): (Value<'c>, &Value<'c>)| (old, b.cast(arith::EXTF, new, old.ty()));
        let mut renames: HashMap<_, _> = product
            .body
            .arguments()
            .into_iter()
            .zip(elements)
            .map(widen)
            .collect();
        for op in product.computation() {
            b.clone_op(op, &mut renames);
        }
        vec![renames[&product.body.yielded()[0]]]
    });
    b.replace(product.op, &narrowed.results());
}

fn rounded<'c>(b: Builder<'c>, factor: Value<'c>, ty: Type<'c>) -> Value<'c> {
    let copy = match factor.ty().is_tensor() {
        true => b.empty_tensor(ty, &b.sizes(factor)),
        false => b.alloc(ty, &b.sizes(factor)),
    };
    let rank = factor.ty().rank();
    let operands = [factor, copy].map(|it| (it, (0..rank).map(Subscript::Loop).collect()));
    let map = generic(b, rank, &operands, 1, |elements| {
        vec![b.resize(elements[0], ty, true)]
    });
    map.results().pop().unwrap_or(copy)
}
