//! The attention kernel. A workgroup takes some queries, and walks the keys a block at a time.
//!
//! A weight is `exp(score - reference)`, where each row's reference is the largest of its earlier
//! scores. Any reference gives the same softmax, so it is raised, and the sums rescaled, only when
//! a score would otherwise give too large a weight. Most blocks then need no maximum along a row.

use super::{
    accumulators::Accumulators,
    block::{Block, Rows},
    plan::Plan,
};
use crate::{
    attention::Attention,
    vulkan::{
        gemm::{Matrix, multiply_add},
        kernel::{Kernel, Launcher, Variable, digits, product},
    },
};
use matrix_dialects::{
    Builder, Condition, Failed, Index, Value, arith, arith::CmpFPredicate, math, spirv,
};
use std::cell::Cell;

/// How far a score may exceed its row's reference. The weight, about 245, is safe in `f16`.
const HEADROOM: f64 = 5.5;

pub fn launch<'c>(
    launcher: &Launcher,
    attention: &Attention<'c>,
    plan: &Plan,
) -> Result<(), Failed> {
    let (axes, sizes) = (&attention.description.axes, &attention.sizes);
    let (b, batches) = (sizes[0].builder(), axes.batches());
    let mut counts: Vec<_> = batches.iter().map(|&axis| sizes[axis]).collect();
    counts.push(sizes[axes.query].div_ceil(plan.queries()));
    launcher.workgroups(
        "attention",
        product(b, &counts),
        plan.invocations(),
        |k, group| {
            let (numbers, mut batch) = (digits(group, &counts), vec![b.index(0); sizes.len()]);
            (batches.iter().zip(&numbers)).for_each(|(&axis, &number)| batch[axis] = number);
            let tile = Tile {
                k,
                attention,
                plan,
                batch,
                first_query: numbers[batches.len()] * plan.queries(),
                accumulators: Accumulators::new(k, plan),
                outcome: Cell::new(Ok(())),
            };
            let bands = tile.start();
            tile.walk_keys(&bands);
            bands.iter().for_each(|band| tile.store(band));
            tile.outcome.get()
        },
    )
}

struct Tile<'a, 'c> {
    k: Kernel<'c>,
    attention: &'a Attention<'c>,
    plan: &'a Plan,
    /// The point at which the batch starts.
    batch: Vec<Index<'c>>,
    first_query: Index<'c>,
    accumulators: Accumulators<'a, 'c>,
    outcome: Cell<Result<(), Failed>>,
}

/// The state of one fragment's height of queries.
struct Band<'c> {
    first_query: Index<'c>,
    queries: Vec<Variable<'c>>,
    /// Each row's reference, in all of its elements.
    reference: Variable<'c>,
    /// Each row's sum of weights, spread over its elements.
    total: Variable<'c>,
    sums: Vec<Variable<'c>>,
}

