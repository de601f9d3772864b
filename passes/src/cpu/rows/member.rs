//! One op of a kernel, and which elements of which buffers its loops reach.

use super::{
    footprint::{Along, footprint},
    gather::can_be_checked_beforehand,
};
use crate::{
    cpu::writeback::works_on_idle_lanes,
    element::element_type,
    memory::{Access, Aliasing, LoopNest, Operand, underlying_buffer},
};
use matrix_dialects::{Builder, LinearForm, Op, Point, Value, arith, cf, linalg, memref};
use std::collections::HashMap;

pub const ALIASING: Aliasing = Aliasing::CheckedAtRunTime;

/// How many ops a search passes over. It bounds the compile time.
pub const REACH: usize = 128;

#[derive(Clone)]
pub struct Touch<'c> {
    /// The gathers are numbered after the operands.
    pub operand: usize,
    /// The body's load, if that reaches the elements. The access then only gives the memref's first.
    pub gather: Option<Op<'c>>,
    pub access: Access<'c>,
    pub buffer: Value<'c>,
    pub dimensions: Vec<Along>,
    pub writes: bool,
}

#[derive(Clone)]
pub struct Member<'c> {
    pub nest: LoopNest<'c>,
    /// The outputs, the inputs that the body uses, and its gathers.
    pub touches: Vec<Touch<'c>>,
    /// The fill just before it, and the value that this gives its output.
    pub start: Option<(Op<'c>, Value<'c>)>,
    /// The group's axis that each loop is. A loop of one trip has none.
    pub axes: Vec<Option<usize>>,
}

impl Touch<'_> {
    /// Whether two accesses in the same loops reach the same element at each point.
    pub fn is_same_element(&self, other: &Self) -> bool {
        self.buffer == other.buffer
            && self.dimensions == other.dimensions
            && !self.dimensions.contains(&Along::Other)
    }

    pub fn depends_on(&self, other: &Self) -> bool {
        self.buffer == other.buffer && (self.writes || other.writes)
    }
}

