//! Follows one element of a tensor back through the ops that compute it.

use super::{Digits, flattened::undone_by};
use crate::memory::reassociation;
use matrix_dialects::{Attribute, Op, OpName, Value, arith, tensor};
use std::rc::Rc;

/// A scalar, for any one point of some axes.
#[derive(Clone, Debug, PartialEq)]
pub enum Node<'c> {
    Element(Element<'c>),
    /// A value in the body of a linalg op.
    Inside(Value<'c>, Rc<Iteration<'c>>),
    /// A value that is the same at every point.
    Uniform(Value<'c>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Element<'c> {
    pub tensor: Value<'c>,
    pub at: Vec<Digits>,
}

/// A linalg op, with the index of each of its loops.
#[derive(Debug, PartialEq)]
pub struct Iteration<'c> {
    pub op: Op<'c>,
    pub point: Vec<Digits>,
}

/// An element that combines a term for each index of one axis.
pub struct Reduction<'c> {
    pub op: Op<'c>,
    pub combiner: Op<'c>,
    pub start: Attribute<'c>,
    pub term: Node<'c>,
    pub length: Option<i64>,
}

/// A linalg op on tensors whose subscripts are each one loop's index, or 0 where the size is 1.
pub struct Loops {
    pub sizes: Vec<Option<i64>>,
    /// The loop along each dimension of each operand.
    pub operands: Vec<Vec<Option<usize>>>,
}

impl Loops {
    pub fn of(op: Op) -> Option<Self> {
        let is_on_tensors = op.dialect() == "linalg" && !op.results().is_empty();
        let maps = is_on_tensors.then(|| op.indexing_maps())??;
        if op.body()?.arguments().len() != maps.len() {
            return None;
        }
        let (mut sizes, mut operands) = (vec![None; maps.first()?.input_count()], Vec::new());
        for (operand, map) in op.operands().into_iter().zip(maps) {
            let ty = operand.ty();
            let shape = match ty.is_shaped() {
                true => ty.is_plain_tensor().then(|| ty.shape())?,
                false => Vec::new(),
            };
            let mut loops = Vec::new();
            for (form, size) in map.linear_forms()?.into_iter().zip(shape) {
                match form.as_input() {
                    Some(i) => sizes[i] = sizes[i].or(size),
                    None if size == Some(1) && form.inputs().next().is_none() => {}
                    None => return None,
                }
                loops.push(form.as_input());
            }
            operands.push(loops);
        }
        Some(Self { sizes, operands })
    }

    /// The loops of more than one trip that an output doesn't run along.
    pub fn reduced(&self, output: usize) -> Vec<usize> {
        let is_reduced =
            |&i: &usize| self.sizes[i] != Some(1) && !self.operands[output].contains(&Some(i));
        (0..self.sizes.len()).filter(is_reduced).collect()
    }
}

impl<'c> Iteration<'c> {
    pub fn node(self: &Rc<Self>, value: Value<'c>) -> Node<'c> {
        match value.is_defined_inside(self.op) {
            true => Node::Inside(value, self.clone()),
            false => Node::Uniform(value),
        }
    }

    fn operand(&self, position: usize) -> Option<Node<'c>> {
        let tensor = self.op.operand(position);
        if !tensor.ty().is_shaped() {
            return Some(Node::Uniform(tensor));
        }
        let loops = Loops::of(self.op)?
            .operands
            .swap_remove(position)
            .into_iter();
        let at = loops.map(|i| i.map(|i| self.point[i].clone()).unwrap_or_default());
        Some(Node::Element(Element {
            tensor,
            at: at.collect(),
        }))
    }
}

impl<'c> Element<'c> {
    pub fn varies_with(&self, axis: usize) -> bool {
        self.at.iter().any(|subscript| subscript.varies_with(axis))
    }

