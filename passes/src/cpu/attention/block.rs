//! The steps for one block of queries.

use crate::{
    attention::{Attention, Operand},
    memory::{Access, fill, generic},
    polynomials::Math,
};
use matrix_dialects::{Builder, Index, Point, Type, Value, arith, arith::CmpIPredicate};

const MOST_WORD: i64 = i32::MAX as i64;

/// Some of attention's points: from `first` on, with these extents along the axes that a step names.
pub struct Block<'a, 'c> {
    pub b: Builder<'c>,
    pub attention: &'a Attention<'c>,
    pub first: &'a [Index<'c>],
    pub extents: &'a [Index<'c>],
}

/// A buffer with a dimension for each of some axes.
pub struct Buffer<'c>(pub Value<'c>, pub Vec<usize>);

impl<'c> Block<'_, 'c> {
    pub fn view(&self, operand: &Operand<'c>, axes: &[usize]) -> Buffer<'c> {
        let axes = Vec::from_iter(axes.iter().copied().filter(|&it| operand.varies_with(it)));
        let view = operand.window(self.first, &axes, &self.attention.sizes);
        let sizes = Vec::from_iter(axes.iter().map(|&it| self.extents[it]));
        Buffer(view.to_memref(&sizes), axes)
    }

    pub fn temporary(
        &self,
        element: Type<'c>,
        axes: &[usize],
        start: Option<Value<'c>>,
    ) -> Buffer<'c> {
        let sizes = Vec::from_iter(axes.iter().map(|&it| self.extents[it]));
        let buffer = self.b.alloc(element, &sizes);
        start.into_iter().for_each(|it| fill(self.b, buffer, it));
        Buffer(buffer, axes.into())
    }

    /// A linalg op with a loop for each of some axes.
    pub fn step(
        &self,
        loops: &[usize],
        inputs: &[&Buffer<'c>],
        output: &Buffer<'c>,
        body: impl FnOnce(&[Value<'c>], Value<'c>) -> Value<'c>,
    ) {
        let access = |Buffer(memref, axes): &Buffer<'c>| {
            let along = axes
                .iter()
                .filter_map(|axis| loops.iter().position(|it| it == axis));
            Access::along(*memref, loops.len(), &Vec::from_iter(along))
        };
        let inputs = Vec::from_iter(inputs.iter().copied().map(access));
        generic(self.b, loops.len(), &inputs, &access(output), body);
    }

    /// What the scores read beside the product.
    pub fn score_inputs(&self, loops: &[usize]) -> Vec<Buffer<'c>> {
        self.attention
            .inputs
            .iter()
            .map(|it| self.view(it, loops))
            .collect()
    }

    /// In the body of a step, the score in `f32` from the product and the elements of those inputs.
    pub fn score(&self, loops: &[usize], product: Value<'c>, inputs: &[Value<'c>]) -> Value<'c> {
        let (b, mut point) = (self.b, self.first.to_vec());
        for (i, &axis) in loops.iter().enumerate() {
            point[axis] = point[axis] + b.counter(i);
        }
        let indices = self
            .attention
            .indices(b, &point)
            .into_iter()
            .map(Index::value);
        let others = Vec::from_iter(inputs.iter().copied().chain(indices));
        let score = self.attention.score(b, product, &others);
        let key = self.attention.description.axes.key;
        if loops.contains(&key)
            && self.attention.sizes[key]
                .known()
                .is_some_and(|it| it < MOST_WORD)
        {
            compare_in_words(b, point[key].value(), point[key]);
        }
        b.resize(score, b.f32_type(), true)
    }

    fn product(&self, loops: [usize; 3], factors: [&Buffer<'c>; 2], sums: &Buffer<'c>) {
        let b = self.b;
        self.step(&loops, &factors, sums, |factors, sum| {
            let [x, y] = [0, 1].map(|i| b.resize(factors[i], sum.ty(), true));
            b.add(sum, b.mul(x, y))
        });
    }
}

