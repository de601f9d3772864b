//! One sweep's loops, on vectors along whichever axis its memory suits.

use super::{
    body::{self, spread},
    member::{Along, Member, Touch},
    reduction::Reduction,
    sweep::Sweep,
};
use crate::{
    cpu::{
        finish::works_on_idle_lanes,
        lanes::{Lanes, Run, SingleVectors},
        pointer::{Pointer, fused},
        vector::VectorUnit,
    },
    element::element_bytes,
    memory::Operand,
};
use matrix_dialects::{Builder, Index, Value, arith, linalg, vector};
use std::{collections::HashMap, ops::Range};

/// A trip takes up to this many vectors, and fewer as its ops near the second number.
const MOST_VECTORS: i64 = 4;
const MOST_OPS_IN_A_TRIP: i64 = 128;

/// A reduction with this few terms, such as a window, has no loops.
const MOST_UNROLLED_TERMS: i64 = 9;

/// An operand's first element in the sweep, and its stride along each axis.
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
    /// The scalars that every point reads, loaded once: by member, touch and term of the reduction.
    uniform: HashMap<(usize, usize, Vec<i64>), Value<'c>>,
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
            uniform: HashMap::new(),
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

    fn choose_vectors(&mut self, unit: &VectorUnit, streams: bool) {
        let (sweep, ops) = (self.sweep, self.ops());
        let strided = |axis: usize| {
            self.accesses()
                .filter(move |(.., it)| !it.strides[axis].is(0) && !it.strides[axis].is(1))
        };
        let is_possible = |&axis: &usize| {
            let can_reduce = self
                .reduction()
                .is_some_and(|it| !streams || it.is_scalable());
            (can_reduce || !sweep.reduced.contains(&axis))
                && strided(axis).all(|(_, it, _)| !it.writes && !streams)
        };
        let is_short = |axis: usize| self.sizes[axis].known().is_some_and(|it| it < 4);
        let axes = sweep.reduced.iter().chain(&sweep.parallel).rev().copied();
        let along = axes
            .filter(is_possible)
            .min_by_key(|&it| (is_short(it), strided(it).count()));

        let touches = self.members[sweep.members()]
            .iter()
            .flat_map(|it| &it.touches);
        let types = (touches.map(|it| it.buffer.ty().element()))
            .chain(ops.iter().flat_map(|it| it.results()).map(|it| it.ty()));
        let types = Vec::from_iter(types.filter(|it| streams || !it.is_index()));
        // LLVM lacks too much for other scalable vectors in streaming mode.
        let can_stream = ops
            .iter()
            .all(|&it| it.dialect() == "linalg" || works_on_idle_lanes(it, true))
            && !types.iter().any(|it| it.is_bf16());
        let Some(along) = along.filter(|_| !streams || can_stream) else {
            return;
        };
        self.has_masks =
            streams || unit.has_masks && strided(along).all(|(.., it)| it.strides[along].is(2));
        self.join_contiguous_axes(along);
        let widest = types.into_iter().map(element_bytes).max().unwrap_or(8);
        let most = if streams { 16 } else { unit.dots.vector_bytes } / widest;
        let enough = self.sizes[along]
            .known()
            .map_or(most, |it| (it.max(1) as u64).next_power_of_two() as i64);
        (self.along, self.lanes) = (
            Some(along),
            Lanes::new(if streams { most } else { most.min(enough) }, streams),
        );
    }

    /// Lets vectors run on from one line into the next, where every operand does.
    fn join_contiguous_axes(&mut self, along: usize) {
        let sweep = self.sweep;
        let axes = if sweep.reduced.contains(&along) {
            &sweep.reduced
        } else {
            &sweep.parallel
        };
        let has_indices = self.ops().iter().any(|it| it.is(linalg::INDEX));
        for &outer in axes.iter().rev().filter(|&&it| it != along && !has_indices) {
            let Some(length) = self.sizes[along].known() else {
                return;
            };
            let continues = |place: &Place| match (
                place.strides[outer].known(),
                place.strides[along].known(),
            ) {
                (Some(outer), Some(inner)) => Some(outer) == inner.checked_mul(length),
                _ => false,
            };
            if self.accesses().all(|(.., place)| continues(place)) {
                (self.sizes[along], self.sizes[outer]) =
                    (self.sizes[outer] * length, self.b.index(1));
            }
        }
    }

    /// The points of the reduced axes, if they are few enough to do without loops.
    fn unrolled_terms(&self) -> Option<Vec<Vec<i64>>> {
        let mut terms = vec![Vec::new()];
        for &axis in &self.sweep.reduced {
            let size = self.sizes[axis]
                .known()
                .filter(|&it| it <= MOST_UNROLLED_TERMS && self.along != Some(axis))?;
            terms = terms
                .iter()
                .flat_map(|it| (0..size).map(|i| [&it[..], &[i]].concat()))
                .collect();
            (terms.len() as i64 <= MOST_UNROLLED_TERMS).then_some(())?;
        }
        Some(terms)
    }

    /// LLVM can't move a load past the stores, since it doesn't know that they are to other buffers.
    fn load_uniform_scalars(&mut self) {
        let (b, sweep, mut uniform) = (self.b, self.sweep, HashMap::new());
        let is_written = |buffer| {
            self.members[sweep.members()]
                .iter()
                .any(|it| it.outputs().any(|it| it.buffer == buffer))
        };
        for (i, touch, place) in self.accesses().filter(|(_, it, _)| !is_written(it.buffer)) {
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

    /// How many lines a window slides along at once. They share most of their loads.
    fn lines(&self) -> i64 {
        let parallel = &self.sweep.parallel;
        let down = parallel.iter().rfind(|&&it| Some(it) != self.along);
        let Some((&down, along)) = down.zip(self.along.filter(|it| parallel.contains(it))) else {
            return 1;
        };
        let slides = |(.., place): (_, _, &Place<'c>)| {
            let overlaps =
                |&it: &usize| place.strides[it] == place.strides[down] && !self.sizes[it].is(1);
            !place.strides[down].is(0)
                && place.strides[along].is(1)
                && self.sweep.reduced.iter().any(overlaps)
        };
        let divides = |&lines: &i64| (self.sizes[down] % lines).is(0);
        let is_window = self.unrolled_terms().is_some() && self.accesses().any(slides);
        [MOST_VECTORS, 2]
            .into_iter()
            .find(divides)
            .filter(|_| is_window)
            .unwrap_or(1)
    }

    fn vectors_per_trip(&self) -> i64 {
        let terms = self.unrolled_terms().map_or(1, |it| it.len().max(1));
        let ops = |members: &Range<usize>| {
            let ops = self.members[members.clone()]
                .iter()
                .flat_map(|it| it.nest.computation());
            ops.filter(|it| !it.is(arith::CONSTANT)).count()
        };
        let all =
            terms * ops(&self.sweep.inside) + ops(&self.sweep.after) + self.accesses().count();
        (MOST_OPS_IN_A_TRIP / all.max(1) as i64)
            .clamp(1, MOST_VECTORS)
            .min(2 * MOST_VECTORS / self.lines())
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
        let trip = |start, carried| body(&whole(start, most), carried);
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

    /// Gives each vector's results in turn.
    fn reduce(&self, last: usize, vectors: &[Points<'c>]) -> Vec<Value<'c>> {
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
        let lanes = vec![neutral; self.vectors_per_trip() as usize];
        let mut sums = self.fold_terms(
            &looped,
            vectors,
            [lanes, starts].concat(),
            &|point, mut sums| {
                let rest = sums.split_off(sums.len() - 1);
                [
                    self.fold_vectors(&point[0], sums, &add_terms),
                    self.fold_rest(&point[0], along, rest, &add_terms),
                ]
                .concat()
            },
        );
        let start = sums.pop().expect("it was appended");
        vec![reduction.finish(b, start, sums)]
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

    fn run_maps(&self, members: Range<usize>, points: &Points<'c>, registers: &mut Registers<'c>) {
        for i in members {
            let results = self.compute(i, points, registers, None);
            self.write(i, points, registers, &results);
        }
    }

    fn compute(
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
        body::apply(b, nest, elements, |index| {
            let first = member.axes[index]
                .map_or(b.index(0), |it| self.first[it] + points.first[it])
                .value();
            match member.axes[index] == self.along && points.lanes != Lanes::Scalar {
                true => {
                    let ty = points.lanes.of(b.index_type());
                    b.add(b.broadcast(first, ty), vector::step(b).value(ty))
                }
                false => first,
            }
        })
    }

    /// The first point's address, and the stride from lane to lane.
    fn locate(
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

    fn read(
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

    fn write(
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