impl<'c> Member<'c> {
    /// `None` for an op that needs plain loops: its body may trap or write memory, or its results overlap.
    pub fn of(op: Op<'c>) -> Option<Self> {
        let nest = LoopNest::of(op).filter(|_| op.results().is_empty())?;
        let is_number = |value: &Value| {
            !value.ty().is_shaped() && element_type(value.ty()).is_some_and(|it| it.bits() != 4)
        };
        let is_simple = |op: &Op<'c>| {
            let is_safe = op.is_elementwise()
                && (works_on_idle_lanes(*op, false) || divides_by_constant(*op));
            let is_plain = (is_safe || op.is(arith::CONSTANT) || op.is(linalg::INDEX))
                && op.operands().iter().all(is_number);
            (is_plain || can_be_checked_beforehand(&nest, *op, ALIASING))
                && op.results().iter().all(is_number)
        };
        let arguments = nest.body.arguments();
        if !arguments.iter().all(is_number)
            || !nest.computation().iter().all(is_simple)
            || op.parent()?.dialect() == "linalg"
        {
            return None;
        }
        let mut member = Self {
            touches: Vec::new(),
            start: None,
            axes: (0..nest.loops).map(Some).collect(),
            nest,
        };
        for i in 0..member.nest.loops {
            member.axes[i] = member.axes[i].filter(|_| member.size(i) != Some(1));
        }
        for (operand, access) in member.nest.operands.iter().enumerate() {
            let writes = operand >= member.nest.input_count();
            if let Some(access) = access
                .access()
                .filter(|_| writes || arguments[operand].is_used())
            {
                let (buffer, dimensions) = footprint(access, &member.axes);
                member.touches.push(Touch {
                    operand,
                    gather: None,
                    access: access.clone(),
                    buffer,
                    dimensions,
                    writes,
                });
            }
        }
        for (operand, load) in (arguments.len()..).zip(op.find_all(memref::LOAD)) {
            let (memref, buffer) = (load.operand(0), underlying_buffer(load.operand(0)));
            let first = LinearForm {
                coefficients: vec![0; member.nest.loops],
                constant: 0,
            };
            member.touches.push(Touch {
                operand,
                gather: Some(load),
                access: Access {
                    memref,
                    subscripts: vec![first; memref.ty().rank()],
                },
                buffer,
                dimensions: vec![Along::Other; buffer.ty().rank()],
                writes: false,
            });
        }
        member.has_separate_results().then_some(member)
    }

    pub fn can_fail(&self) -> bool {
        let mut ops = self.nest.computation().into_iter();
        ops.any(|it| it.is_any(&[memref::LOAD, memref::DIM, cf::ASSERT]))
    }

    fn has_separate_results(&self) -> bool {
        let reduced = self.reduced_axes();
        let is_plain = |output: &Touch| {
            let layout = output.access.memref.ty().layout();
            let has_strides = layout.is_some_and(|it| {
                !it.strides.contains(&Some(0)) && it.strides.last() != Some(&None)
            });
            let subscripts = |i| {
                output
                    .access
                    .subscripts
                    .iter()
                    .filter(move |it| it.coefficients[i] != 0)
            };
            let is_alone = |(i, axis): (usize, &Option<usize>)| match axis {
                Some(axis) if reduced.contains(axis) => subscripts(i).count() == 0,
                Some(_) => subscripts(i)
                    .any(|it| it.inputs().filter(|&i| self.axes[i].is_some()).count() == 1),
                None => true,
            };
            has_strides && self.axes.iter().enumerate().all(is_alone)
        };
        let is_harmless = |output: &Touch, other: &Touch| {
            other.buffer != output.buffer
                || other.operand == output.operand
                || !other.writes && reduced.is_empty() && other.access == output.access
        };
        self.outputs()
            .all(|it| is_plain(it) && self.touches.iter().all(|other| is_harmless(it, other)))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Touch<'c>> {
        self.touches.iter().filter(|it| it.writes)
    }

    pub fn ops(&self) -> impl Iterator<Item = Op<'c>> {
        self.start
            .map(|(fill, _)| fill)
            .into_iter()
            .chain([self.nest.op])
    }

    /// The static trip count of a loop.
    pub fn size(&self, index: usize) -> Option<i64> {
        let accesses = self.nest.operands.iter().filter_map(Operand::access);
        let mut dimensions =
            accesses.flat_map(|it| it.subscripts.iter().zip(it.memref.ty().shape()));
        dimensions
            .find_map(|(subscript, size)| size.filter(|_| subscript.as_input() == Some(index)))
    }

    pub fn points(&self) -> Option<i64> {
        (0..self.nest.loops).try_fold(1_i64, |all, i| Some(all.saturating_mul(self.size(i)?)))
    }

    /// The axes of an access, from the outermost in memory to the innermost.
    pub fn axes_of(&self, touch: &Touch) -> Vec<usize> {
        let loops = touch.access.subscripts.iter().flat_map(|it| it.inputs());
        let mut axes = Vec::new();
        for axis in loops.filter_map(|i| self.axes[i]) {
            axes.retain(|&it| it != axis);
            axes.push(axis);
        }
        axes
    }

    pub fn parallel_axes(&self) -> Vec<usize> {
        self.axes_of(self.outputs().next().expect("it has an output"))
    }

    pub fn reduced_axes(&self) -> Vec<usize> {
        let parallel = self.parallel_axes();
        self.axes
            .iter()
            .flatten()
            .copied()
            .filter(|it| !parallel.contains(it))
            .collect()
    }

    /// The axis along which most of its memory is contiguous.
    pub fn innermost_axis(&self) -> Option<usize> {
        let (parallel, all) = (self.parallel_axes(), self.axes.iter().flatten().count());
        let mut plain = self
            .touches
            .iter()
            .filter(|it| it.access.plain_loops().is_some());
        let whole = plain.find(|it| parallel.len() < all && self.axes_of(it).len() == all);
        whole.map_or(parallel, |it| self.axes_of(it)).pop()
    }

    /// The input over which it slides a window, if each result comes from one channel.
    pub fn image(&self) -> Option<&Touch<'c>> {
        let parallel = self.parallel_axes();
        let mixes = |it: &LinearForm| it.inputs().filter(|&i| self.axes[i].is_some()).count() > 1;
        self.touches.iter().find(|touch| {
            touch.access.subscripts.iter().any(mixes)
                && parallel.iter().all(|it| self.axes_of(touch).contains(it))
        })
    }

    /// Gives its axes other numbers.
    pub fn renumber(&mut self, new: &HashMap<usize, usize>) {
        self.axes
            .iter_mut()
            .flatten()
            .for_each(|axis| *axis = new[axis]);
        for along in self.touches.iter_mut().flat_map(|it| &mut it.dimensions) {
            if let Along::Whole(axis) = along {
                *axis = new[axis];
            }
        }
    }

    /// The value with which it fills its output, if it does just that.
    fn filler(&self) -> Option<Value<'c>> {
        let ([output], [value]) = (&self.touches[..], &self.nest.body.yielded()[..]) else {
            return None;
        };
        let is_whole = output
            .access
            .plain_loops()
            .is_some_and(|it| it.len() == self.nest.loops);
        match self.nest.operand_of(*value) {
            _ if !is_whole || !self.nest.computation().is_empty() => None,
            Some(Operand::Scalar(scalar)) => Some(*scalar),
            Some(Operand::Memory(_)) => None,
            None => Some(*value),
        }
    }
}

fn divides_by_constant(op: Op) -> bool {
    let divisor = op.operands().get(1).and_then(|it| it.constant()?.integer());
    op.dialect() == "arith" && divisor > Some(0)
}

/// Moves each fill that starts a reduction up to it, and makes the two one member.
pub fn absorb_fills<'c>(b: Builder<'c>, ops: &[Op<'c>], members: &mut HashMap<Op<'c>, Member<'c>>) {
    for &fill in ops {
        let Some((value, memref)) = members
            .get(&fill)
            .and_then(|it| Some((it.filler()?, it.touches[0].access.memref)))
        else {
            continue;
        };
        let mut users = memref
            .uses()
            .into_iter()
            .map(|it| it.op)
            .filter(|&it| fill.is_before(it));
        let is_reduction = |op: &Op| {
            members
                .get(op)
                .is_some_and(|it| !it.reduced_axes().is_empty())
        };
        let first = || {
            fill.following()
                .take(16 * REACH)
                .find(|&it| ALIASING.touches(it, memref, true))
        };
        let Some(next) = users
            .any(|it| is_reduction(&it))
            .then(first)
            .flatten()
            .filter(is_reduction)
        else {
            continue;
        };
        let member = members.get_mut(&next).expect("it is a reduction");
        let is_only_output = |it: &Access| it.memref == memref && it.plain_loops().is_some();
        let is_read = |it: &Touch| {
            !it.writes && ALIASING.overlap(it.buffer, memref) == crate::memory::Overlap::Possible
        };
        if member.nest.only_output().is_some_and(is_only_output)
            && !member.touches.iter().any(is_read)
        {
            member.start = Some((fill, value));
            members.remove(&fill);
            b.at(Point::Before(next), || b.adopt(fill));
        }
    }
}
