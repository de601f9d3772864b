//! Chooses a sweep's vectors, and how many of them a trip takes.

use super::{Place, Walk};
use crate::{
    cpu::{lanes::Lanes, vector::VectorUnit, writeback::works_on_idle_lanes},
    element::element_bytes,
};
use matrix_dialects::{arith, linalg, memref};
use std::ops::Range;

/// A trip takes up to this many vectors, and fewer as its ops near the second number.
const MOST_VECTORS: i64 = 4;
const MOST_OPS_IN_A_TRIP: i64 = 128;

/// A reduction with this few terms, such as a window, has no loops.
const MOST_UNROLLED_TERMS: i64 = 49;

/// How many lines a window takes at once: the first of these that divides its image's height.
const LINES: [i64; 5] = [4, 7, 5, 3, 2];

/// Summing the lanes of a shorter side of a window costs more than taking every other element.
const SHORTEST_SUMMED_SIDE: i64 = 8;

impl<'c> Walk<'_, 'c> {
    pub(super) fn choose_vectors(&mut self, unit: &VectorUnit, streams: bool) {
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
                && !(streams && self.scatters_lanes(axis))
        };
        let is_short = |axis: usize| self.sizes[axis].known().is_some_and(|it| it < 4);
        let axes = sweep.reduced.iter().chain(&sweep.parallel).rev().copied();
        let cost = |&axis: &usize| {
            let by_lanes = strided(axis)
                .filter(|(.., it)| !it.strides[axis].is(2))
                .count()
                + usize::from(self.scatters_lanes(axis));
            let is_window = sweep.reduced.contains(&axis)
                && self.sizes[axis]
                    .known()
                    .is_some_and(|it| it < SHORTEST_SUMMED_SIDE)
                && sweep.reduced.len() > 1;
            (is_short(axis), by_lanes, is_window, strided(axis).count())
        };
        let along = axes.filter(is_possible).min_by_key(cost);

        let touches = self.members[sweep.members()]
            .iter()
            .flat_map(|it| &it.touches);
        let types = (touches.map(|it| it.buffer.ty().element()))
            .chain(ops.iter().flat_map(|it| it.results()).map(|it| it.ty()));
        let types = Vec::from_iter(types.filter(|it| streams || !it.is_index()));
        // LLVM lacks too much for other scalable vectors in streaming mode.
        let can_stream = ops
            .iter()
            .all(|&it| it.is_any(&[linalg::INDEX, memref::LOAD]) || works_on_idle_lanes(it, true))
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
    pub(super) fn join_contiguous_axes(&mut self, along: usize) {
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
    pub(super) fn unrolled_terms(&self) -> Option<Vec<Vec<i64>>> {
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

    /// How many lines a window slides along at once. They share most of their loads.
    pub(super) fn lines(&self) -> i64 {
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
        LINES
            .into_iter()
            .find(divides)
            .filter(|_| is_window)
            .unwrap_or(1)
    }

    pub(super) fn vectors_per_trip(&self) -> i64 {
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
}

impl std::fmt::Display for Walk<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "row sweep: {} of the linalg ops",
            self.sweep.members().len()
        )?;
        let (count, lines) = (self.vectors_per_trip(), self.lines());
        match self.lanes {
            Lanes::Scalar => write!(f, " on scalars"),
            Lanes::Fixed(lanes) => write!(f, " on {count}x{lanes} lanes"),
            Lanes::Scalable(lanes) => write!(f, " on {count}x[{lanes}] lanes"),
        }?;
        if lines > 1 {
            write!(f, " of {lines} lines")?;
        }
        match self.along {
            _ if self.sweep.reduced.is_empty() => Ok(()),
            Some(axis) if self.sweep.reduced.contains(&axis) => write!(f, ", reduced across lanes"),
            _ => write!(f, ", reduced in each lane"),
        }
    }
}
