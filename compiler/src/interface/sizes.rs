//! The dynamic sizes that a function's ops need to be equal, in terms of its arguments.
//!
//! Only the ops that every call runs are followed: those at the top of a function or of one that it calls.

use std::collections::{HashMap, HashSet};

use matrix_dialects::{Op, Value, attr, bufferization, func, linalg, memref, tensor};

use crate::{Error, Position, Result, Signature, View};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    Known(i64),
    Dimension { argument: usize, dimension: usize },
    Scalar { argument: usize },
}

/// The size of each dimension of a value, or the one size that an index is.
type Shape = Vec<Option<Size>>;

#[derive(Clone)]
pub(super) struct Equality {
    sizes: [Size; 2],
    op: String,
    position: Option<Position>,
}

#[derive(Clone, Default)]
struct Summary {
    equalities: Vec<Equality>,
    results: Vec<Shape>,
}

pub(super) struct Sizes<'a, 'c> {
    defined: &'a HashMap<String, Op<'c>>,
    summaries: HashMap<Op<'c>, Summary>,
}

pub(super) fn callee<'c>(call: Op<'c>, defined: &HashMap<String, Op<'c>>) -> Option<Op<'c>> {
    defined
        .get(&call.attribute(attr::CALLEE)?.string()?)
        .copied()
}

impl<'a, 'c> Sizes<'a, 'c> {
    pub fn new(defined: &'a HashMap<String, Op<'c>>) -> Self {
        Self {
            defined,
            summaries: HashMap::new(),
        }
    }

    pub fn equalities(&mut self, function: Op<'c>) -> Vec<Equality> {
        self.summary(function).equalities
    }

    fn summary(&mut self, function: Op<'c>) -> Summary {
        let (None, Some(body)) = (self.summaries.get(&function), function.body()) else {
            return self.summaries.get(&function).cloned().unwrap_or_default();
        };
        // A recursive call learns nothing.
        self.summaries.insert(function, Summary::default());
        let mut walk = Walk::default();
        for (argument, value) in body.arguments().into_iter().enumerate() {
            let dimensions = (0..value.ty().rank()).map(|dimension| {
                Some(Size::Dimension {
                    argument,
                    dimension,
                })
            });
            let scalar = value
                .ty()
                .is_index()
                .then_some(Some(Size::Scalar { argument }));
            walk.shapes
                .insert(value, dimensions.chain(scalar).collect());
        }
        for op in body.ops() {
            let results = match callee(op, self.defined).filter(|_| op.is(func::CALL)) {
                Some(callee) => walk.call(op, self.summary(callee)),
                None => walk.step(op),
            };
            walk.shapes.extend(op.results().into_iter().zip(results));
        }
        self.summaries.insert(function, walk.summary.clone());
        walk.summary
    }
}

#[derive(Default)]
struct Walk<'c> {
    shapes: HashMap<Value<'c>, Shape>,
    seen: HashSet<[Size; 2]>,
    summary: Summary,
}

impl<'c> Walk<'c> {
    fn shape(&self, value: Value<'c>) -> Shape {
        let found = |i: usize| *self.shapes.get(&value)?.get(i)?;
        let sizes = match value.ty().is_index() {
            true => vec![value.constant().and_then(|constant| constant.integer())],
            false => value.ty().shape(),
        };
        let sizes = sizes.into_iter().enumerate();
        sizes
            .map(|(i, size)| size.map(Size::Known).or_else(|| found(i)))
            .collect()
    }

    /// Records what an op asks of its operands, and returns the shapes of its results.
    fn step(&mut self, op: Op<'c>) -> Vec<Shape> {
        let operands: Vec<Shape> = op
            .operands()
            .into_iter()
            .map(|value| self.shape(value))
            .collect();
        match op.name() {
            func::RETURN => self.summary.results = operands,
            memref::DIM | tensor::DIM => {
                if let [Some(Size::Known(dimension))] = operands[1][..] {
                    return vec![vec![operands[0].get(dimension as usize).copied().flatten()]];
                }
            }
            tensor::EMPTY | memref::ALLOC | memref::ALLOCA => {
                let mut given = operands.concat().into_iter();
                let sizes = op.result().ty().shape().into_iter();
                return vec![
                    sizes
                        .map(|size| size.map(Size::Known).or_else(|| given.next()?))
                        .collect(),
                ];
            }
            memref::CAST | tensor::CAST | bufferization::TO_TENSOR | bufferization::TO_BUFFER => {
                return vec![self.unify(op, [&operands[0], &self.shape(op.result())])];
            }
            memref::COPY | linalg::SOFTMAX => {
                return vec![self.unify(op, [&operands[0], &operands[1]])];
            }
            _ if op.dialect() == "linalg" => return self.loops(op, &operands).unwrap_or_default(),
            _ if op.is_elementwise()
                && op.results().iter().any(|result| result.ty().is_tensor()) =>
            {
                let tensors = op
                    .operands()
                    .into_iter()
                    .zip(&operands)
                    .filter(|(value, _)| value.ty().is_tensor());
                let common = tensors.fold(self.shape(op.results()[0]), |all, (_, one)| {
                    self.unify(op, [&all, one])
                });
                return vec![common; op.results().len()];
            }
            _ => {}
        }
        Vec::new()
    }

