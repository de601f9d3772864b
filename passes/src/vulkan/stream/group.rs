//! Gathers linalg ops on buffers that one kernel, at the place of the last of them, can run.
//!
//! They must share their loops, and whatever one of them writes, all must reach by the same
//! subscripts. Then a value can pass from op to op without going through memory.

use super::graph::{Access, Combiner, Graph, Loop, Node, NodeId, Reduction};
use crate::{
    memory::{Aliasing, Overlap, View, is_only_used_by},
    structured::Structured,
    vulkan::kernel::is_scalar,
};
use matrix_dialects::{Builder, Index, Op, Point, Subscript, Type, Value, cf, memref};
use std::{cell::RefCell, collections::HashMap};

pub const ALIASING: Aliasing = Aliasing::Distinct;

/// How many ops a search passes over, and how many a kernel takes. They bound the compile time.
pub const REACH: usize = 64;
const MOST_OPS: usize = 48;

/// Each memref's view, made once so that equal dynamic strides are the same value.
pub type Views<'c> = RefCell<HashMap<Value<'c>, View<'c>>>;

#[derive(Clone)]
pub struct Group<'a, 'c> {
    b: Builder<'c>,
    views: &'a Views<'c>,
    /// In the order in which they ran.
    pub ops: Vec<Op<'c>>,
    graph: Graph<'c>,
    /// The loop that runs along each dimension met so far.
    dimensions: Vec<(Dimension<'c>, usize)>,
    /// The memrefs that bodies load from at indices of their own.
    tables: Vec<Value<'c>>,
}

/// A dimension of a buffer, through whichever view it is seen.
#[derive(Clone, Copy, PartialEq)]
struct Dimension<'c> {
    buffer: Value<'c>,
    stride: Index<'c>,
    size: Size<'c>,
}

#[derive(Clone, Copy, PartialEq)]
enum Size<'c> {
    Static(i64),
    Of(Value<'c>, usize),
}