/// Makes a mask's comparisons of a key's index take 32 bits, so that they fill no more vectors than the scores.
fn compare_in_words<'c>(b: Builder<'c>, value: Value<'c>, key: Index<'c>) {
    for at in value.uses() {
        if at.op.is(arith::INDEX_CAST) && at.op.result().ty().bits() == Some(64) {
            compare_in_words(b, at.op.result(), key);
        }
        let predicate = CmpIPredicate::of(at.op);
        let Some(predicate) = predicate
            .filter(|_| at.op.operand(0) != at.op.operand(1) && at.op.operand(at.operand) == value)
        else {
            continue;
        };
        b.at(Point::Before(at.op), || {
            let other = at.op.operand(1 - at.operand);
            // A number beyond either end of the keys compares as the nearest such number does.
            let other = match predicate.is_unsigned() {
                true => b.with_int(arith::MINUI, other, MOST_WORD),
                false => b.with_int(arith::MINSI, b.with_int(arith::MAXSI, other, -1), MOST_WORD),
            };
            let op = if other.ty().is_index() {
                arith::INDEX_CAST
            } else {
                arith::TRUNCI
            };
            at.op
                .set_operand(1 - at.operand, b.cast(op, other, b.int_type(32)));
            at.op.set_operand(at.operand, key.to_int(32));
        });
    }
}

/// The length of the part of an axis from `first` on, where all but the last have `most` points.
pub fn part_of<'c>(size: Index<'c>, first: Index<'c>, most: i64) -> Index<'c> {
    match size.known() {
        Some(all) if all <= most || all % most == 0 => size.min(most),
        _ => (size - first).min(most),
    }
}

pub fn emit<'c>(
    b: Builder<'c>,
    attention: &Attention<'c>,
    first: &[Index<'c>],
    extents: &[Index<'c>],
) {
    let block = Block {
        b,
        attention,
        first,
        extents,
    };
    let (axes, float) = (&attention.description.axes, b.f32_type());
    let (query, key, value, depth) = (axes.query, axes.key, axes.value, axes.depth);
    let [(first_product, _), (last_product, _)] = attention.products(b);
    let [q, k, v] = [(0, [query, depth]), (1, [key, depth]), (2, [key, value])]
        .map(|(i, axes)| block.view(&attention.factors[i], &axes));
    let (each, zero, inputs) = (
        [query, key],
        b.zero(float),
        block.score_inputs(&[query, key]),
    );

    b.set_location(first_product);
    let products = block.temporary(float, &each, Some(zero));
    block.product([query, key, depth], [&q, &k], &products);

    let scores = block.temporary(float, &each, None);
    let top = block.temporary(float, &[query], Some(b.float(float, f64::NEG_INFINITY)));
    // With no keys, the result is 0.
    let total = b.select(extents[key].equals(0).value(), b.float(float, 1.0), zero);
    let total = block.temporary(float, &[query], Some(total));
    let powers = block.temporary(v.0.ty().element(), &each, None);
    let inputs = Vec::from_iter([&products].into_iter().chain(&inputs));
    block.step(&each, &inputs, &scores, |it, _| {
        block.score(&each, it[0], &it[1..])
    });
    // A NaN among the scores reaches the total, so the maximum needn't keep it.
    block.step(&each, &[&scores], &top, |it, top| {
        b.binary(arith::MAXNUMF, top, it[0])
    });
    block.step(&each, &[&scores, &top], &powers, |it, old| {
        b.resize(Math(b).exp_of_negative(b.sub(it[0], it[1])), old.ty(), true)
    });
    block.step(&each, &[&powers], &total, |it, sum| {
        b.add(sum, b.resize(it[0], float, true))
    });

    b.set_location(last_product);
    let result = block.view(&attention.result, &[query, value]);
    let sums = block.temporary(float, &[query, value], Some(zero));
    block.product([query, value, key], [&powers, &v], &sums);
    block.step(&[query, value], &[&sums, &total], &result, |it, old| {
        b.resize(b.binary(arith::DIVF, it[0], it[1]), old.ty(), true)
    });
    for Buffer(buffer, _) in [products, scores, top, total, powers, sums] {
        b.dealloc(buffer);
    }
}
