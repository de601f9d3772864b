//! Quantised weights, decoded as they are staged.
//!
//! A factor's buffer may be a temporary that one element-wise op fills from narrower data. The
//! kernel then runs that op's body for the elements that it needs, and the temporary is never made.

use crate::{
    contraction::Contraction,
    element::element_bytes,
    memory::{Aliasing, Overlap, View, final_users},
    structured::{Structured, varies},
    vulkan::kernel::{Kernel, digits},
};
use matrix_dialects::{
    Builder, Condition, Failed, Index, Op, Point, Subscript, Value, arith, linalg, memref,
};
use std::{cell::Cell, collections::HashMap};

pub struct Decoder<'c> {
    map: Structured<'c>,
    /// Each input that is an array and is used.
    inputs: Vec<Option<View<'c>>>,
    /// The temporary's sizes, and the loop along each.
    sizes: Vec<Index<'c>>,
    loops: Vec<usize>,
    outcome: Cell<Result<(), Failed>>,
}

/// What has been loaded for a run of neighbouring elements.
pub struct Encoded<'c> {
    first: Vec<Index<'c>>,
    /// For each element, one of each input.
    elements: Vec<Vec<Value<'c>>>,
}

impl<'c> Decoder<'c> {
    /// The decoder of the left or the right factor, if a kernel at the insertion point can run it.
    pub fn of(b: Builder<'c>, contraction: &Contraction<'c>, which: usize) -> Option<Self> {
        let buffer = contraction.factors()[which].view.buffer;
        let is_dense = buffer.ty() == buffer.ty().element().memref(&buffer.ty().shape());
        let Point::Before(here) = b.point() else {
            return None;
        };
        let [first, second] = final_users(buffer.defined_by(memref::ALLOC)?.result())[..] else {
            return None;
        };
        // Asking a new op for its place renumbers its whole block, so the order is tested last.
        let writes = |it: &Structured<'c>| it.outputs().iter().any(|(output, _)| *output == buffer);
        let (map, reader) = [(first, second), (second, first)]
            .into_iter()
            .find_map(|(op, other)| Some((Structured::of(op).filter(writes)?, other)))?;
        let [(output, subscripts)] = map.outputs() else {
            return None;
        };
        let loops = subscripts
            .iter()
            .map(Subscript::as_loop)
            .collect::<Option<Vec<_>>>()?;
        let is_whole =
            (0..map.extents.len()).all(|i| loops.contains(&i)) && loops.len() == map.extents.len();
        if !(is_dense
            && *output == buffer
            && is_whole
            && !loops.is_empty()
            && only_widens(&map)
            && map.op.is_before(reader)
            && map.op.is_before(here))
        {
            return None;
        }
        let written = contraction
            .epilogue
            .outputs
            .iter()
            .chain([&contraction.sum]);
        let changes = |input: Value<'c>| {
            let mut between = map.op.following().take_while(|&op| op != here);
            between.any(|op| Aliasing::Distinct.may_write(op, input))
                || (written.clone())
                    .any(|it| Aliasing::Distinct.overlap(it.buffer, input) == Overlap::Possible)
        };
        let mut inputs = Vec::new();
        for (&(input, _), element) in map.inputs().iter().zip(map.body.arguments()) {
            let is_read = input.ty().is_memref() && element.is_used();
            if is_read && (input.ty().layout().is_none() || changes(input)) {
                return None;
            }
            inputs.push(is_read.then(|| View::of(b, input)));
        }
        Some(Self {
            map,
            inputs,
            sizes: b.sizes(buffer),
            loops,
            outcome: Cell::new(Ok(())),
        })
    }

    /// Erases the op, once the kernels that replace it are built.
    pub fn finish(self, b: Builder<'c>) -> Result<(), Failed> {
        b.erase(self.map.op);
        self.outcome.get()
    }

    fn point(&self, position: Index<'c>) -> Vec<Index<'c>> {
        let mut point = self.sizes.clone();
        (self.loops.iter().zip(digits(position, &self.sizes)))
            .for_each(|(&i, digit)| point[i] = digit);
        point
    }

    fn innermost(&self) -> usize {
        self.loops[self.loops.len() - 1]
    }

    fn moved(&self, point: &[Index<'c>], lane: i64) -> Vec<Index<'c>> {
        let mut point = point.to_vec();
        point[self.innermost()] = point[self.innermost()] + lane;
        point
    }

    /// Whether aligned runs of this length stay within the temporary's last dimension.
    pub fn keeps_runs_of(&self, length: i64) -> Condition<'c> {
        (self.sizes[self.sizes.len() - 1] % length).equals(0)
    }

    /// Loads what the aligned run at this position of the temporary is made from.
    pub fn fetch(&self, k: Kernel<'c>, position: Index<'c>, length: i64) -> Encoded<'c> {
        let (b, first) = (k.b, self.point(position));
        let mut elements = vec![Vec::new(); length as usize];
        for ((input, subscripts), view) in self.map.inputs().iter().zip(&self.inputs) {
            let Some(view) = view else {
                elements.iter_mut().for_each(|it| it.push(*input));
                continue;
            };
            let position = |lane| {
                let point = self.moved(&first, lane);
                view.position(&Vec::from_iter(
                    subscripts.iter().map(|it| it.at(b, &|i| point[i])),
                ))
            };
            let spans: Vec<_> = subscripts
                .iter()
                .map(|it| span(it, self.innermost(), length))
                .collect();
            let count = spans
                .iter()
                .map(|it| it.unwrap_or(length))
                .max()
                .unwrap_or(1);
            let loaded = match is_one_load(view, &spans) {
                true => k.read_chunk(view.buffer, position(0) / count, count),
                false => (0..count)
                    .map(|i| k.read(view.buffer, position(i * length / count)))
                    .collect(),
            };
            (0..)
                .zip(&mut elements)
                .for_each(|(lane, it)| it.push(loaded[(lane * count / length) as usize]));
        }
        Encoded { first, elements }
    }

    pub fn decode(&self, k: Kernel<'c>, encoded: &Encoded<'c>) -> Vec<Value<'c>> {
        let (b, body) = (k.b, self.map.body);
        let element = |(lane, inputs): (i64, &Vec<Value<'c>>)| {
            let point = self.moved(&encoded.first, lane);
            let mut renames: HashMap<_, _> =
                body.arguments().into_iter().zip(inputs.clone()).collect();
            let result = k.inline_source_ops(|| {
                b.clone_body(self.map.computation(), &mut renames, |i| {
                    point[i].to_int(64)
                });
                vec![renames[&body.yielded()[0]]]
            });
            result.map(|it| it[0]).unwrap_or_else(|failed| {
                self.outcome.set(Err(failed));
                b.zero(body.yielded()[0].ty())
            })
        };
        (0..).zip(&encoded.elements).map(element).collect()
    }
}

