//! Reads, computes and writes the elements at some points.

use super::{Points, Registers, Walk};
use crate::cpu::rows::{
    body::{self, spread},
    footprint::Along,
    member::Touch,
};
use crate::{
    cpu::{
        lanes::{Lanes, Run, SingleVectors},
        pointer::Pointer,
    },
    memory::Operand,
};
use matrix_dialects::{Index, Value, vector};
use std::{collections::HashMap, ops::Range};

impl<'c> Walk<'_, 'c> {
    /// LLVM can't move a load past the stores, since it doesn't know that they are to other buffers.
    pub(super) fn load_uniform_scalars(&mut self) {
        let (b, sweep, mut uniform) = (self.b, self.sweep, HashMap::new());
        let is_written = |buffer| {
            self.members[sweep.members()]
                .iter()
                .any(|it| it.outputs().any(|it| it.buffer == buffer))
        };
        for (i, touch, place) in self
            .accesses()
            .filter(|(_, it, _)| it.gather.is_none() && !is_written(it.buffer))
        {
            let is_fixed = |axes: &[usize]| axes.iter().all(|&it| place.strides[it].is(0));
            // Only a whole dimension is known to have an element when the reduction has no terms.
            let exists = sweep.after.contains(&i)
                || !touch.dimensions.contains(&Along::Other)
                    && self.members[i]
                        .axes_of(touch)
                        .iter()
                        .all(|it| !sweep.reduced.contains(it));
            let terms = match () {
                () if !is_fixed(&sweep.parallel) => Vec::new(),
                () if is_fixed(&sweep.reduced) && exists => vec![Vec::new()],
                () => self.unrolled_terms().unwrap_or_default(),
            };
            for term in terms {
                let offset = sweep
                    .reduced
                    .iter()
                    .zip(&term)
                    .fold(b.index(0), |all, (&axis, &at)| {
                        all + place.strides[axis] * at
                    });
                uniform.insert((i, touch.operand, term), place.origin.at(offset).load());
            }
        }
        self.uniform = uniform;
    }

    pub(super) fn run_maps(
        &self,
        members: Range<usize>,
        points: &Points<'c>,
        registers: &mut Registers<'c>,
    ) {
        for i in members {
            let results = self.compute(i, points, registers, None);
            self.write(i, points, registers, &results);
        }
    }

    pub(super) fn compute(
        &self,
        i: usize,
        points: &Points<'c>,
        registers: &mut Registers<'c>,
        sums: Option<&[Value<'c>]>,
    ) -> Vec<Value<'c>> {
        let (b, member, nest) = (self.b, &self.members[i], &self.members[i].nest);
        let element = |(position, argument): (usize, Value<'c>)| {
            let sum = sums
                .zip(position.checked_sub(nest.input_count()))
                .map(|(sums, i)| sums[i]);
            match &nest.operands[position] {
                _ if sum.is_some() || !argument.is_used() => sum,
                Operand::Scalar(scalar) => Some(*scalar),
                Operand::Memory(_) => Some(self.read(
                    i,
                    member.touches.iter().find(|it| it.operand == position)?,
                    points,
                    registers,
                )),
            }
        };
        let elements = nest
            .body
            .arguments()
            .into_iter()
            .enumerate()
            .map(element)
            .collect();
        let index = |index| {
            let first = self.counter(i, index, points).value();
            match member.axes[index] == self.along && points.lanes != Lanes::Scalar {
                true => {
                    let ty = points.lanes.of(b.index_type());
                    b.add(b.broadcast(first, ty), vector::step(b).value(ty))
                }
                false => first,
            }
        };
        body::apply(b, nest, elements, index, |load, indices| {
            self.gather(i, load, indices, points)
        })
    }

    /// What one of a member's loops counts at the first point.
    pub(super) fn counter(&self, i: usize, index: usize, points: &Points<'c>) -> Index<'c> {
        let axis = self.members[i].axes[index];
        axis.map_or(self.b.index(0), |it| self.first[it] + points.first[it])
    }

    /// The first point's address, and the stride from lane to lane.
    pub(super) fn locate(
        &self,
        i: usize,
        touch: &Touch<'c>,
        points: &Points<'c>,
    ) -> Option<(Pointer<'c>, Index<'c>)> {
        let position = self.members[i]
            .touches
            .iter()
            .position(|it| it.operand == touch.operand)?;
        let (b, place) = (self.b, self.places[i][position].as_ref()?);
        let steps = points.first.iter().zip(&place.strides);
        let stride = self
            .along
            .filter(|_| points.lanes != Lanes::Scalar)
            .map_or(b.index(0), |it| place.strides[it]);
        Some((
            steps.fold(place.origin, |at, (&i, &stride)| at.at(i * stride)),
            stride,
        ))
    }

    pub(super) fn read(
        &self,
        i: usize,
        touch: &Touch<'c>,
        points: &Points<'c>,
        registers: &mut Registers<'c>,
    ) -> Value<'c> {
        let key = (touch.buffer, touch.dimensions.clone());
        let term: Option<Vec<_>> = self
            .sweep
            .reduced
            .iter()
            .map(|&it| points.first[it].known())
            .collect();
        let mut uniform = [Some(Vec::new()), term]
            .into_iter()
            .filter_map(|it| self.uniform.get(&(i, touch.operand, it?)));
        if let Some(&value) = registers.get(&key).or_else(|| uniform.next()) {
            return value;
        }
        let (at, stride) = self
            .locate(i, touch, points)
            .expect("what has no memory is in a register");
        let value = load(at, stride, points);
        if !touch.dimensions.contains(&Along::Other) {
            registers.insert(key, value);
        }
        value
    }

    pub(super) fn write(
        &self,
        i: usize,
        points: &Points<'c>,
        registers: &mut Registers<'c>,
        results: &[Value<'c>],
    ) {
        for (touch, &value) in self.members[i].outputs().zip(results) {
            if !touch.dimensions.contains(&Along::Other) {
                registers.insert((touch.buffer, touch.dimensions.clone()), value);
            }
            if let Some((at, _)) = self.locate(i, touch, points) {
                let value = spread(self.b, value, points.lanes.of(at.element));
                SingleVectors::new(self.b, points.lanes, 1, points.limit).store(at, &[value]);
            }
        }
    }
}

fn load<'c>(at: Pointer<'c>, stride: Index<'c>, points: &Points<'c>) -> Value<'c> {
    let b = at.b;
    let contiguous = |at, limit| SingleVectors::new(b, points.lanes, 1, limit).load(at)[0];
    match (stride.known(), points.lanes) {
        (Some(0), _) => at.load(),
        (Some(2), Lanes::Fixed(count)) => {
            // The second vector starts one element early, so that it ends with the last that is wanted.
            let half = |first| contiguous(at.at(first), points.limit.map(|it| it * 2 - 1 - first));
            let lanes = Vec::from_iter((0..count).map(|i| 2 * i + i64::from(2 * i >= count)));
            b.shuffle(half(0), half(count - 1), &lanes)
        }
        (None | Some(..0 | 2..), Lanes::Fixed(count)) => {
            let elements = Vec::from_iter((0..count).map(|i| at.at(stride * i).load()));
            vector::from_elements(b, &elements).value(points.lanes.of(at.element))
        }
        _ => contiguous(at, points.limit),
    }
}
