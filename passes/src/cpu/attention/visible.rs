//! Finds, for each block of queries, the keys after which every weight is exactly 0.
//!
//! No product is larger than a bound that comes from Q's and K's largest elements. If the score is
//! monotonic in the product, its values at that bound and its negative enclose it. A key is
//! hidden if even its highest score is so far below the first key's lowest that the power
//! underflows. An infinity or a NaN in Q, K or V hides nothing, since it would reach the result.

use super::{
    QUERIES,
    block::{Block, Buffer, part_of},
};
use crate::{
    attention::Attention,
    checks::check_allocation,
    cpu::scratch::start_of,
    memory::{Access, View, fill, generic},
};
use matrix_dialects::{Builder, Index, Value, arith, memref};

/// `exp` of less than minus this is 0, even with subnormal numbers.
const UNDERFLOW: f64 = 110.0;

/// Keys are searched and taken so many at a time, which saves the kernels their edges.
const KEYS_IN_A_RUN: i64 = 16;

pub struct Table<'c> {
    b: Builder<'c>,
    /// How many keys matter, for each point of the axes that the mask varies with. A block of queries is one point.
    counts: Buffer<'c>,
    sizes: Vec<Index<'c>>,
    query: usize,
    key: usize,
}

/// A buffer without dimensions that has the largest magnitude in another, or NaN.
fn largest<'c>(b: Builder<'c>, memref: Value<'c>) -> Value<'c> {
    let (rank, float, word) = (memref.ty().rank(), b.f32_type(), b.int_type(32));
    let cell = b.alloc(word, &[]);
    fill(b, cell, b.zero(word));
    let whole = Access::along(memref, rank, &Vec::from_iter(0..rank));
    // Magnitudes are ordered as their bits are, with NaN on top.
    generic(
        b,
        rank,
        &[whole],
        &Access::along(cell, rank, &[]),
        |it, most| {
            let bits = b.cast(arith::BITCAST, b.resize(it[0], float, true), word);
            b.binary(
                arith::MAXSI,
                most,
                b.with_int(arith::ANDI, bits, i32::MAX.into()),
            )
        },
    );
    let bits = memref::load(b, cell, &[]).value(word);
    b.dealloc(cell);
    b.cast(arith::BITCAST, bits, float)
}

impl<'c> Table<'c> {
    /// `None` if no key can be found to be hidden.
    pub fn of(b: Builder<'c>, attention: &Attention<'c>) -> Option<Self> {
        let (description, sizes) = (&attention.description, &attention.sizes);
        let (query, key) = (description.axes.query, description.axes.key);
        let mut axes = description.axes.batches();
        axes.push(query);
        axes.retain(|&it| description.mask_varies_with(it));
        // With few queries, reading K and V once more costs as much as it could save.
        let pays = sizes[query].at_least(QUERIES) & sizes[key].at_least(2 * KEYS_IN_A_RUN);
        let pays = pays & sizes[key].at_most(i64::from(i32::MAX));
        if !description.mask_varies_with(key)
            || !attention.is_monotonic()
            || pays.known() == Some(false)
        {
            return None;
        }
        let (first, word) = (vec![b.index(0); sizes.len()], b.int_type(32));
        let block = Block {
            b,
            attention,
            first: &first,
            extents: sizes,
        };
        let mut points = sizes.clone();
        points[query] = sizes[query].div_ceil(QUERIES);
        let counts = Block {
            extents: &points,
            ..block
        }
        .temporary(word, &axes, Some(b.zero(word)));
        let table = Self {
            b,
            counts,
            sizes: points,
            query,
            key,
        };
        b.at(b.point(), || {
            check_allocation(b, table.counts.0.definition().expect("an op made it"))
        });
        // -1 stands for all of them.
        b.if_else(
            pays,
            || table.count(&block),
            || fill(b, table.counts.0, b.int(word, -1)),
        );
        Some(table)
    }

