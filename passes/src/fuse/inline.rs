//! Builds one `linalg.generic` from a consumer and the producers of its inputs.

use super::{VIEWS, outermost_loop, readers, sizes::require_agreement, unviewed};
use crate::{
    memory::reassociation,
    structured::{Structured, extents_of, generic},
};
use matrix_dialects::{Builder, Index, Op, Subscript, Value, attr, bufferization, tensor};
use std::collections::HashMap;

/// The most producers that one op takes in. It bounds the op's buffers and the compile time.
const MOST_PRODUCERS: usize = 24;

const MOST_PIECES: usize = 4;

/// A scalar, or a tensor's element at subscripts in the consumer's loops.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Element<'c> {
    pub tensor: Value<'c>,
    pub subscripts: Vec<Subscript>,
}

/// How the fused body comes by an element. Steps name earlier steps by number.
#[derive(Clone)]
enum Step<'c> {
    Read(Element<'c>),
    /// A producer's body at a point of its loops, with a step for each input that it uses.
    Compute(Structured<'c>, Vec<Subscript>, Vec<Option<usize>>),
    /// The piece of a concatenation that a subscript numbers.
    Choose(Subscript, Vec<usize>),
}

type Pays<'a, 'c> = &'a dyn Fn(&Structured<'c>, &Element<'c>) -> bool;

#[derive(Clone)]
pub struct Inliner<'a, 'c> {
    pays: Pays<'a, 'c>,
    /// A CPU's vectors need subscripts that don't divide.
    may_divide: bool,
    steps: Vec<Step<'c>>,
    numbers: HashMap<Element<'c>, usize>,
    /// The producers and reshapes that the fused op does without.
    bypassed: Vec<Op<'c>>,
    producers: usize,
}

impl<'a, 'c> Inliner<'a, 'c> {
    /// Replaces the consumer, if it `pays` to take any producer in.
    pub fn fuse(b: Builder<'c>, consumer: &Structured<'c>, on_device: bool, pays: Pays<'a, 'c>) {
        if let Some((fused, bypassed)) = Self::attempt(b, consumer, on_device, pays) {
            b.move_before(fused);
            for &op in bypassed.iter().chain([&consumer.op]) {
                require_agreement(b, op, on_device);
            }
            b.replace(consumer.op, &fused.results());
        }
    }

    /// Puts the fused op before the consumer. Gives it, and the ops that it does without.
    pub fn attempt(
        b: Builder<'c>,
        consumer: &Structured<'c>,
        may_divide: bool,
        pays: Pays<'a, 'c>,
    ) -> Option<(Op<'c>, Vec<Op<'c>>)> {
        let mut this = Self {
            may_divide,
            pays,
            steps: Vec::new(),
            numbers: HashMap::new(),
            bypassed: Vec::new(),
            producers: 0,
        };
        let point: Vec<_> = (0..consumer.extents.len()).map(Subscript::Loop).collect();
        let inputs = this
            .inputs(consumer, &point)
            .filter(|_| this.producers > 0)?;
        let reads = this.steps.iter().filter_map(|step| match step {
            Step::Read(it) => Some((it.tensor, it.subscripts.clone())),
            _ => None,
        });
        let mut operands: Vec<_> = reads.collect();
        // A later read of what a loop carries could keep the loop from updating it in place.
        let outermost = outermost_loop(consumer.op);
        let may_be_carried = |read @ (tensor, _): &(Value<'c>, _)| {
            tensor.ty().is_tensor()
                && unviewed(*tensor).constant().is_none()
                && !consumer.inputs().contains(read)
                && outermost.is_some_and(|it| unviewed(*tensor).is_defined_inside(it))
        };
        if operands.iter().any(may_be_carried) {
            return None;
        }
        // Inputs that only give loops their sizes.
        let inputs_and_steps = consumer.inputs().iter().zip(&inputs);
        let unused = inputs_and_steps.filter(|(_, step)| step.is_none());
        operands.extend(unused.map(|(operand, _)| operand.clone()));
        operands.extend_from_slice(consumer.outputs());
        if (0..point.len()).any(|i| extents_of(&operands, i).is_empty()) {
            return None;
        }
        // A slice from zero leaves its subscripts as they are, and then the whole tensor would size their loops.
        let is_resized = |i| {
            let mut extents = extents_of(&operands, i).into_iter();
            extents
                .any(|(it, at)| it.ty().shape()[at].is_some_and(|it| Some(it) != consumer.size(i)))
        };
        if this.bypassed.iter().any(|it| it.is(tensor::EXTRACT_SLICE))
            && (0..point.len()).any(is_resized)
        {
            return None;
        }
        b.move_before(consumer.op);
        Some((this.build(b, consumer, &operands, &inputs), this.bypassed))
    }

    fn inputs(&mut self, op: &Structured<'c>, point: &[Subscript]) -> Option<Vec<Option<usize>>> {
        let mut steps = Vec::new();
        for ((tensor, subscripts), argument) in op.inputs().iter().zip(op.body.arguments()) {
            let subscripts = subscripts.iter().map(|it| it.substitute(point));
            let (tensor, subscripts) = (*tensor, subscripts.collect::<Option<_>>()?);
            steps.push((argument.is_used()).then(|| self.element(Element { tensor, subscripts })));
        }
        Some(steps)
    }

    fn element(&mut self, element: Element<'c>) -> usize {
        if let Some(&number) = self.numbers.get(&element) {
            return number;
        }
        let before = self.clone();
        let number = self.compute(&element).unwrap_or_else(|| {
            *self = before;
            self.push(Step::Read(element.clone()))
        });
        self.numbers.insert(element, number);
        number
    }

    fn push(&mut self, step: Step<'c>) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn compute(&mut self, element: &Element<'c>) -> Option<usize> {
        let mut element = element.clone();
        let mut op = element.tensor.definition()?;
        while op.is_any(VIEWS) {
            self.bypassed.push(op);
            element = before_view(op, &element.subscripts)?;
            op = element.tensor.definition()?;
        }
        self.bypassed.push(op);
        self.producers += 1;
        let is_linear =
            element.subscripts.iter().all(Subscript::is_linear) && !op.is(tensor::CONCAT);
        if self.producers > MOST_PRODUCERS || !(is_linear || self.may_divide) {
            return None;
        } else if op.is(tensor::CONCAT) {
            return self.concatenated(op, &element.subscripts);
        }
        let producer = Structured::of(op).filter(|it| is_map(it) && (self.pays)(it, &element))?;
        let written = &producer.outputs()[0].1;
        let index = |i| match written.iter().position(|it| it.as_loop() == Some(i)) {
            Some(dimension) => element.subscripts[dimension].clone(),
            None => Subscript::Constant(0),
        };
        let point: Vec<_> = (0..producer.extents.len()).map(index).collect();
        let inputs = self.inputs(&producer, &point)?;
        Some(self.push(Step::Compute(producer, point, inputs)))
    }

    /// Such as both halves of a byte, unpacked apart and then joined. Each piece is computed for
    /// every element unless their loop is unrolled, so there may be only a few.
    fn concatenated(&mut self, op: Op<'c>, subscripts: &[Subscript]) -> Option<usize> {
        let (axis, pieces) = (op.attribute(attr::DIM)?.integer()? as usize, op.operands());
        let length = pieces[0].ty().shape()[axis]?;
        if pieces.len() > MOST_PIECES
            || readers(op.result()).len() > 1
            || (pieces.iter()).any(|it| it.ty().shape()[axis] != Some(length))
        {
            return None;
        }
        let (mut subscripts, along) = (subscripts.to_vec(), subscripts[axis].clone());
        subscripts[axis] = along.clone().remainder(length)?;
        let piece = |tensor| {
            let subscripts = subscripts.clone();
            self.element(Element { tensor, subscripts })
        };
        let pieces = pieces.into_iter().map(piece).collect();
        Some(self.push(Step::Choose(along.quotient(length)?, pieces)))
    }

    fn build(
        &self,
        b: Builder<'c>,
        consumer: &Structured<'c>,
        operands: &[(Value<'c>, Vec<Subscript>)],
        inputs: &[Option<usize>],
    ) -> Op<'c> {
        let (loops, outputs) = (consumer.extents.len(), consumer.outputs().len());
        generic(b, loops, operands, outputs, |arguments| {
            let (mut reads, mut values) = (arguments.iter(), Vec::new());
            let picked = |values: &[Value<'c>], inputs: &[Option<usize>]| -> Vec<_> {
                inputs.iter().map(|step| step.map(|i| values[i])).collect()
            };
            for step in &self.steps {
                values.push(match step {
                    Step::Read(_) => *reads.next().expect("each read has an operand"),
                    Step::Compute(producer, point, inputs) => {
                        copy_body(b, producer, point, &picked(&values, inputs))[0]
                    }
                    Step::Choose(which, pieces) => {
                        let which = index(b, which);
                        (1..)
                            .zip(&pieces[1..])
                            .fold(values[pieces[0]], |other, (i, &piece)| {
                                b.select(which.equals(i).value(), values[piece], other)
                            })
                    }
                });
            }
            let mut elements = picked(&values, inputs);
            elements.extend(
                arguments[operands.len() - outputs..]
                    .iter()
                    .copied()
                    .map(Some),
            );
            let point: Vec<_> = (0..loops).map(Subscript::Loop).collect();
            copy_body(b, consumer, &point, &elements)
        })
    }
}

/// Whether it computes each element of its one result from its inputs alone.
pub fn is_map(op: &Structured) -> bool {
    // A tensor that shows a buffer might have changed by the time that the consumer runs.
    let shows_buffer = |(input, _): &(Value, _)| {
        input.ty().is_memref() || input.defined_by(bufferization::TO_TENSOR).is_some()
    };
    let is_written = |(subscript, size): (&Subscript, Option<i64>)| {
        subscript.as_loop().is_some() || size == Some(1)
    };
    let (output, subscripts) = &op.outputs()[0];
    op.op.results().len() == 1
        && op.has_plain_outputs()
        && op.reduced_loops().is_empty()
        && subscripts.iter().zip(output.ty().shape()).all(is_written)
        && op.is_movable()
        && op.computation().iter().all(|it| it.effects().is_empty())
        && !op.body.arguments()[op.input_count()].is_used()
        && !op.inputs().iter().any(shows_buffer)
}

/// The same element in the source of one of [`VIEWS`].
pub fn before_view<'c>(op: Op<'c>, subscripts: &[Subscript]) -> Option<Element<'c>> {
    match op.is(tensor::EXTRACT_SLICE) {
        true => before_slice(op, subscripts),
        false => before_reshape(op, subscripts),
    }
}

