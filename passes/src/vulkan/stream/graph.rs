//! What a streaming kernel computes: a graph of scalars over one set of loops.

use crate::structured::Structured;
use matrix_dialects::{Index, Op, OpName, Subscript, Type, Value, arith};

/// The number of a node in its graph. A node's inputs have lower numbers than itself.
pub type NodeId = usize;

#[derive(Clone)]
pub struct Graph<'c> {
    pub loops: Vec<Loop<'c>>,
    pub nodes: Vec<Node<'c>>,
    /// The last value of each element that is written.
    pub writes: Vec<(Access<'c>, NodeId)>,
}

#[derive(Clone, Copy)]
pub struct Loop<'c> {
    pub size: Index<'c>,
    /// Whether it runs along a row, which is what reductions reduce.
    pub is_reduced: bool,
}

/// The element at `offset + Σ subscript · stride`. Dimensions of one element are left out.
#[derive(Clone, PartialEq)]
pub struct Access<'c> {
    pub buffer: Value<'c>,
    pub offset: Index<'c>,
    pub terms: Vec<(Subscript, Index<'c>)>,
}

#[derive(Clone)]
pub enum Node<'c> {
    /// What memory holds before the kernel.
    Load(Access<'c>),
    /// A value of the host's.
    Scalar(Value<'c>),
    Index(Subscript),
    /// A result of one of the source's ops, with the node of each value that the op uses.
    Result(Value<'c>, Vec<(Value<'c>, NodeId)>),
    Reduction(Reduction<'c>),
}

/// `start` combined with a term for each point of a row, in any order.
#[derive(Clone)]
pub struct Reduction<'c> {
    pub ty: Type<'c>,
    /// The type of the running total. As in other contractions, narrow products add up in `f32`.
    pub total_type: Type<'c>,
    pub combiner: Combiner<'c>,
    pub start: NodeId,
    /// The term, or the two factors of a term of a sum.
    pub factors: Vec<NodeId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Combiner<'c> {
    Add,
    Subtract,
    /// An op with the number that changes nothing. Without one, a term may be taken repeatedly.
    Other(OpName<'c>, Option<i64>),
}

impl<'c> Combiner<'c> {
    /// A reduction's combiner and factors, if its terms can be taken in any order.
    pub fn of(op: &Structured<'c>) -> Option<(Self, Vec<Value<'c>>)> {
        /// The order of a product of floats shows, so only a long one is shared out.
        const LONG: i64 = 128;
        let combiner = op.combiner().filter(|it| !it.result().ty().is_index())?;
        if let Some(it) = op.multiply_add() {
            let combiner = if it.subtracts {
                Self::Subtract
            } else {
                Self::Add
            };
            return Some((combiner, it.factors.into()));
        }
        let name = combiner.name();
        let combiner = match name {
            arith::ADDF | arith::ADDI => Self::Add,
            arith::SUBF | arith::SUBI => Self::Subtract,
            arith::XORI => Self::Other(name, Some(0)),
            arith::MULI => Self::Other(name, Some(1)),
            arith::MULF if op.depth().is_none_or(|terms| terms >= LONG) => {
                Self::Other(name, Some(1))
            }
            arith::ANDI | arith::ORI => Self::Other(name, None),
            _ if combiner.is_any(arith::EXTREMA) => Self::Other(name, None),
            _ => return None,
        };
        Some((combiner, vec![op.term()?]))
    }
}

impl Access<'_> {
    pub fn varies_with(&self, index: usize) -> bool {
        self.terms.iter().any(|(it, _)| it.varies_with(index))
    }
}

impl<'c> Node<'c> {
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Load(_) | Self::Scalar(_) | Self::Index(_) => Vec::new(),
            Self::Result(_, inputs) => inputs.iter().map(|&(_, node)| node).collect(),
            Self::Reduction(it) => [&it.factors[..], &[it.start]].concat(),
        }
    }

    /// The op of the source that it stands for.
    pub fn op(&self) -> Option<Op<'c>> {
        match self {
            Self::Result(result, _) => result.definition(),
            _ => None,
        }
    }
}

