//! One element of a vector, as scalar arithmetic on the elements of the vectors that it comes from.

use matrix_dialects::{Attribute, Builder, Op, Value, arith, math, vector};
use std::collections::HashMap;

/// A position along one dimension of a vector: the sum of the parts that are present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Subscript<'c> {
    pub along: Option<usize>,
    pub constant: i64,
    pub dynamic: Option<Value<'c>>,
}

/// A vector that has to be in memory, because its definition can't be seen through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leaf<'c> {
    pub vector: Value<'c>,
    pub subscripts: Vec<Subscript<'c>>,
}

impl Leaf<'_> {
    pub fn runs_along(&self, index: usize) -> bool {
        self.subscripts.iter().any(|at| at.along == Some(index))
    }
}

#[derive(Clone)]
enum Node<'c> {
    Scalar(Value<'c>),
    Constant(Attribute<'c>),
    Leaf(usize),
    Apply(Op<'c>, Vec<usize>),
}

/// Nodes come after their operands, and are named by position.
#[derive(Clone, Default)]
pub struct Expression<'c> {
    pub leaves: Vec<Leaf<'c>>,
    nodes: Vec<Node<'c>>,
    known: HashMap<Leaf<'c>, usize>,
}

/// Deeper chains are cut at a leaf, so that the stack is bounded.
const MAX_DEPTH: usize = 200;

pub fn along<'c>(loops: impl IntoIterator<Item = usize>) -> Vec<Subscript<'c>> {
    let subscript = |index| Subscript {
        along: Some(index),
        ..Subscript::default()
    };
    loops.into_iter().map(subscript).collect()
}

impl<'c> Expression<'c> {
    /// A value's elements under one loop for each dimension, and their node.
    pub fn of(value: Value<'c>) -> (Self, usize) {
        let mut expression = Self::default();
        let root = expression.add(value, along(0..value.ty().rank()));
        (expression, root)
    }

    /// Whether all of a vector's elements come from scalars and constants.
    pub fn is_uniform(vector: Value<'c>) -> bool {
        Self::of(vector).0.leaves.is_empty()
    }

    pub fn add(&mut self, value: Value<'c>, subscripts: Vec<Subscript<'c>>) -> usize {
        self.add_at_depth(value, subscripts, 0)
    }

    /// Adds a vector as a leaf, whatever defines it.
    pub fn add_leaf(&mut self, vector: Value<'c>, subscripts: Vec<Subscript<'c>>) -> usize {
        self.leaves.push(Leaf { vector, subscripts });
        self.push(Node::Leaf(self.leaves.len() - 1))
    }

    fn push(&mut self, node: Node<'c>) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn add_at_depth(&mut self, value: Value<'c>, at: Vec<Subscript<'c>>, depth: usize) -> usize {
        let key = Leaf {
            vector: value,
            subscripts: at.clone(),
        };
        if let Some(&node) = self.known.get(&key) {
            return node;
        }
        let op = value.definition().filter(|_| depth < MAX_DEPTH);
        let node = if !value.ty().is_vector() {
            self.push(Node::Scalar(value))
        } else if let Some(element) = value.constant().and_then(Attribute::splat) {
            self.push(Node::Constant(element))
        } else if let Some((op, inner)) = op.and_then(|op| Some((op, source_subscripts(op, &at)?)))
        {
            self.add_at_depth(op.operand(0), inner, depth + 1)
        } else if let Some(op) = op.filter(|&op| is_scalarisable(op)) {
            let operands = op.operands().into_iter();
            let operands = operands
                .map(|x| self.add_at_depth(x, at.clone(), depth + 1))
                .collect();
            self.push(Node::Apply(op, operands))
        } else {
            self.add_leaf(value, at)
        };
        self.known.insert(key, node);
        node
    }

    /// Emits the arithmetic, given an element of each leaf. Gives the value of each node.
    pub fn emit(&self, b: Builder<'c>, elements: &[Value<'c>]) -> Vec<Value<'c>> {
        let mut values: Vec<Value> = Vec::new();
        for node in &self.nodes {
            values.push(match node {
                Node::Scalar(scalar) => *scalar,
                Node::Constant(element) => b.constant(*element),
                // An odd integer may be stored in a wider one.
                Node::Leaf(i) => {
                    b.resize(elements[*i], self.leaves[*i].vector.ty().element(), true)
                }
                Node::Apply(op, operands) => {
                    let operands: Vec<_> = operands.iter().map(|&i| values[i]).collect();
                    let scalar_op = match op.name() {
                        vector::FMA => b.op(math::FMA),
                        name => b.op(name).attributes(&op.attributes()),
                    };
                    scalar_op
                        .operands(&operands)
                        .value(op.result().ty().element())
                }
            });
        }
        values
    }

    pub fn scalars(&self) -> impl Iterator<Item = Value<'c>> {
        self.nodes.iter().filter_map(|node| match node {
            Node::Scalar(scalar) => Some(*scalar),
            _ => None,
        })
    }

    /// Whether it does nothing to its leaves but extend them, so that zeros give zeros.
    pub fn only_extends(&self) -> bool {
        self.nodes.iter().all(|node| match node {
            Node::Apply(op, _) => matches!(op.name(), arith::EXTF | arith::EXTSI | arith::EXTUI),
            other => matches!(other, Node::Leaf(_)),
        })
    }

    /// Whether the other does the same to leaves of the same types under the same loops.
    pub fn is_like(&self, other: &Self) -> bool {
        let shape = |leaf: &Leaf<'c>| {
            let loops: Vec<_> = leaf.subscripts.iter().filter_map(|at| at.along).collect();
            (leaf.vector.ty().element(), loops)
        };
        let kind = |op: &Op<'c>| (op.name(), op.attributes(), op.result().ty().element());
        self.nodes.len() == other.nodes.len()
            && self.nodes.iter().zip(&other.nodes).all(|pair| match pair {
                (Node::Scalar(x), Node::Scalar(y)) => x == y,
                (Node::Constant(x), Node::Constant(y)) => x == y,
                (Node::Leaf(x), Node::Leaf(y)) => {
                    shape(&self.leaves[*x]) == shape(&other.leaves[*y])
                }
                (Node::Apply(x, xs), Node::Apply(y, ys)) => kind(x) == kind(y) && xs == ys,
                _ => false,
            })
    }
}

