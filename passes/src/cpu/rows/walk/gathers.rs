//! Loads at indices that a body computes.

use super::{Place, Points, Walk};
use crate::cpu::lanes::{Run, SingleVectors};
use matrix_dialects::{Index, Op, Value, arith};

impl<'c> Walk<'_, 'c> {
    /// `indices` are scalars or vectors.
    pub(super) fn gather(
        &self,
        i: usize,
        load: Op<'c>,
        indices: &[Value<'c>],
        points: &Points<'c>,
    ) -> Value<'c> {
        let mut accesses = self.accesses();
        let (.., place) = accesses
            .find(|it| it.1.gather == Some(load))
            .expect("it has memory");
        let (b, mut at, mut varying) = (self.b, place.origin, Vec::new());
        for (dimension, (&index, &stride)) in
            indices.iter().zip(self.table_strides(place)).enumerate()
        {
            match index.ty().is_vector() {
                true => varying.push((dimension, index, stride)),
                false => at = at.at(b.index(index) * stride),
            }
        }
        if let [(dimension, ..)] = varying[..]
            && let Some(index) = self.contiguous_loop(load, place, dimension)
        {
            let run = SingleVectors::new(b, points.lanes, 1, points.limit);
            return run.load(at.at(self.counter(i, index, points)))[0];
        }
        let offsets = varying
            .iter()
            .map(|&(_, index, stride)| b.mul(index, b.broadcast(stride.value(), index.ty())));
        match offsets.reduce(|x, y| b.add(x, y)) {
            Some(offsets) => {
                let offsets = b.cast(arith::INDEX_CAST, offsets, points.lanes.of(b.int_type(64)));
                at.gather(
                    offsets,
                    points
                        .limit
                        .and_then(|it| points.lanes.mask(b.index(0), it)),
                )
            }
            None => at.load(),
        }
    }

    /// Whether a gather would take the lanes of vectors along an axis from places that aren't neighbours.
    pub(super) fn scatters_lanes(&self, axis: usize) -> bool {
        self.accesses().any(|(i, touch, place)| {
            let member = &self.members[i];
            touch.gather.is_some_and(|load| {
                let varies = |index| {
                    (member.nest.loops_of(index).iter()).any(|&it| member.axes[it] == Some(axis))
                };
                let indices = load.operands().into_iter().skip(1).enumerate();
                match Vec::from_iter(indices.filter(|it| varies(it.1)))[..] {
                    [] => false,
                    [(dimension, _)] => self.contiguous_loop(load, place, dimension).is_none(),
                    _ => true,
                }
            })
        })
    }

    /// The loop whose counter is a load's index along a dimension, if that is contiguous.
    fn contiguous_loop(&self, load: Op<'c>, place: &Place<'c>, dimension: usize) -> Option<usize> {
        let index = load.operand(1 + dimension).definition()?.counted_loop();
        index.filter(|_| self.table_strides(place)[dimension].is(1))
    }

    fn table_strides<'p>(&self, place: &'p Place<'c>) -> &'p [Index<'c>] {
        &place.strides[self.sizes.len()..]
    }
}
