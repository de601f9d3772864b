//! Goes through the terms of a sweep's reduction.

use super::{Points, Registers, Step, Walk};
use crate::cpu::pointer::fused;
use crate::cpu::rows::{body::spread, extremum::Extremum, member::Touch};
use matrix_dialects::{Index, Value};

impl<'c> Walk<'_, 'c> {
    /// Gives each vector's results in turn.
    pub(super) fn reduce(&self, last: usize, vectors: &[Points<'c>]) -> Vec<Value<'c>> {
        let (b, member) = (self.b, &self.members[last]);
        let start = |points: &Points<'c>, touch: &Touch<'c>| {
            let start = member.start.map_or_else(
                || self.read(last, touch, points, &mut Registers::new()),
                |it| it.1,
            );
            spread(b, start, points.lanes.of(start.ty().element()))
        };
        let starts = Vec::from_iter(
            vectors
                .iter()
                .flat_map(|points| member.outputs().map(move |it| start(points, it))),
        );
        let add_terms = |vectors: &[Points<'c>], mut sums: Vec<Value<'c>>| {
            for (points, sums) in vectors
                .iter()
                .zip(sums.chunks_mut(member.outputs().count()))
            {
                let mut registers = Registers::new();
                self.run_maps(self.sweep.inside.start..last, points, &mut registers);
                let new = self.compute(last, points, &mut registers, Some(sums));
                let is_across_lanes = self
                    .along
                    .is_some_and(|it| self.sweep.reduced.contains(&it));
                let mask = points
                    .limit
                    .filter(|_| is_across_lanes)
                    .and_then(|it| points.lanes.mask(b.index(0), it));
                for (sum, new) in sums.iter_mut().zip(new) {
                    let new = spread(
                        b,
                        if self.reduction().is_some() {
                            fused(b, new)
                        } else {
                            new
                        },
                        sum.ty(),
                    );
                    *sum = mask.map_or(new, |mask| b.select(mask, new, *sum));
                }
            }
            sums
        };
        let looped = Vec::from_iter(
            self.sweep
                .reduced
                .iter()
                .copied()
                .filter(|&it| Some(it) != self.along),
        );
        let Some((along, reduction)) = self
            .along
            .filter(|it| self.sweep.reduced.contains(it))
            .zip(self.reduction())
        else {
            return self.fold_terms(&looped, vectors, starts, &add_terms);
        };
        let neutral = b.broadcast(
            reduction.neutral(b, starts[0]),
            self.lanes.of(starts[0].ty()),
        );
        let extremum = Extremum::of(reduction, starts[0], self.extrema);
        let state = extremum.map_or(vec![neutral], |it| it.state(b, neutral));
        let add_vectors = |vectors: &[Points<'c>], states| match extremum {
            Some(it) => self.take_extrema(it, last, vectors, states, state.len()),
            None => add_terms(vectors, states),
        };
        let lanes = state.repeat(self.vectors_per_trip() as usize);
        let mut sums = self.fold_terms(
            &looped,
            vectors,
            [lanes, starts].concat(),
            &|point, mut sums| {
                let rest = sums.split_off(sums.len() - 1);
                [
                    self.fold_vectors(&point[0], sums, &add_vectors),
                    self.fold_rest(&point[0], along, rest, &add_terms),
                ]
                .concat()
            },
        );
        let start = sums.pop().expect("it was appended");
        vec![match extremum {
            Some(it) => it.finish(b, start, &sums),
            None => reduction.finish(b, start, sums),
        }]
    }

    /// `states` has so many values for each vector.
    fn take_extrema(
        &self,
        extremum: Extremum,
        last: usize,
        vectors: &[Points<'c>],
        mut states: Vec<Value<'c>>,
        each: usize,
    ) -> Vec<Value<'c>> {
        let b = self.b;
        for (points, state) in vectors.iter().zip(states.chunks_mut(each)) {
            let mut registers = Registers::new();
            self.run_maps(self.sweep.inside.start..last, points, &mut registers);
            let combiner =
                self.compute(last, points, &mut registers, Some(&state[..1]))[0].definition();
            let operands = combiner.expect("the body ends with it").operands();
            let new = extremum.take(b, state, operands[usize::from(operands[0] == state[0])]);
            let mask = points
                .limit
                .and_then(|it| points.lanes.mask(b.index(0), it));
            for (old, new) in state.iter_mut().zip(new) {
                *old = mask.map_or(new, |mask| b.select(mask, new, *old));
            }
        }
        states
    }

    fn fold_terms(
        &self,
        axes: &[usize],
        vectors: &[Points<'c>],
        sums: Vec<Value<'c>>,
        body: Step<'_, 'c>,
    ) -> Vec<Value<'c>> {
        let Some((&axis, inner)) = axes.split_first() else {
            return body(vectors, sums);
        };
        let step = |i: Index<'c>, sums| {
            let mut vectors = vectors.to_vec();
            vectors.iter_mut().for_each(|it| it.first[axis] = i);
            self.fold_terms(inner, &vectors, sums, body)
        };
        match self.sizes[axis]
            .known()
            .filter(|_| self.unrolled_terms().is_some())
        {
            Some(size) => (0..size).fold(sums, |sums, i| step(self.b.index(i), sums)),
            None => self.b.fold(0, self.sizes[axis], 1, sums, step),
        }
    }
}
