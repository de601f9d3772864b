//! One sweep's loops, on vectors along whichever axis its memory suits.

mod ahead;
mod elements;
mod gathers;
mod terms;
mod vectors;

pub use ahead::share_out_prefetches;

use super::{
    body::spread,
    footprint::Along,
    member::{Member, Touch},
    reduction::Reduction,
    sweep::Sweep,
};
use crate::cpu::{
    lanes::Lanes,
    pointer::Pointer,
    vector::{Extrema, VectorUnit},
};
use matrix_dialects::{Builder, Index, Value};
use std::{collections::HashMap, ops::Range};

/// An operand's first element in the sweep, and its stride along each axis. For a gather, the
/// strides of its memref follow.
#[derive(Clone)]
pub struct Place<'c> {
    pub origin: Pointer<'c>,
    pub strides: Vec<Index<'c>>,
}

/// One vector's worth of points, or one point.
#[derive(Clone)]
struct Points<'c> {
    first: Vec<Index<'c>>,
    lanes: Lanes,
    /// How many lanes exist, unless all do.
    limit: Option<Index<'c>>,
}

/// Does the work of some vectors, and gives the next values of those that a loop carries.
type Step<'a, 'c> = &'a dyn Fn(&[Points<'c>], Vec<Value<'c>>) -> Vec<Value<'c>>;

/// The elements at hand, by their buffer and their place in it.
type Registers<'c> = HashMap<(Value<'c>, Vec<Along>), Value<'c>>;

pub struct Walk<'a, 'c> {
    b: Builder<'c>,
    members: &'a [Member<'c>],
    sweep: &'a Sweep,
    /// For each member and each of its touches, unless that has no memory.
    places: Vec<Vec<Option<Place<'c>>>>,
    sizes: Vec<Index<'c>>,
    /// What `linalg.index` gives at the first point.
    first: Vec<Index<'c>>,
    /// The axis along which vectors run.
    along: Option<usize>,
    lanes: Lanes,
    has_masks: bool,
    extrema: Extrema,
    /// The scalars that every point reads, loaded once: by member, touch and term of the reduction.
    uniform: HashMap<(usize, usize, Vec<i64>), Value<'c>>,
    /// The rows that it prefetches, as far as it has come in its own.
    ahead: Vec<Pointer<'c>>,
}