    fn of(&self, tensor: Value<'c>, at: Vec<Digits>) -> Option<Node<'c>> {
        (tensor.ty().is_plain_tensor()).then_some(Node::Element(Self { tensor, at }))
    }

    /// The position of the linalg output that it is, and where the op's loops write it.
    fn producer(&self) -> Option<(usize, Loops, Iteration<'c>)> {
        let op = self.tensor.definition()?;
        let loops = Loops::of(op)?;
        let output = op.operands().len() - op.results().len() + self.tensor.position();
        let mut point = vec![None; loops.sizes.len()];
        for (i, subscript) in loops.operands[output].iter().zip(&self.at) {
            if i.is_some_and(|i| point[i].replace(subscript.clone()).is_some()) {
                return None;
            }
        }
        let point = point.into_iter().map(Option::unwrap_or_default).collect();
        Some((output, loops, Iteration { op, point }))
    }

    fn source(&self) -> Option<Node<'c>> {
        let op = self.tensor.definition()?;
        let groups = |op: Op| Some(Vec::from_iter(reassociation(op)?.iter().map(Vec::len)));
        let joined = |groups: Vec<usize>, join: &dyn Fn(usize, &[Digits]) -> Option<Digits>| {
            let mut rest = &self.at[..];
            let at = groups
                .into_iter()
                .enumerate()
                .map(|(i, count)| join(i, rest.split_off(..count)?));
            self.of(op.operand(0), at.collect::<Option<_>>()?)
        };
        let flattened = || {
            let collapse = undone_by(op)?;
            joined(groups(collapse)?, &|i, parts| {
                Digits::join(parts).or_else(|| Some(Digits::flattened(parts, (collapse.id(), i))))
            })
        };
        match op.name() {
            tensor::CAST => self.of(op.operand(0), self.at.clone()),
            tensor::EXPAND_SHAPE => {
                joined(groups(op)?, &|_, parts| Digits::join(parts)).or_else(flattened)
            }
            tensor::RESHAPE => flattened(),
            tensor::COLLAPSE_SHAPE => {
                let shape = op.operand(0).ty().shape();
                let (mut rest, mut at) = (&shape[..], Vec::new());
                for (i, (count, subscript)) in groups(op)?.into_iter().zip(&self.at).enumerate() {
                    let sizes = rest.split_off(..count)?;
                    at.extend(
                        subscript
                            .parts_for((op.id(), i))
                            .or_else(|| subscript.split(sizes))?,
                    );
                }
                at.resize(shape.len(), Digits::default());
                self.of(op.operand(0), at)
            }
            _ => {
                let (output, loops, iteration) = self.producer()?;
                let yielded = op.body()?.yielded()[self.tensor.position()];
                (loops.reduced(output).is_empty()).then(|| Rc::new(iteration).node(yielded))
            }
        }
    }

    /// What it reduces, if that is along one loop, whose index is to be this axis.
    pub fn reduction(&self, axis: impl FnOnce(Option<i64>) -> Digits) -> Option<Reduction<'c>> {
        let (output, loops, mut iteration) = self.producer()?;
        let [reduced] = loops.reduced(output)[..] else {
            return None;
        };
        iteration.point[reduced] = axis(loops.sizes[reduced]);
        let (op, body, iteration) = (iteration.op, iteration.op.body()?, Rc::new(iteration));
        let (old, combiner) = (
            body.arguments()[output],
            body.yielded()[self.tensor.position()].definition()?,
        );
        let term = match combiner.operands()[..] {
            [first, term] | [term, first] if first == old => term,
            _ => return None,
        };
        let mut seen = vec![term];
        while let Some(value) = seen.pop() {
            match value.definition().filter(|_| value.is_defined_inside(op)) {
                Some(step) if step.dialect() == "arith" => seen.extend(step.operands()),
                None if !body.arguments()[op.operands().len() - op.results().len()..]
                    .contains(&value) => {}
                // Only conversions and a product are of use here, and never of a running total.
                _ => return None,
            }
        }
        Some(Reduction {
            op,
            combiner,
            start: iteration.operand(output)?.constant()?,
            term: iteration.node(term),
            length: loops.sizes[reduced],
        })
    }
}

impl<'c> Node<'c> {
    /// The same scalar one step earlier, if the step only moves it.
    pub fn source(&self) -> Option<Self> {
        match self {
            Self::Element(element) => element.source(),
            Self::Inside(value, iteration) if value.definition().is_none() => {
                iteration.operand(value.position())
            }
            Self::Inside(value, iteration) => {
                let same = value.defined_by(arith::BITCAST)?.operand(0);
                (same.ty() == value.ty()).then(|| iteration.node(same))
            }
            Self::Uniform(_) => None,
        }
    }

    /// The op that computes it, with its operands.
    pub fn computation(&self) -> Option<(Op<'c>, Vec<Self>)> {
        let Self::Inside(value, iteration) = self else {
            return None;
        };
        let op = value.definition()?;
        Some((
            op,
            op.operands()
                .into_iter()
                .map(|it| iteration.node(it))
                .collect(),
        ))
    }

    /// Itself and what it comes from, through moves and the conversions of these names.
    pub fn history(&self, conversions: &'static [OpName]) -> impl Iterator<Item = Self> + use<'c> {
        std::iter::successors(Some(self.clone()), |node| {
            let converted = || {
                node.computation()
                    .filter(|(op, _)| conversions.contains(&op.name()))
            };
            node.source().or_else(|| converted()?.1.pop())
        })
    }

    /// The start of its history.
    pub fn origin(&self, conversions: &'static [OpName]) -> Self {
        self.history(conversions)
            .last()
            .expect("a history has its own node")
    }

    pub fn element(self) -> Option<Element<'c>> {
        match self {
            Self::Element(element) => Some(element),
            Self::Inside(..) | Self::Uniform(_) => None,
        }
    }

    pub fn constant(&self) -> Option<Attribute<'c>> {
        match self.origin(&[]) {
            Self::Element(element) => element.tensor.constant()?.splat(),
            Self::Inside(value, _) | Self::Uniform(value) => value.constant(),
        }
    }
}