    /// The dimensions that one loop of a linalg op runs over are equal.
    fn loops(&mut self, op: Op<'c>, operands: &[Shape]) -> Option<Vec<Shape>> {
        let mut extents: HashMap<usize, Option<Size>> = HashMap::new();
        for (map, shape) in op.indexing_maps()?.into_iter().zip(operands) {
            for (subscript, &size) in map.linear_forms().iter().flatten().zip(shape) {
                if let Some(extent) = subscript
                    .as_input()
                    .map(|index| extents.entry(index).or_default())
                {
                    self.equate(op, [*extent, size]);
                    *extent = extent.or(size);
                }
            }
        }
        Some(operands[operands.len().checked_sub(op.results().len())?..].to_vec())
    }

    fn call(&mut self, op: Op<'c>, callee: Summary) -> Vec<Shape> {
        let operands: Vec<Shape> = op
            .operands()
            .into_iter()
            .map(|value| self.shape(value))
            .collect();
        let outside = |size| match size {
            Size::Known(_) => Some(size),
            Size::Dimension {
                argument,
                dimension,
            } => operands[argument][dimension],
            Size::Scalar { argument } => operands[argument][0],
        };
        for equality in callee.equalities {
            if let [Some(first), Some(second)] = equality.sizes.map(outside) {
                self.require(Equality {
                    sizes: [first, second],
                    ..equality
                });
            }
        }
        let result = |shape: Shape| shape.into_iter().map(|size| outside(size?)).collect();
        callee.results.into_iter().map(result).collect()
    }

    fn unify(&mut self, op: Op<'c>, [first, second]: [&Shape; 2]) -> Shape {
        let pairs = first.iter().zip(second);
        pairs
            .clone()
            .for_each(|(&first, &second)| self.equate(op, [first, second]));
        pairs.map(|(first, second)| first.or(*second)).collect()
    }

    fn equate(&mut self, op: Op<'c>, sizes: [Option<Size>; 2]) {
        if let [Some(first), Some(second)] = sizes {
            let (position, op) = (op.location().position(), op.name().to_string());
            self.require(Equality {
                sizes: [first, second],
                op,
                position,
            });
        }
    }

    fn require(&mut self, equality: Equality) {
        if equality.sizes[0] != equality.sizes[1] && self.seen.insert(equality.sizes) {
            self.summary.equalities.push(equality);
        }
    }
}

impl Equality {
    /// `arguments` have the ranks of the function's parameters.
    pub fn check(&self, arguments: &[View]) -> Result<()> {
        let value = |size| match size {
            Size::Known(size) => size,
            Size::Dimension {
                argument,
                dimension,
            } => arguments[argument].shape()[dimension] as i64,
            Size::Scalar { argument } => arguments[argument].get::<usize>().unwrap_or(0) as i64,
        };
        if value(self.sizes[0]) == value(self.sizes[1]) {
            return Ok(());
        }
        let [first, second] = self.sizes.map(|size| match size {
            Size::Known(size) => size.to_string(),
            Size::Dimension {
                argument,
                dimension,
            } => format!(
                "dimension {dimension} of argument {argument} ({})",
                value(size)
            ),
            Size::Scalar { argument } => format!("argument {argument} ({})", value(size)),
        });
        Err(Error::arguments(
            &self.position,
            format!("{} needs {first} and {second} to be equal", self.op),
        ))
    }
}

pub(super) fn with_implied(mut signature: Signature, equalities: &[Equality]) -> Signature {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for [from, to] in equalities
            .iter()
            .flat_map(|Equality { sizes: [a, b], .. }| [[*a, *b], [*b, *a]])
        {
            let known = match from {
                Size::Known(size) => usize::try_from(size).ok(),
                Size::Dimension {
                    argument,
                    dimension,
                } => signature.arguments[argument].shape[dimension],
                Size::Scalar { .. } => None,
            };
            if let (
                Some(known),
                Size::Dimension {
                    argument,
                    dimension,
                },
            ) = (known, to)
            {
                let size = &mut signature.arguments[argument].shape[dimension];
                changed |= size.is_none();
                size.get_or_insert(known);
            }
        }
    }
    signature
}
