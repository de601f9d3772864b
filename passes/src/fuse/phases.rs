//! Computes a transposed convolution without the zeros that front ends put between its pixels.
//!
//! With a stride of s, every s-th result along an axis meets pixels under the same taps of the
//! window. Those results are a *phase*, and an ordinary convolution of the image with those taps.
//! The phases become extra filters, and a gather puts their results in turn.

use super::{constants::Constant, inline::index, sizes::require_agreement};
use crate::structured::{Structured, generic, unextended, varies};
use matrix_dialects::{Builder, DYNAMIC, Index, Op, Subscript, Value, attr, linalg, tensor};
use num_integer::{div_ceil, div_floor};
use std::collections::HashMap;

/// Where their numbers of taps differ, each phase is a convolution of its own.
const MOST_SEPARATE_PHASES: i64 = 16;

/// An axis along which the window slides.
struct Axis {
    /// Its dimension in the image, the weights and the result.
    dimensions: [usize; 3],
    stride: i64,
    window: i64,
    /// Result `r` is in phase `(r + shift) % stride`, and its last pixel is `(r + shift) / stride`.
    shift: i64,
    /// The first and last of those pixels. They may lie outside the image.
    pixels: [i64; 2],
}

impl Axis {
    fn taps(&self, phase: i64) -> i64 {
        div_ceil(self.window - phase, self.stride)
    }

    fn length(&self) -> i64 {
        self.pixels[1] - self.pixels[0] + 1
    }
}

struct Transposed<'a, 'c> {
    convolution: &'a Structured<'c>,
    /// Before the zeros were put in.
    image: Value<'c>,
    /// The number of images, if that is dynamic. No other size is.
    batch: Option<Value<'c>>,
    weights: Constant<'c>,
    axes: Vec<Axis>,
    /// The filters' dimension in the weights and in the result.
    filters: [usize; 2],
}

pub fn split_all<'c>(b: Builder<'c>, module: Op<'c>, on_device: bool) {
    for insert in module.find_all(tensor::INSERT_SLICE) {
        for at in insert
            .result()
            .uses()
            .into_iter()
            .filter(|at| at.operand == 0)
        {
            if let Some(convolution) = Structured::of(at.op)
                && let Some(transposed) = Transposed::of(&convolution, insert)
            {
                b.move_before(at.op);
                require_agreement(b, at.op, on_device);
                b.replace(at.op, &[transposed.emit(b)]);
            }
        }
    }
}

/// The sizes of a tensor, if none is 0. Only the first may be [`DYNAMIC`].
fn shape_of(tensor: Value) -> Option<Vec<i64>> {
    let shape = tensor.ty().is_plain_tensor().then(|| tensor.ty().shape())?;
    let size = |(i, size): (usize, Option<i64>)| {
        size.or((i == 0).then_some(DYNAMIC)).filter(|&it| it != 0)
    };
    shape.into_iter().enumerate().map(size).collect()
}

/// Whether a slice's one dynamic operand, if it has one, is the dynamic size of the filled tensor that it goes into.
fn has_all_images(insert: Op) -> bool {
    let empty = insert
        .operand(1)
        .defined_by(linalg::FILL)
        .and_then(|it| it.operand(1).defined_by(tensor::EMPTY));
    let dynamic = insert.operands().split_off(2);
    dynamic == empty.map(Op::operands).unwrap_or_default() && dynamic == insert.operand_groups()[3]
}

fn is_zeros(tensor: Value) -> bool {
    let filler = tensor.defined_by(linalg::FILL).map(|it| it.operand(0));
    filler.unwrap_or(tensor).is_zero()
}

/// Whether it adds up the products of its two inputs, and does nothing else.
fn is_plain_product(op: &Structured) -> bool {
    let factors = op
        .multiply_add()
        .map(|it| it.factors.map(|it| unextended(it).0));
    op.input_count() == 2
        && factors.is_some_and(|it| {
            op.body.arguments()[..2]
                .iter()
                .all(|input| it.contains(input))
        })
        && op.op.results().len() == 1
        && op
            .computation()
            .iter()
            .all(|it| it.dialect() == "arith" && it.effects().is_empty())
}

/// The loop of each dimension, if each has one of its own.
fn plain_loops(subscripts: &[Subscript]) -> Option<Vec<usize>> {
    let loops: Vec<_> = subscripts
        .iter()
        .map(Subscript::as_loop)
        .collect::<Option<_>>()?;
    (0..loops.len())
        .all(|i| !loops[..i].contains(&loops[i]))
        .then_some(loops)
}