impl<'a, 'c> Walk<'a, 'c> {
    pub fn new(
        members: &'a [Member<'c>],
        sweep: &'a Sweep,
        places: Vec<Vec<Option<Place<'c>>>>,
        sizes: Vec<Index<'c>>,
        first: Vec<Index<'c>>,
        unit: &VectorUnit,
        streams: bool,
    ) -> Self {
        let b = sizes.first().expect("a kernel has an axis").builder();
        let mut walk = Self {
            b,
            members,
            sweep,
            places,
            sizes,
            first,
            along: None,
            lanes: Lanes::Scalar,
            has_masks: false,
            extrema: unit.extrema,
            uniform: HashMap::new(),
            ahead: Vec::new(),
        };
        walk.choose_vectors(unit, streams);
        walk
    }

    fn ops(&self) -> Vec<matrix_dialects::Op<'c>> {
        self.members[self.sweep.members()]
            .iter()
            .flat_map(|it| it.nest.computation())
            .collect()
    }

    /// Each touch that has memory, with its member's number.
    fn accesses(&self) -> impl Iterator<Item = (usize, &Touch<'c>, &Place<'c>)> {
        self.sweep.members().flat_map(move |i| {
            let pairs = self.members[i].touches.iter().zip(&self.places[i]);
            pairs.filter_map(move |(touch, place)| Some((i, touch, place.as_ref()?)))
        })
    }

    fn reduction(&self) -> Option<Reduction> {
        Reduction::of(self.members[self.sweep.inside.clone().last()?].nest.op)
    }

    pub fn emit(mut self) {
        self.load_uniform_scalars();
        let (b, parallel) = (self.b, &self.sweep.parallel);
        let outer = Vec::from_iter(
            parallel
                .iter()
                .copied()
                .filter(|&it| Some(it) != self.along),
        );
        let (lines, mut sizes) = (
            self.lines(),
            Vec::from_iter(outer.iter().map(|&it| self.sizes[it])),
        );
        if let Some(last) = sizes.last_mut() {
            *last = *last / lines;
        }
        b.for_each_point(&sizes, |indices| {
            let mut point = Points {
                first: vec![b.index(0); self.sizes.len()],
                lanes: Lanes::Scalar,
                limit: None,
            };
            outer
                .iter()
                .zip(indices)
                .for_each(|(&axis, &i)| point.first[axis] = i);
            match self.along.filter(|it| parallel.contains(it)) {
                Some(along) => {
                    let below = |line: i64, mut points: Points<'c>| {
                        outer
                            .last()
                            .into_iter()
                            .for_each(|&it| points.first[it] = points.first[it] * lines + line);
                        points
                    };
                    let visit = |vectors: &[Points<'c>], nothing| {
                        let all = (0..lines)
                            .flat_map(|line| vectors.iter().map(move |it| below(line, it.clone())));
                        self.visit(&Vec::from_iter(all));
                        nothing
                    };
                    self.fold_vectors(&point, Vec::new(), &visit);
                    self.fold_rest(&point, along, Vec::new(), &visit);
                }
                None => self.visit(&[point]),
            }
        });
    }

    /// Goes along the vectors' axis, several vectors at a time and then singly, as far as vectors can.
    fn fold_vectors(
        &self,
        point: &Points<'c>,
        carried: Vec<Value<'c>>,
        body: Step<'_, 'c>,
    ) -> Vec<Value<'c>> {
        let (b, along) = (self.b, self.along.expect("there are vectors"));
        let (length, width, most) = (
            self.sizes[along],
            self.lanes.count(b),
            self.vectors_per_trip(),
        );
        let vector = |start: Index<'c>, limit| {
            let mut first = point.first.clone();
            first[along] = start;
            Points {
                first,
                lanes: self.lanes,
                limit,
            }
        };
        let whole = |start: Index<'c>, count| {
            Vec::from_iter((0..count).map(|i| vector(start + width * i, None)))
        };
        let (in_trips, in_vectors) = (length.round_down(width * most), length.round_down(width));
        let trip = |start, carried| {
            let vectors = whole(start, most);
            self.prefetch(&vectors);
            body(&vectors, carried)
        };
        let carried = match (in_trips / (width * most)).known() {
            // Such as a group that is quantised. The loop would cost as much as its work.
            Some(2) if length == in_trips => trip(width * most, trip(b.index(0), carried)),
            _ => b.fold(0, in_trips, width * most, carried, trip),
        };
        match ((in_vectors - in_trips) / width).known() {
            Some(count) => {
                let last = (self.has_masks && length != in_vectors)
                    .then(|| vector(in_vectors, Some(length - in_vectors)));
                let rest = Vec::from_iter(whole(in_trips, count).into_iter().chain(last));
                if rest.is_empty() {
                    carried
                } else {
                    body(&rest, carried)
                }
            }
            None if self.has_masks => b.fold(in_trips, length, width, carried, |start, it| {
                body(&[vector(start, Some((length - start).min(width)))], it)
            }),
            None => b.fold(in_trips, in_vectors, width, carried, |start, it| {
                body(&whole(start, 1), it)
            }),
        }
    }

    /// Goes through the points that are left after those.
    fn fold_rest(
        &self,
        point: &Points<'c>,
        along: usize,
        carried: Vec<Value<'c>>,
        body: Step<'_, 'c>,
    ) -> Vec<Value<'c>> {
        let (b, length) = (self.b, self.sizes[along]);
        let start = if self.has_masks {
            length
        } else {
            length.round_down(self.lanes.count(b))
        };
        b.fold(start, length, 1, carried, |i, carried| {
            let mut point = point.clone();
            point.first[along] = i;
            body(&[point], carried)
        })
    }

    /// Does all the sweep's work for some points of the parallel axes.
    fn visit(&self, vectors: &[Points<'c>]) {
        let mut registers = vec![Registers::new(); vectors.len()];
        if let Some(last) = self.sweep.inside.clone().last() {
            let results = self.reduce(last, vectors);
            let outputs = self.members[last].outputs().count();
            for ((points, registers), results) in vectors
                .iter()
                .zip(&mut registers)
                .zip(results.chunks(outputs))
            {
                self.write(last, points, registers, results);
            }
        }
        let Range { start, end } = self.sweep.after;
        let narrowing = (start..end)
            .last()
            .filter(|&it| self.can_store_together(it, vectors));
        let mut narrowed = Vec::new();
        for (points, registers) in vectors.iter().zip(&mut registers) {
            self.run_maps(start..narrowing.unwrap_or(end), points, registers);
            narrowed.extend(narrowing.map(|i| self.compute(i, points, registers, None)[0]));
        }
        if let Some(i) = narrowing {
            let touch = self.members[i].outputs().next().expect("it has one");
            let (at, _) = self.locate(i, touch, &vectors[0]).expect("it has memory");
            let ty = self.lanes.of(at.element);
            let narrowed = Vec::from_iter(narrowed.iter().map(|&it| spread(self.b, it, ty)));
            at.store(self.b.concatenate(&narrowed));
        }
    }

    /// Whether a map gives integers so narrow that a trip's vectors of them are best stored as one.
    fn can_store_together(&self, i: usize, vectors: &[Points<'c>]) -> bool {
        let [touch] = Vec::from_iter(self.members[i].outputs())[..] else {
            return false;
        };
        let is_narrow = |it: matrix_dialects::Type| it.is_integer() && it.bits() == Some(8);
        matches!(vectors[0].lanes, Lanes::Fixed(..=16))
            && self.lines() == 1
            && [2, 4].contains(&vectors.len())
            && vectors.iter().all(|it| it.limit.is_none())
            && is_narrow(touch.buffer.ty().element())
            && (self.locate(i, touch, &vectors[0])).is_some_and(|(_, stride)| stride.is(1))
    }
}