/// An op that a group can hold.
pub fn candidate(op: Op<'_>) -> Option<Structured<'_>> {
    let it = Structured::of(op)?;
    let is_plain = |(operand, _): &(Value, _)| {
        let ty = operand.ty();
        let is_strided = ty.layout().is_some() && !ty.shape().contains(&Some(0));
        is_scalar(ty.element()) && (!ty.is_shaped() || is_strided && can_be_indexed(ty))
    };
    let repeats = |(output, _): &(Value, _)| {
        (output.ty().layout()).is_none_or(|layout| layout.strides.contains(&Some(0)))
    };
    let fits = it.operands.iter().all(is_plain)
        && !it.outputs().iter().any(repeats)
        && it.has_plain_outputs()
        && it.is_movable()
        && (it.reduced_loops().is_empty() || Combiner::of(&it).is_some());
    fits.then_some(it)
}

/// Whether nothing static shows a position to be beyond a kernel's 32 bits.
fn can_be_indexed(memref: Type) -> bool {
    let count = (memref.shape().into_iter().flatten()).try_fold(1, i64::checked_mul);
    let layout = memref.layout().into_iter();
    let steps = layout.flat_map(|it| it.strides.into_iter().chain([it.offset]).flatten());
    (steps.chain([count.unwrap_or(i64::MAX)])).all(|it| i32::try_from(it).is_ok())
}

impl<'a, 'c> Group<'a, 'c> {
    /// The group of an op, and if it can be had, of the op just before that sets its output up.
    pub fn new(
        b: Builder<'c>,
        views: &'a Views<'c>,
        op: Op<'c>,
        setter: Option<Op<'c>>,
    ) -> Option<Self> {
        let first = candidate(op)?;
        let mut group = Self {
            b,
            views,
            ops: Vec::new(),
            graph: Graph {
                loops: Vec::new(),
                nodes: Vec::new(),
                writes: Vec::new(),
            },
            dimensions: Vec::new(),
            tables: Vec::new(),
        };
        let mut point = vec![Subscript::Constant(0); first.extents.len()];
        for i in first.loops() {
            let (memref, dimension) = first.extents[i];
            point[i] = Subscript::Loop(group.graph.loops.len());
            group.graph.loops.push(Loop {
                size: b.at(Point::Before(op), || b.sizes(memref)[dimension]),
                is_reduced: false,
            });
        }
        group.note_dimensions(&first, &point);
        group.with(&first, &point, setter)
    }

    /// The next op that cannot be put before the group.
    pub fn next_dependent(&self) -> Option<Op<'c>> {
        let loads = self.graph.loads().map(|(_, access)| access.buffer);
        let read: Vec<_> = loads.chain(self.tables.iter().copied()).collect();
        let depends = |&op: &Op<'c>| {
            // The host makes its checks before its first dispatch.
            !op.is(cf::ASSERT)
                && ((self.graph.writes.iter()).any(|(it, _)| ALIASING.touches(op, it.buffer, true))
                    || read.iter().any(|&buffer| ALIASING.may_write(op, buffer)))
        };
        self.ops.last()?.following().take(REACH).find(depends)
    }

    pub fn extended(&self, op: Op<'c>, setter: Option<Op<'c>>) -> Option<Self> {
        let next = candidate(op).filter(|_| self.ops.len() < MOST_OPS)?;
        let (point, mut larger) = (self.locate(&next)?, self.clone());
        larger.note_dimensions(&next, &point);
        larger.with(&next, &point, setter)
    }

    pub fn buffer_count(&self) -> usize {
        let graph = self.finished();
        let loads = graph.loads().map(|(_, access)| access);
        let accesses = loads.chain(graph.writes.iter().map(|(access, _)| access));
        let buffers = accesses.map(|it| it.buffer).chain(self.tables.clone());
        buffers.collect::<std::collections::HashSet<_>>().len()
    }

    /// The graph, without the writes that nothing else could see.
    pub fn finished(&self) -> Graph<'c> {
        let mut graph = self.graph.clone();
        graph.writes.retain(|(access, _)| {
            self.graph.loads().any(|(_, load)| load == access)
                || !is_only_used_by(access.buffer, &self.ops)
        });
        graph.pruned()
    }

    fn with(
        self,
        op: &Structured<'c>,
        point: &[Subscript],
        setter: Option<Op<'c>>,
    ) -> Option<Self> {
        let mut group = self;
        group.settle_rows(op, point)?;
        let with_setter = || {
            let (setter, mut group) = (candidate(setter?)?, group.clone());
            let own_point = group.locate(&setter)?;
            group.settle_rows(&setter, &own_point)?;
            group.add(&setter, &own_point)?;
            group.add(op, point)?;
            Some(group).filter(Self::is_sound)
        };
        with_setter().or_else(|| {
            // Left out, the setter runs before the whole group.
            let first = group.ops.is_empty();
            (first || setter.is_none_or(|it| group.next_dependent() != Some(it))).then_some(())?;
            group.add(op, point)?;
            Some(group).filter(Self::is_sound)
        })
    }

    fn view(&self, memref: Value<'c>) -> View<'c> {
        let make = || (self.b).at(Point::after_definition(memref), || View::of(self.b, memref));
        let mut views = self.views.borrow_mut();
        views.entry(memref).or_insert_with(make).clone()
    }

    /// The dimensions along which an op's loops run, its outputs' first.
    fn dimensions_of(&self, op: &Structured<'c>) -> Vec<(Dimension<'c>, usize)> {
        let (loops, mut all) = (op.loops(), Vec::new());
        for (memref, subscripts) in op.operands.iter().rev() {
            for (at, subscript) in subscripts.iter().enumerate() {
                if let Some(i) = subscript.as_loop().filter(|i| loops.contains(i)) {
                    let view = self.view(*memref);
                    let dimension = Dimension {
                        buffer: view.buffer,
                        stride: view.strides[at],
                        size: size_of(*memref, at),
                    };
                    all.push((dimension, i));
                }
            }
        }
        all
    }

    fn note_dimensions(&mut self, op: &Structured<'c>, point: &[Subscript]) {
        let dimensions = self.dimensions_of(op).into_iter();
        let ours = dimensions.filter_map(|(it, i)| Some((it, point[i].as_loop()?)));
        self.dimensions.extend(ours);
    }

    /// Our loop for each of an op's, by the dimensions that both run along.
    fn locate(&self, op: &Structured<'c>) -> Option<Vec<Subscript>> {
        let mut point = vec![Subscript::Constant(0); op.extents.len()];
        let mut theirs = self.dimensions_of(op);
        theirs.sort_by_key(|(it, _)| !self.graph.writes.iter().any(|at| at.0.buffer == it.buffer));
        for (dimension, i) in theirs {
            let ours = self.dimensions.iter().find(|(it, _)| *it == dimension);
            if let Some(ours) = ours.map(|&(_, ours)| Subscript::Loop(ours))
                && point[i].as_loop().is_none()
                && !point.contains(&ours)
            {
                point[i] = ours;
            }
        }
        // Any loop of the same size will do for one that only runs along new operands.
        for i in op.loops() {
            let is_free = |&ours: &usize| {
                let has_size = |size| self.graph.loops[ours].size.is(size);
                op.size(i).is_some_and(has_size) && !point.contains(&Subscript::Loop(ours))
            };
            if point[i].as_loop().is_none() {
                point[i] = Subscript::Loop((0..self.graph.loops.len()).find(is_free)?);
            }
        }
        Some(point)
    }

    /// The first reduction says what a row is. An op runs for each element, or for each row.
    fn settle_rows(&mut self, op: &Structured<'c>, point: &[Subscript]) -> Option<()> {
        let reduced: Vec<_> = (op.reduced_loops().iter().map(|&i| point[i].clone())).collect();
        let is_first = !self.graph.loops.iter().any(|it| it.is_reduced);
        let (mut same_rows, mut for_each_element, mut for_each_row) = (true, true, true);
        for (i, it) in self.graph.loops.iter_mut().enumerate() {
            let [runs, reduces] = [point, &reduced].map(|it| it.contains(&Subscript::Loop(i)));
            it.is_reduced |= is_first && reduces;
            same_rows &= reduces == it.is_reduced;
            for_each_element &= runs;
            for_each_row &= runs != it.is_reduced;
        }
        let fits = match reduced.is_empty() {
            true => for_each_element || for_each_row,
            false => for_each_element && same_rows,
        };
        fits.then_some(())
    }

    fn access(
        &self,
        operand: &(Value<'c>, Vec<Subscript>),
        point: &[Subscript],
    ) -> Option<Access<'c>> {
        let (view, shape) = (self.view(operand.0), operand.0.ty().shape());
        let dimensions = (0..shape.len()).filter(|&i| shape[i] != Some(1));
        let term = |i: usize| Some((operand.1[i].substitute(point)?, view.strides[i]));
        Some(Access {
            buffer: view.buffer,
            offset: view.offset,
            terms: dimensions.map(term).collect::<Option<_>>()?,
        })
    }

    fn push(&mut self, node: Node<'c>) -> NodeId {
        self.graph.nodes.push(node);
        self.graph.nodes.len() - 1
    }

    fn read(&mut self, access: Access<'c>) -> NodeId {
        let written = self.graph.writes.iter().map(|(it, node)| (*node, it));
        let known = (written.chain(self.graph.loads())).find(|(_, it)| **it == access);
        match known.map(|(node, _)| node) {
            Some(node) => node,
            None => self.push(Node::Load(access)),
        }
    }

    fn add(&mut self, op: &Structured<'c>, point: &[Subscript]) -> Option<()> {
        let (mut nodes, arguments) = (HashMap::new(), op.body.arguments());
        for (operand, &argument) in op.operands.iter().zip(&arguments) {
            if argument.is_used() {
                let node = match operand.0.ty().is_shaped() {
                    true => self.read(self.access(operand, point)?),
                    false => self.push(Node::Scalar(operand.0)),
                };
                nodes.insert(argument, node);
            }
        }
        let reduction = Combiner::of(op).filter(|_| !op.reduced_loops().is_empty());
        for inner in op.computation() {
            if reduction.is_some() && op.combiner() == Some(inner) {
                continue;
            }
            self.tables
                .extend(inner.effects().iter().filter_map(|it| it.buffer));
            let mut used = [inner.operands(), inner.captures()].concat();
            used.retain(|it| !it.ty().is_shaped());
            let inputs = used.into_iter().map(|it| (it, self.node(&mut nodes, it)));
            let inputs: Vec<_> = inputs.collect();
            for result in inner.results() {
                let node = match inner.counted_loop() {
                    Some(i) => Node::Index(point[i].clone()),
                    _ => Node::Result(result, inputs.clone()),
                };
                nodes.insert(result, self.push(node));
            }
        }
        let mut written = Vec::new();
        for (output, value) in op.outputs().iter().zip(op.body.yielded()) {
            let node = match &reduction {
                Some((combiner, factors)) => {
                    let ty = value.ty();
                    let widens = ty.is_float() && ty.bits() < Some(32) && factors.len() == 2;
                    let reduction = Reduction {
                        ty,
                        total_type: if widens { self.b.f32_type() } else { ty },
                        combiner: *combiner,
                        start: nodes[arguments.last()?],
                        factors: factors
                            .iter()
                            .map(|&it| self.node(&mut nodes, it))
                            .collect(),
                    };
                    self.push(Node::Reduction(reduction))
                }
                None => self.node(&mut nodes, value),
            };
            let access = self.access(output, point)?;
            self.graph.writes.retain(|(it, _)| *it != access);
            written.push(access.clone());
            self.graph.writes.push((access, node));
        }
        // A term that reads the sum so far depends on the order of the terms.
        let reads_sum = |(input, element): (_, &Value)| {
            element.is_used()
                && Value::ty(input).is_shaped()
                && ALIASING.overlap(input, written[0].buffer) == Overlap::Possible
        };
        let mut inputs = op.inputs().iter().map(|(it, _)| *it).zip(&arguments);
        self.ops.push(op.op);
        (reduction.is_none() || !inputs.any(reads_sum)).then_some(())
    }

    fn node(&mut self, nodes: &mut HashMap<Value<'c>, NodeId>, value: Value<'c>) -> NodeId {
        *(nodes.entry(value)).or_insert_with(|| self.push(Node::Scalar(value)))
    }

    fn is_sound(&self) -> bool {
        let writes = || self.graph.writes.iter().map(|(access, _)| access);
        writes().all(|write| {
            let overlaps = |other| ALIASING.overlap(write.buffer, other) == Overlap::Possible;
            let mut accesses = self.graph.loads().map(|(_, it)| it).chain(writes());
            // An invocation with nothing to do repeats another's reads, and may see its writes.
            // What it makes of them is dropped, but an index out of bounds would fail the call.
            let is_in_place = self.graph.loads().any(|(_, it)| it == write);
            let may_fail =
                is_in_place && self.graph.runs_along_row(write) && !self.tables.is_empty();
            accesses.all(|it| it == write || !overlaps(it.buffer))
                && !may_fail
                && !self.tables.iter().copied().any(overlaps)
        })
    }
}

/// A dynamic size is known by the first memref that has it, before dimensions of 1 came or went.
fn size_of(mut memref: Value<'_>, mut dimension: usize) -> Size<'_> {
    if let Some(size) = memref.ty().shape()[dimension] {
        return Size::Static(size);
    }
    let proper = |memref: Value| -> Vec<_> {
        let sizes = memref.ty().shape().into_iter().enumerate();
        sizes.filter(|(_, size)| *size != Some(1)).collect()
    };
    let reshapes = |op: &Op| op.is(memref::EXPAND_SHAPE) || op.is(memref::COLLAPSE_SHAPE);
    while let Some(source) = memref.definition().filter(reshapes).map(|op| op.operand(0)) {
        let (after, before) = (proper(memref), proper(source));
        match after.iter().position(|&(i, _)| i == dimension) {
            Some(i) if after.len() == before.len() => (memref, dimension) = (source, before[i].0),
            _ => break,
        }
    }
    Size::Of(memref, dimension)
}