    fn count(&self, block: &Block<'_, 'c>) {
        let (b, attention, float) = (self.b, block.attention, self.b.f32_type());
        let [q, k, v] = attention.factors.each_ref().map(|it| largest(b, it.memref));
        let depth = self.sizes[attention.description.axes.depth].to_int(64);
        // Twice, for the sum's rounding.
        let bound = b.mul(
            b.mul(q, k),
            b.cast(arith::UITOFP, b.add(depth, depth), float),
        );
        // It is NaN if V has an infinity or a NaN.
        let margin = b.add(b.float(float, UNDERFLOW), b.sub(v, v));
        let ends = [bound, b.unary(arith::NEGF, bound)];

        let axes = &self.counts.1;
        b.for_each_point(
            &Vec::from_iter(axes.iter().map(|&it| self.sizes[it])),
            |indices| {
                let (mut first, mut extents) = (block.first.to_vec(), block.extents.to_vec());
                axes.iter()
                    .zip(indices)
                    .for_each(|(&axis, &i)| first[axis] = i);
                first[self.query] = first[self.query] * QUERIES;
                extents[self.query] = part_of(extents[self.query], first[self.query], QUERIES);
                let block = Block {
                    first: &first,
                    extents: &extents,
                    ..*block
                };
                self.search(
                    &block,
                    ends,
                    margin,
                    &View::of(b, self.counts.0).from(indices),
                );
            },
        );
    }

    /// Goes back from the last keys, and stops at the first run of them that a query can see.
    fn search(
        &self,
        block: &Block<'_, 'c>,
        ends: [Value<'c>; 2],
        margin: Value<'c>,
        count: &View<'c>,
    ) {
        let (b, keys) = (self.b, self.sizes[self.key]);
        let queries = Vec::from_iter(self.counts.1.iter().copied().filter(|&it| it == self.query));
        let floor = block.temporary(b.f32_type(), &queries, None);
        let inputs = block.score_inputs(&queries);
        block.step(&queries, &Vec::from_iter(&inputs), &floor, |inputs, _| {
            let [x, y] = ends.map(|it| block.score(&queries, it, inputs));
            b.sub(b.binary(arith::MINIMUMF, x, y), margin)
        });
        let count = Buffer(
            View {
                strides: Vec::new(),
                ..*count
            }
            .to_memref(&[]),
            Vec::new(),
        );
        let (each, runs) = (
            [&queries[..], &[self.key]].concat(),
            keys.div_ceil(KEYS_IN_A_RUN),
        );
        b.for_each(0, runs, 1, |number| {
            let (mut first, mut extents) = (block.first.to_vec(), block.extents.to_vec());
            first[self.key] = (runs - 1 - number) * KEYS_IN_A_RUN;
            extents[self.key] = part_of(keys, first[self.key], KEYS_IN_A_RUN);
            let run = Block {
                first: &first,
                extents: &extents,
                ..*block
            };
            let found = memref::load(b, count.0, &[]).value(b.int_type(32));
            b.when(b.condition(b.is_equal(found, b.zero(found.ty()))), || {
                let end = (first[self.key] + extents[self.key]).to_int(32);
                // It gives the loop along the keys its size, and is never read.
                let keys = b.strided_view(floor.0, b.index(0), &[extents[self.key]], &[b.index(0)]);
                let (keys, inputs) = (Buffer(keys, vec![self.key]), run.score_inputs(&each));
                let inputs = Vec::from_iter([&keys, &floor].into_iter().chain(&inputs));
                run.step(&each, &inputs, &count, |it, found| {
                    let [x, y] = ends.map(|end| b.is_less(run.score(&each, end, &it[2..]), it[1]));
                    let seen = b.select(b.binary(arith::ANDI, x, y), b.zero(end.ty()), end);
                    b.binary(arith::ORI, found, seen)
                });
            });
        });
        b.dealloc(floor.0);
    }

    /// How many keys the block of queries at a point needs.
    pub fn keys(&self, point: &[Index<'c>]) -> Index<'c> {
        let number = |axis| point[axis] / if axis == self.query { QUERIES } else { 1 };
        let b = self.b;
        let at = (self.counts.1.iter())
            .fold(b.index(0), |outer, &it| outer * self.sizes[it] + number(it));
        let count = start_of(b, self.counts.0).at(at).load();
        let count = b.index(b.cast(arith::INDEX_CAST, count, b.index_type()));
        count.less_than(0).select(self.sizes[self.key], count)
    }

    pub fn free(self) {
        self.b.dealloc(self.counts.0);
    }
}