impl<'c> Tile<'_, 'c> {
    fn block(&self, name: &str, factor: usize, axis: usize, length: i64) -> Block<'c> {
        let rows = Rows {
            attention: self.attention,
            operand: &self.attention.factors[factor],
            batch: &self.batch,
            axis,
            length,
        };
        Block::new(self.k, name, self.plan, rows)
    }

    fn multiply_add(&self, operands: [Value<'c>; 3]) -> Value<'c> {
        multiply_add(self.k.b, &self.plan.instruction.multiply, operands)
    }

    /// Brings the queries into registers, by way of the keys' memory.
    fn start(&self) -> Vec<Band<'c>> {
        let (k, b, plan) = (self.k, self.k.b, self.plan);
        let left = Matrix::factor(b, &plan.instruction, 0);
        let zeros = || k.variable_of(self.accumulators.filled_with(0.0));
        let row = |band| (k.subgroup() * plan.query_fragments + band) * plan.height();
        let band = |number| Band {
            first_query: self.first_query + row(number),
            queries: (0..plan.depth / plan.side())
                .map(|_| k.variable(left.ty))
                .collect(),
            // Not -∞, which a block of masked keys would turn into NaN.
            reference: k.variable_of(self.accumulators.filled_with(f32::MIN.into())),
            total: zeros(),
            sums: (0..plan.width / plan.side()).map(|_| zeros()).collect(),
        };
        let bands: Vec<_> = (0..plan.query_fragments).map(band).collect();
        let block = self.block("keys", 0, self.attention.description.axes.query, plan.depth);
        for first in (0..plan.queries()).step_by(plan.keys() as usize) {
            block.stage(block.fetch(self.first_query + first));
            b.workgroup_barrier();
            for (number, band) in (0..).zip(&bands) {
                b.when(
                    (row(number) / plan.keys()).equals(first / plan.keys()),
                    || {
                        for (step, query) in (0..).zip(&band.queries) {
                            query.set(block.fragment(
                                left,
                                row(number) - first,
                                step * plan.side(),
                                true,
                            ));
                        }
                    },
                );
            }
            b.workgroup_barrier();
        }
        bands
    }

    fn walk_keys(&self, bands: &[Band<'c>]) {
        let (b, plan, axis) = (self.k.b, self.plan, self.attention.description.axes.key);
        let count = self.attention.sizes[axis];
        let keys = self.block("keys", 1, axis, plan.depth);
        let values = self.block("values", 2, axis, plan.width);
        let coordinates = [true, false].map(|of_rows| self.accumulators.coordinates(of_rows));
        b.when(count.at_least(1), || keys.stage(keys.fetch(b.index(0))));
        // The latest block in which references are to be raised. The whole workgroup does that
        // together, since lavapipe loses work if its subgroups pass unequal numbers of barriers.
        let raise_at = self.k.workgroup_array("raise_at", b.int_type(32), 1);
        b.when(self.k.invocation().equals(0), || {
            raise_at.store(0, b.zero(b.int_type(32)))
        });
        // Each product hides the loads of the other's factor.
        b.for_each(0, count, plan.keys(), |first| {
            let fetched = values.fetch(first);
            b.workgroup_barrier();
            let products = self.multiply_keys(bands, &keys);
            values.stage(fetched.padded_with_zeros());
            let fetched = keys.fetch(first + plan.keys());
            let scores = bands.iter().zip(products);
            let scores: Vec<_> = scores
                .map(|(band, products)| self.scores(band, first, products, coordinates))
                .collect();
            b.when(self.is_too_high(bands, &scores), || {
                b.spirv_atomic_max(raise_at.at(0), first.to_int(32));
            });
            b.workgroup_barrier();
            b.when(b.index_of(raise_at.load(0)).equals(first), || {
                (bands.iter().zip(&scores)).for_each(|(band, it)| self.raise_reference(band, it));
            });
            self.multiply_values(bands, &scores, &values);
            keys.stage(fetched);
        });
    }

    /// Each band's products with each fragment of keys.
    fn multiply_keys(&self, bands: &[Band<'c>], keys: &Block<'c>) -> Vec<Vec<Value<'c>>> {
        let (b, plan) = (self.k.b, self.plan);
        let right = Matrix::factor(b, &plan.instruction, 1);
        let mut products =
            vec![
                vec![self.accumulators.filled_with(0.0); plan.key_fragments as usize];
                bands.len()
            ];
        for step in 0..plan.depth / plan.side() {
            for column in 0..plan.key_fragments {
                let key = keys.fragment(
                    right,
                    b.index(column * plan.side()),
                    step * plan.side(),
                    false,
                );
                for (band, products) in bands.iter().zip(&mut products) {
                    let sum = &mut products[column as usize];
                    *sum = self.multiply_add([band.queries[step as usize].get(), key, *sum]);
                }
            }
        }
        products
    }

    /// Applies the source's scales and masks, and masks the keys beyond the end.
    fn scores(
        &self,
        band: &Band<'c>,
        first_key: Index<'c>,
        products: Vec<Value<'c>>,
        [rows, columns]: [Value<'c>; 2],
    ) -> Vec<Value<'c>> {
        let (k, b, plan, attention) = (self.k, self.k.b, self.plan, self.attention);
        let (axes, sizes) = (&attention.description.axes, &attention.sizes);
        let index = |number| b.index_of(b.cast(arith::FPTOSI, number, b.int_type(32)));
        let score = |(fragment, products): (i64, Value<'c>)| {
            let key = |column| first_key + fragment * plan.side() + index(column);
            let scores = self
                .accumulators
                .map(&[products, rows, columns], |elements| {
                    let mut point = self.batch.clone();
                    point[axes.query] =
                        (band.first_query + index(elements[1])).min(sizes[axes.query] - 1);
                    point[axes.key] = key(elements[2]).min(sizes[axes.key] - 1);
                    let inputs = attention.inputs.iter();
                    let inputs =
                        inputs.map(|it| k.read(it.view.buffer, it.position(&point, sizes)));
                    let indices = attention
                        .indices(b, &point)
                        .into_iter()
                        .map(|it| it.to_int(64));
                    let others: Vec<_> = inputs.chain(indices).collect();
                    match k.inline_source_ops(|| vec![attention.score(b, elements[0], &others)]) {
                        Ok(score) => b.resize(score[0], elements[0].ty(), true),
                        Err(failed) => {
                            self.outcome.set(Err(failed));
                            elements[0]
                        }
                    }
                });
            k.variable_of(scores)
        };
        let scores: Vec<_> = (0..).zip(products).map(score).collect();
        let is_whole = sizes[axes.key]
            .known()
            .is_some_and(|it| it % plan.keys() == 0);
        let left = sizes[axes.key] - first_key;
        b.when(
            b.known_condition(!is_whole) & left.less_than(plan.keys()),
            || {
                for (fragment, scores) in (0..).zip(&scores) {
                    scores.set(self.accumulators.map(&[scores.get(), columns], |elements| {
                        let exists = (index(elements[1]) + fragment * plan.side()).less_than(left);
                        b.select(
                            exists.value(),
                            elements[0],
                            b.float(elements[0].ty(), f64::NEG_INFINITY),
                        )
                    }));
                }
            },
        );
        scores.iter().map(|it| it.get()).collect()
    }

    /// Whether any score that this invocation holds is too far above its reference.
    fn is_too_high(&self, bands: &[Band<'c>], scores: &[Vec<Value<'c>>]) -> Condition<'c> {
        let (b, ty) = (self.k.b, self.accumulators.matrix.element);
        let is_too_high = self.k.variable_of(b.known_condition(false).value());
        for (band, scores) in bands.iter().zip(scores) {
            self.accumulators.map(
                &[&[band.reference.get()], &scores[..]].concat(),
                |elements| {
                    let above = b.sub(largest(b, &elements[1..]), elements[0]);
                    let test = arith::cmpf(
                        b,
                        above,
                        b.float(ty, HEADROOM),
                        CmpFPredicate::Ogt.attribute(b),
                    );
                    is_too_high.set(b.binary(
                        arith::ORI,
                        is_too_high.get(),
                        test.value(b.int_type(1)),
                    ));
                    above
                },
            );
        }
        b.condition(is_too_high.get())
    }

    fn raise_reference(&self, band: &Band<'c>, scores: &[Value<'c>]) {
        let (b, accumulators, old) = (self.k.b, &self.accumulators, band.reference.get());
        let tops = accumulators.map(&[&[old], scores].concat(), |elements| largest(b, elements));
        (band.reference).set(accumulators.reduce_rows(tops, |x, y| largest(b, &[x, y])));
        let factor = self.weights(old, band);
        for sum in band.sums.iter().chain([&band.total]) {
            sum.set(b.binary(spirv::F_MUL, sum.get(), factor));
        }
    }

    fn weights(&self, scores: Value<'c>, band: &Band<'c>) -> Value<'c> {
        let b = self.k.b;
        self.accumulators
            .map(&[scores, band.reference.get()], |elements| {
                let exponent = b.sub(elements[0], elements[1]);
                math::exp(b, exponent).value(exponent.ty())
            })
    }

    fn multiply_values(&self, bands: &[Band<'c>], scores: &[Vec<Value<'c>>], values: &Block<'c>) {
        let (b, plan, accumulators) = (self.k.b, self.plan, &self.accumulators);
        let right = Matrix::factor(b, &plan.instruction, 1);
        for step in 0..plan.key_fragments {
            let weights = bands.iter().zip(scores).map(|(band, scores)| {
                let weights = self.weights(scores[step as usize], band);
                band.total
                    .set(accumulators.matrix.add(band.total.get(), weights));
                accumulators.to_factor(weights)
            });
            let weights: Vec<_> = weights.collect();
            for column in 0..plan.width / plan.side() {
                let value = values.fragment(
                    right,
                    b.index(step * plan.side()),
                    column * plan.side(),
                    true,
                );
                for (band, &weights) in bands.iter().zip(&weights) {
                    let sum = band.sums[column as usize];
                    sum.set(self.multiply_add([weights, value, sum.get()]));
                }
            }
        }
    }

    fn store(&self, band: &Band<'c>) {
        let (k, b, Attention { result, sizes, .. }) = (self.k, self.k.b, self.attention);
        let (axes, accumulators) = (&self.attention.description.axes, &self.accumulators);
        let total = accumulators.reduce_rows(band.total.get(), |x, y| b.add(x, y));
        // Without keys the result is an empty sum, and not 0 / 0.
        let total = accumulators.map(&[total], |total| {
            b.select(
                sizes[axes.key].at_least(1).value(),
                total[0],
                b.float(total[0].ty(), 1.0),
            )
        });
        for (fragment, sum) in (0..).zip(&band.sums) {
            accumulators.for_each_element(
                b.binary(spirv::F_DIV, sum.get(), total),
                |[row, column], element| {
                    let mut point = self.batch.clone();
                    point[axes.query] = band.first_query + row;
                    point[axes.value] = column + fragment * self.plan.side();
                    b.when(point[axes.query].less_than(sizes[axes.query]), || {
                        let element = b.resize(element, result.view.element(), true);
                        k.write(result.view.buffer, result.position(&point, sizes), element);
                    });
                },
            );
        }
    }
}

/// A NaN may win or lose: its row's result is NaN whatever the reference.
fn largest<'c>(b: Builder<'c>, scores: &[Value<'c>]) -> Value<'c> {
    let larger = |x, y| b.binary(spirv::GL_F_MAX, x, y);
    (scores.iter().copied().reduce(larger)).expect("a block has keys")
}