/// Whether a map is cheap arithmetic on inputs that are narrower than its result, or fewer.
fn only_widens(map: &Structured) -> bool {
    let (arguments, result) = (map.body.arguments(), map.body.yielded()[0]);
    let is_cheap = |op: &Op| op.dialect() == "arith" && !op.is(arith::REMF) || op.is(linalg::INDEX);
    let is_smaller = |((input, subscripts), element): (&(Value, Vec<_>), &Value)| {
        !element.is_used()
            || input.ty().element().bits() < result.ty().bits()
            || !map.loops().iter().all(|&i| varies(subscripts, i))
    };
    map.computation().iter().all(is_cheap)
        && result.definition().is_some_and(|op| map.op.contains(op))
        && !arguments[arguments.len() - 1].is_used()
        && map.inputs().iter().zip(&arguments).all(is_smaller)
}

/// How many neighbouring values a subscript takes along an aligned run of one loop, if they are
/// aligned too and each lasts equally long.
fn span(subscript: &Subscript, along: usize, length: i64) -> Option<i64> {
    let of = |inner| span(inner, along, length);
    match subscript {
        _ if !subscript.varies_with(along) => Some(1),
        Subscript::Loop(_) => Some(length),
        Subscript::Remainder(inner, divisor) => of(inner).filter(|span| divisor % span == 0),
        Subscript::Quotient(inner, divisor) => match of(inner)? {
            span if divisor % span == 0 => Some(1),
            span => (span % divisor == 0).then_some(span / divisor),
        },
        Subscript::Sum(terms) => terms.iter().all(|it| of(it) == Some(1)).then_some(1),
        Subscript::Multiple(inner, _) => of(inner).filter(|&span| span == 1),
        Subscript::Constant(_) => Some(1),
    }
}

/// Whether what a run reads of an input is one aligned chunk.
fn is_one_load(view: &View, spans: &[Option<i64>]) -> bool {
    let [outer @ .., Some(count)] = spans else {
        return false;
    };
    let (last, strides) = view.strides.split_last().expect("it has a subscript");
    let is_aligned = |it: &Index| it.known().is_some_and(|it| it % count == 0);
    outer.iter().all(|&span| span == Some(1))
        && last.is(1)
        && strides.iter().chain([&view.offset]).all(is_aligned)
        && matches!(count * element_bytes(view.element()), 4 | 8 | 16)
}