impl<'a, 'c> Transposed<'a, 'c> {
    fn of(convolution: &'a Structured<'c>, insert: Op<'c>) -> Option<Self> {
        let (image, zeros, batch) = (
            insert.operand(0),
            insert.operand(1),
            insert.operands().get(2).copied(),
        );
        let list = |name| insert.attribute(name)?.integers();
        let (offsets, strides) = (list(attr::STATIC_OFFSETS)?, list(attr::STATIC_STRIDES)?);
        let (sizes, spread) = (shape_of(image)?, shape_of(zeros)?);
        let is_spread =
            strides.iter().any(|&it| it > 1) && sizes.len() == spread.len() && is_zeros(zeros);
        let [(_, read), (weights, taps), (start, written)] = &convolution.operands[..] else {
            return None;
        };
        (is_spread && has_all_images(insert) && is_plain_product(convolution)).then_some(())?;
        let (weights, results) = (Constant::of(*weights)?, shape_of(*start)?);
        let (taps, written) = (plain_loops(taps)?, plain_loops(written)?);
        let place = |loops: &[usize], i| loops.iter().position(|&it| it == i);
        let is_read_once = |i| read.iter().filter(|it| it.varies_with(i)).count() == 1;

        let outermost = *written.first()?;
        // A constant would make the new tensors' sizes static, and the old ones' are not.
        let is_batch = read[0] == Subscript::Loop(outermost)
            && !taps.contains(&outermost)
            && batch.and_then(Value::constant).is_none();
        let are_dynamic = [&sizes, &spread, &results].map(|it| it[0] == DYNAMIC);
        (are_dynamic == [batch.is_some(); 3] && (is_batch || batch.is_none())).then_some(())?;

        let mut axes = Vec::new();
        for (dimension, subscript) in read.iter().enumerate() {
            let (stride, size) = (strides[dimension], sizes[dimension]);
            let Subscript::Sum(terms) = subscript else {
                (subscript.as_loop().is_some()
                    && (offsets[dimension], stride, size) == (0, 1, spread[dimension]))
                    .then_some(())?;
                continue;
            };
            let mut loops = [terms[0].as_loop()?, terms[1].as_loop()?];
            loops.sort_by_key(|it| taps.contains(it));
            let [outer, tap] = loops;
            let dimensions = [dimension, place(&taps, tap)?, place(&written, outer)?];
            let window = weights.dimensions[dimensions[1]].0;
            let slides = !taps.contains(&outer)
                && !written.contains(&tap)
                && loops.into_iter().all(is_read_once);
            (slides && (1..=window).contains(&stride)).then_some(())?;
            let shift = window - 1 - offsets[dimension];
            let [first, last] =
                [0, results[dimensions[2]] - 1].map(|it| div_floor(it + shift, stride));
            // The image is padded, but never cut.
            let pixels = [first.min(window / stride - 1), last.max(size - 1)];
            axes.push(Axis {
                dimensions,
                stride,
                window,
                shift,
                pixels,
            });
        }
        let filter = *taps
            .iter()
            .find(|&&it| written.contains(&it) && !varies(read, it))?;
        let filters = [place(&taps, filter)?, place(&written, filter)?];
        let this = Self {
            convolution,
            image,
            batch,
            weights,
            axes,
            filters,
        };
        let is_few = this.has_equal_phases() || this.phases().len() as i64 <= MOST_SEPARATE_PHASES;
        (is_few && this.weights.is_finite()).then_some(this)
    }