fn is_scalarisable(op: Op) -> bool {
    let is_arithmetic = matches!(op.dialect(), "arith" | "math") && op.is_elementwise();
    (is_arithmetic || op.is(vector::FMA)) && op.results().len() == 1
}

/// For an op that only moves elements, where in its first operand the result's element `at` is.
fn source_subscripts<'c>(op: Op<'c>, at: &[Subscript<'c>]) -> Option<Vec<Subscript<'c>>> {
    let source = op.operands().first()?.ty();
    let (shape, numbers) = (source.vector_shape(), |name| op.attribute(name)?.integers());
    if source.is_scalable() {
        return None;
    }
    match op.name() {
        vector::TRANSPOSE => {
            let permutation = numbers("permutation")?;
            let result_dimension = |i| permutation.iter().position(|&from| from == i as i64);
            (0..at.len())
                .map(|i| Some(at[result_dimension(i)?]))
                .collect()
        }
        vector::BROADCAST => {
            let subscript = |(&at, &size)| if size == 1 { Subscript::default() } else { at };
            Some(
                at[at.len() - shape.len()..]
                    .iter()
                    .zip(&shape)
                    .map(subscript)
                    .collect(),
            )
        }
        vector::SHAPE_CAST => {
            let result = op.result().ty().vector_shape();
            let mut kept = result.iter().zip(at).filter(|(size, _)| **size != 1);
            let subscript = |&size: &i64| match size {
                1 => Some(Subscript::default()),
                _ => kept
                    .next()
                    .filter(|(kept, _)| **kept == size)
                    .map(|(_, &at)| at),
            };
            shape.iter().map(subscript).collect()
        }
        vector::EXTRACT => {
            let mut dynamic = op.operands().into_iter().skip(1);
            let fixed = numbers("static_position")?
                .into_iter()
                .map(|position| Subscript {
                    along: None,
                    constant: position.max(0),
                    dynamic: (position == i64::MIN).then(|| dynamic.next()).flatten(),
                });
            Some(fixed.chain(at.iter().copied()).collect())
        }
        vector::EXTRACT_STRIDED_SLICE => {
            let mut at = at.to_vec();
            for (subscript, offset) in at.iter_mut().zip(numbers("offsets")?) {
                subscript.constant += offset;
            }
            Some(at)
        }
        _ => None,
    }
}