/// The same element in the source of a static slice of the same rank.
fn before_slice<'c>(op: Op<'c>, subscripts: &[Subscript]) -> Option<Element<'c>> {
    let [tensor] = op.operands()[..] else {
        return None;
    };
    let list = |name| op.attribute(name)?.integers();
    let (offsets, strides) = (list("static_offsets")?, list("static_strides")?);
    let is_static = tensor.ty().shape().iter().all(Option::is_some);
    let before = |(i, it): (usize, &Subscript)| {
        (it.clone().times(strides[i])).plus(Subscript::Constant(offsets[i]))
    };
    let is_plain =
        is_static && offsets.len() == subscripts.len() && strides.iter().all(|&it| it > 0);
    is_plain.then(|| Element {
        tensor,
        subscripts: subscripts.iter().enumerate().map(before).collect(),
    })
}

/// The same element in the source of a reshape. Only the first size of a group may be dynamic.
fn before_reshape<'c>(op: Op<'c>, subscripts: &[Subscript]) -> Option<Element<'c>> {
    let tensor = Some(op.operand(0)).filter(|it| it.ty().is_plain_tensor())?;
    let Some(groups) = reassociation(op) else {
        let subscripts = subscripts.to_vec();
        return Some(Element { tensor, subscripts });
    };
    let mut before = vec![Subscript::Constant(0); tensor.ty().rank()];
    let collapses = op.is(tensor::COLLAPSE_SHAPE);
    let shape = if collapses { tensor } else { op.result() }.ty().shape();
    for (whole, mut parts) in groups.into_iter().enumerate() {
        parts.retain(|&part| shape[part] != Some(1));
        let mut step = 1_i64;
        for (position, &part) in parts.iter().enumerate().rev() {
            let span = match position {
                0 => None,
                _ => Some(step.checked_mul(shape[part]?)?),
            };
            if collapses {
                let within = subscripts[whole].clone();
                let within = span.map_or(Some(within.clone()), |span| within.remainder(span))?;
                before[part] = within.quotient(step)?;
            } else {
                before[whole] = (subscripts[part].clone().times(step)).plus(before[whole].clone());
            }
            step = span.unwrap_or(step);
        }
    }
    Some(Element {
        tensor,
        subscripts: before,
    })
}

pub fn index<'c>(b: Builder<'c>, subscript: &Subscript) -> Index<'c> {
    // MLIR joins a quotient and its remainder up again, where one reshape undoes another.
    let loops = subscript.loop_count();
    let simpler = b
        .affine_map(loops, std::slice::from_ref(subscript))
        .subscripts();
    simpler
        .as_ref()
        .map_or(subscript, |it| &it[0])
        .at(b, &|i| b.counter(i))
}

/// Copies a body for a point of its loops, and gives what it yields.
fn copy_body<'c>(
    b: Builder<'c>,
    op: &Structured<'c>,
    point: &[Subscript],
    elements: &[Option<Value<'c>>],
) -> Vec<Value<'c>> {
    let arguments = op.body.arguments().into_iter().zip(elements);
    let mut renames: HashMap<_, _> =
        (arguments.filter_map(|(it, &new)| Some((it, new?)))).collect();
    b.clone_body(op.computation(), &mut renames, |i| {
        index(b, &point[i]).value()
    });
    let renamed = |value| *renames.get(&value).unwrap_or(&value);
    op.body.yielded().into_iter().map(renamed).collect()
}