impl<'c> Graph<'c> {
    pub fn loads(&self) -> impl Iterator<Item = (NodeId, &Access<'c>)> {
        (self.nodes.iter().enumerate()).filter_map(|(id, node)| match node {
            Node::Load(access) => Some((id, access)),
            _ => None,
        })
    }

    pub fn reductions(&self) -> impl Iterator<Item = (NodeId, &Reduction<'c>)> {
        (self.nodes.iter().enumerate()).filter_map(|(id, node)| match node {
            Node::Reduction(reduction) => Some((id, reduction)),
            _ => None,
        })
    }

    pub fn runs_along_row(&self, access: &Access) -> bool {
        (0..self.loops.len()).any(|i| self.loops[i].is_reduced && access.varies_with(i))
    }

    /// For each node, whether it varies with each loop.
    pub fn variation(&self) -> Vec<Vec<bool>> {
        let mut all: Vec<Vec<bool>> = Vec::new();
        for node in &self.nodes {
            let inputs = node.inputs();
            let varies = (0..self.loops.len()).map(|i| match node {
                Node::Load(access) => access.varies_with(i),
                Node::Index(subscript) => subscript.varies_with(i),
                Node::Reduction(_) => !self.loops[i].is_reduced,
                Node::Scalar(_) | Node::Result(..) => inputs.iter().any(|&input| all[input][i]),
            });
            all.push(varies.collect());
        }
        all
    }

    /// The nodes from which these are computed, in order, back to loads and finished reductions.
    pub fn slice(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut needed = vec![false; self.nodes.len()];
        roots.iter().for_each(|&root| needed[root] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] && !matches!(node, Node::Reduction(_)) {
                node.inputs().into_iter().for_each(|it| needed[it] = true);
            }
        }
        (0..needed.len()).filter(|&id| needed[id]).collect()
    }

    /// The same without the nodes that nothing written needs.
    pub fn pruned(mut self) -> Self {
        let mut needed = vec![false; self.nodes.len()];
        self.writes.iter().for_each(|&(_, it)| needed[it] = true);
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                node.inputs().into_iter().for_each(|it| needed[it] = true);
            }
        }
        let kept: Vec<_> = (0..needed.len()).filter(|&id| needed[id]).collect();
        self.nodes = kept.iter().map(|&id| self.nodes[id].clone()).collect();
        self.renumber(|old| kept.partition_point(|&id| id < old));
        self
    }

    /// Changes every mention of a node, after the nodes have moved.
    pub fn renumber(&mut self, new: impl Fn(NodeId) -> NodeId) {
        let mut mentions: Vec<_> = self.writes.iter_mut().map(|(_, it)| it).collect();
        for node in &mut self.nodes {
            match node {
                Node::Load(_) | Node::Scalar(_) | Node::Index(_) => {}
                Node::Result(_, inputs) => mentions.extend(inputs.iter_mut().map(|(_, it)| it)),
                Node::Reduction(it) => {
                    mentions.extend(it.factors.iter_mut().chain([&mut it.start]))
                }
            }
        }
        mentions.into_iter().for_each(|it| *it = new(*it));
    }

    pub fn subscripts_mut(&mut self) -> Vec<&mut Subscript> {
        let (mut accesses, mut subscripts) = (Vec::new(), Vec::new());
        for node in &mut self.nodes {
            match node {
                Node::Load(access) => accesses.push(access),
                Node::Index(subscript) => subscripts.push(subscript),
                _ => {}
            }
        }
        accesses.extend(self.writes.iter_mut().map(|(access, _)| access));
        let terms = accesses.into_iter().flat_map(|it| &mut it.terms);
        subscripts.extend(terms.map(|(subscript, _)| subscript));
        subscripts
    }
}
