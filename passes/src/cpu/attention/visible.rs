//! Finds, for each query, the keys after which every weight is exactly 0.
//!
//! No product is larger than a bound that comes from Q's and K's largest elements. If the score is
//! monotonic in the product, its values at that bound and its negative enclose it. A key is
//! hidden if even its highest score is so far below the first key's lowest that the power
//! underflows. An infinity or a NaN in Q, K or V hides nothing, since it would reach the result.

use super::{
    QUERIES,
    block::{Block, Buffer, counter},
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

/// A block takes a multiple of so many keys, which saves its kernels their edges.
const KEY_MULTIPLE: i64 = 16;

pub struct Table<'c> {
    b: Builder<'c>,
    /// How many keys matter, for each point of the axes that the mask varies with.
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
        let pays = sizes[query].at_least(QUERIES) & sizes[key].at_least(2 * KEY_MULTIPLE);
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
        let table = Self {
            b,
            counts: block.temporary(word, &axes, Some(b.zero(word))),
            sizes: sizes.clone(),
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

        let (batches, loops): (Vec<_>, Vec<_>) =
            self.counts.1.iter().partition(|&&it| it != self.query);
        let each = [&loops[..], &[self.key]].concat();
        b.for_each_point(
            &Vec::from_iter(batches.iter().map(|&it| self.sizes[it])),
            |indices| {
                let mut first = block.first.to_vec();
                batches
                    .iter()
                    .zip(indices)
                    .for_each(|(&axis, &i)| first[axis] = i);
                let block = Block {
                    first: &first,
                    ..*block
                };
                let enclose = |loops: &[usize], inputs: &[Value<'c>]| {
                    ends.map(|it| block.score(loops, it, inputs))
                };
                let floor = block.temporary(float, &loops, None);
                block.step(
                    &loops,
                    &Vec::from_iter(&block.score_inputs(&loops)),
                    &floor,
                    |inputs, _| {
                        let [x, y] = enclose(&loops, inputs);
                        b.sub(b.binary(arith::MINIMUMF, x, y), margin)
                    },
                );
                let counts = View::of(b, self.counts.0);
                let mut counts = counts.from(indices);
                counts.strides.drain(..indices.len());
                let counts = Buffer(
                    counts.to_memref(&Vec::from_iter(loops.iter().map(|&it| self.sizes[it]))),
                    loops.clone(),
                );
                // It gives the loop along the keys its size, and is never read.
                let keys =
                    b.strided_view(floor.0, b.index(0), &[self.sizes[self.key]], &[b.index(0)]);
                let (keys, inputs) = (Buffer(keys, vec![self.key]), block.score_inputs(&each));
                let inputs = Vec::from_iter([&keys, &floor].into_iter().chain(&inputs));
                block.step(&each, &inputs, &counts, |it, most| {
                    let [x, y] = enclose(&each, &it[2..]).map(|score| b.is_less(score, it[1]));
                    let count = b.with_int(arith::ADDI, counter(b, loops.len()).to_int(32), 1);
                    let count = b.select(b.binary(arith::ANDI, x, y), b.zero(most.ty()), count);
                    b.binary(arith::MAXSI, most, count)
                });
                b.dealloc(floor.0);
            },
        );
    }

    /// How many keys so many queries from a point on need.
    pub fn keys(&self, point: &[Index<'c>], queries: Index<'c>) -> Index<'c> {
        let (b, axes) = (self.b, &self.counts.1);
        let first = axes
            .iter()
            .fold(b.index(0), |outer, &it| outer * self.sizes[it] + point[it]);
        let (counts, rows) = (
            start_of(b, self.counts.0).at(first),
            axes.contains(&self.query),
        );
        let rows = if rows { queries } else { b.index(1) };
        let most = b.fold(0, rows, 1, vec![b.zero(counts.element)], |i, most| {
            vec![b.binary(arith::MAXUI, most[0], counts.at(i).load())]
        })[0];
        let most = b.index(b.cast(arith::INDEX_CAST, most, b.index_type()));
        let all = self.sizes[self.key];
        most.less_than(0)
            .select(all, most.round_up(KEY_MULTIPLE).min(all))
    }

    pub fn free(self) {
        self.b.dealloc(self.counts.0);
    }
}