    fn sizes(&self, b: Builder<'c>, shape: &[i64]) -> Vec<Index<'c>> {
        let size = |&size: &i64| {
            self.batch
                .filter(|_| size == DYNAMIC)
                .map_or(b.index(size), |it| b.index(it))
        };
        shape.iter().map(size).collect()
    }

    fn has_equal_phases(&self) -> bool {
        self.axes.iter().all(|it| it.window % it.stride == 0)
    }

    /// In row-major order.
    fn phases(&self) -> Vec<Vec<i64>> {
        self.axes.iter().fold(vec![Vec::new()], |outer, axis| {
            let longer =
                |it: Vec<i64>| (0..axis.stride).map(move |phase| [&it[..], &[phase]].concat());
            outer.into_iter().flat_map(longer).collect()
        })
    }

    fn emit(&self, b: Builder<'c>) -> Value<'c> {
        let (start, written) = self.convolution.outputs()[0].clone();
        let (mut shape, along) = (known_shape(start), self.filters[1]);
        let mut subscripts = written.clone();
        for axis in &self.axes {
            let at = axis.dimensions[2];
            shape[at] = axis.length();
            let shifted = Subscript::Constant(axis.shift - axis.pixels[0] * axis.stride);
            subscripts[at] = written[at].clone().plus(shifted);
        }
        let all = match self.has_equal_phases() {
            true => self.convolve(b, &vec![0; self.axes.len()], true),
            false => {
                let each =
                    Vec::from_iter(self.phases().iter().map(|it| self.convolve(b, it, false)));
                let mut joined = each[0].ty().shape();
                joined[along] = Some(shape[along] * each.len() as i64);
                tensor::concat(b, &each, b.i64_attr(along as i64))
                    .value(start.ty().element().tensor_of(&joined))
            }
        };

        let mut counts = vec![1; shape.len()];
        counts[along] += self.axes.len();
        shape.splice(along..along, self.axes.iter().map(|it| it.stride));
        let all = b.expand_shape(all, &counts, &self.sizes(b, &shape));
        let mut phases = Vec::new();
        for axis in &self.axes {
            let shifted = &mut subscripts[axis.dimensions[2]];
            phases.extend(shifted.clone().remainder(axis.stride));
            *shifted = shifted
                .clone()
                .quotient(axis.stride)
                .expect("it isn't negative");
        }
        subscripts.splice(along..along, phases);

        // The result's dimensions are the gather's loops.
        let position = |i| {
            written
                .iter()
                .position(|it| it.as_loop() == Some(i))
                .unwrap_or(0)
        };
        let loops = Vec::from_iter(
            (0..self.convolution.extents.len()).map(|i| Subscript::Loop(position(i))),
        );
        let each = Vec::from_iter((0..written.len()).map(Subscript::Loop));
        let empty = tensor::empty(b, self.batch.as_slice()).value(start.ty());
        let gather = generic(
            b,
            each.len(),
            &[(start, each.clone()), (empty, each.clone())],
            1,
            |elements| {
                let at = |it: &Subscript| {
                    index(b, &it.substitute(&loops).expect("loops aren't negative")).value()
                };
                let sum = tensor::extract(b, all, &Vec::from_iter(subscripts.iter().map(at)));
                vec![b.add(elements[0], sum.value(elements[0].ty()))]
            },
        );
        gather.result()
    }

    /// The results of one phase, or of them all from that one on.
    fn convolve(&self, b: Builder<'c>, phase: &[i64], takes_all: bool) -> Value<'c> {
        let mut operands = self.convolution.operands.clone();
        let [mut padded, mut taps, mut results] = [0, 1, 2].map(|i| known_shape(operands[i].0));
        let (mut low, mut weights, mut phases) =
            (vec![0; padded.len()], self.weights.clone(), Vec::new());
        for (axis, &phase) in self.axes.iter().zip(phase) {
            let ([image, tap, result], count) = (axis.dimensions, axis.taps(phase));
            (low[image], padded[image]) = (count - 1 - axis.pixels[0], axis.length() + count - 1);
            (taps[tap], results[result]) = (count, axis.length());
            let step = weights.dimensions[tap].1;
            weights.offset += (axis.window - 1 - phase - axis.stride * (count - 1)) * step;
            weights.dimensions[tap] = (count, step * axis.stride);
            phases.push((if takes_all { axis.stride } else { 1 }, -step));
        }
        let count: i64 = phases.iter().map(|it| it.0).product();
        weights
            .dimensions
            .splice(self.filters[0]..self.filters[0], phases);
        taps[self.filters[0]] *= count;
        results[self.filters[1]] *= count;
        operands[0].0 = self.padded(b, &low, &padded);
        operands[1].0 = weights.build(b, &taps);
        operands[2].0 = self.zeros(b, operands[2].0, &results);

        let (body, loops) = (self.convolution.body, self.convolution.extents.len());
        let convolution = generic(b, loops, &operands, 1, |elements| {
            let mut values =
                HashMap::from_iter(body.arguments().into_iter().zip(elements.iter().copied()));
            (self.convolution.computation().into_iter())
                .for_each(|op| _ = b.clone_op(op, &mut values));
            vec![values[&body.yielded()[0]]]
        });
        convolution.result()
    }

    /// A tensor of zeros with the elements of `like`.
    fn zeros(&self, b: Builder<'c>, like: Value<'c>, shape: &[i64]) -> Value<'c> {
        let (element, each) = (like.ty().element(), (0..shape.len()).map(Subscript::Loop));
        let empty = b.empty_tensor(element, &self.sizes(b, shape));
        let zero = b.zero(element);
        generic(b, shape.len(), &[(empty, each.collect())], 1, |_| {
            vec![zero]
        })
        .result()
    }

    fn padded(&self, b: Builder<'c>, low: &[i64], shape: &[i64]) -> Value<'c> {
        let sizes = known_shape(self.image);
        if sizes == shape {
            return self.image;
        }
        let [offsets, sizes, strides] =
            [low, &sizes, &vec![1; low.len()]].map(|it| b.i64_array_attr(it));
        let (zeros, batch) = (self.zeros(b, self.image, shape), self.batch.as_slice());
        tensor::insert_slice(
            b,
            self.image,
            zeros,
            &[],
            batch,
            &[],
            offsets,
            sizes,
            strides,
        )
        .value(zeros.ty())
    }
}

fn known_shape(tensor: Value) -> Vec<i64> {
    shape_of(tensor).expect("it was checked")
}
