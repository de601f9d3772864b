//! Keeps a `vector.multi_reduction` of products over a K of 1 from becoming element-wise work,
//! as canonicalization would make it. It is an outer product, and suits an engine.

use super::term::is_contraction;
use matrix_dialects::{Builder, Failed, LinearForm, Op, Options, Pass, PassBody, attr, vector};

pub static KEEP_OUTER_PRODUCTS: Pass = Pass {
    name: "matrix-keep-outer-products",
    summary: "Spell a vector.multi_reduction of products over a K of 1 as a vector.contract",
    options: &[],
    body: PassBody::Rewrite(keep_all),
};

fn keep_all<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.find_all(vector::MULTI_REDUCTION) {
        let shape = op.operand(0).ty().vector_shape();
        let reduced = op
            .attribute(attr::REDUCTION_DIMS)
            .and_then(|it| it.integers());
        let reduced = reduced.unwrap_or_default();
        let has_unit_depth = !reduced.is_empty() && reduced.iter().all(|&i| shape[i as usize] == 1);
        if is_contraction(op) && has_unit_depth {
            spell_as_contract(b, op, &reduced);
        }
    }
    Ok(())
}

fn spell_as_contract<'c>(b: Builder<'c>, op: Op<'c>, reduced: &[i64]) {
    let product = op.operand(0).definition().expect("it reduces a product");
    let loops = product.result().ty().rank();
    let is_reduced = |i: usize| reduced.contains(&(i as i64));
    let map = |is_kept: &dyn Fn(usize) -> bool| {
        let kept = (0..loops).filter(|&i| is_kept(i));
        let subscripts: Vec<_> = kept.map(|i| LinearForm::input(i, loops)).collect();
        b.linear_map(loops, &subscripts).to_attribute()
    };
    let (factor, sum) = (map(&|_| true), map(&|i| !is_reduced(i)));
    let iterator = |i| match is_reduced(i) {
        true => b.dialect_attr("#vector.iterator_type<reduction>"),
        false => b.dialect_attr("#vector.iterator_type<parallel>"),
    };
    let iterators: Vec<_> = (0..loops).map(iterator).collect();
    b.move_before(op);
    let contract = (b.op(vector::CONTRACT).operands(&product.operands()))
        .operands(&[op.operand(1)])
        .attribute(attr::INDEXING_MAPS, b.array_attr(&[factor, factor, sum]))
        .attribute(attr::ITERATOR_TYPES, b.array_attr(&iterators))
        .attribute(
            attr::KIND,
            op.attribute(attr::KIND).expect("the IR is verified"),
        )
        .value(op.result().ty());
    b.replace(op, &[contract]);
}
