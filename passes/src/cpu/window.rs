//! Packs the image of a convolution straight into its panel, where that has a word for each element.
//!
//! K is a channel and then a window. A row of the panel is the same pixels, moved by one place in
//! that window, so the whole window is copied under the masks of one run of pixels.

use super::{
    lanes::{Lanes, Run, SingleVectors},
    plan::Plan,
    pointer::{Matrix, Pointer},
    walk::{for_each_run, for_rows},
};
use crate::{
    contraction::Side,
    element::{element_bytes, mlir_type},
};
use matrix_dialects::{Condition, Index, Value, arith, llvm};
use std::ops::Range;

/// The least elements in one trip.
const UNROLL: i64 = 8;

/// Some pixels that are evenly spaced in the image, for some channels.
pub struct Pixels<'a, 'c> {
    pub plan: &'a Plan,
    pub side: Side,
    /// Indexed by channel, then by pixel. The pixels are 1 or 2 elements apart.
    pub source: Matrix<'c>,
    /// Where each element of the window lies, from the first.
    pub window: &'a [i64],
    /// The panel's rows from one channel to the next.
    pub rows_per_channel: i64,
    pub channels: Index<'c>,
    pub count: Index<'c>,
    /// The first one's place in the panel.
    pub to: Pointer<'c>,
}

impl<'c> Pixels<'_, 'c> {
    pub fn pack(&self) {
        let (b, plan) = (self.to.b, self.plan);
        let lanes = Lanes::new(plan.lanes, plan.scalable);
        let width = lanes.count(b);
        if plan.scalable && self.source.strides[1].is(1) {
            return b.when(self.count.at_least(1), || self.copy_in_groups());
        } else if plan.has_masks {
            return b.for_each(0, self.count, width, |first| {
                self.copy(first, lanes, Some((self.count - first).min(width)))
            });
        }
        // The last vector overlaps the one before it.
        let in_vectors = || {
            b.for_each(0, self.count, width, |first| {
                self.copy(first.min(self.count - width), lanes, None)
            })
        };
        let singly = || {
            b.for_each(0, self.count, 1, |first| {
                self.copy(first, Lanes::Scalar, None)
            })
        };
        b.if_else(self.count.at_least(width), in_vectors, singly);
    }

    /// Some of the pixels.
    pub fn part(&self, Range { start, end }: Range<Index<'c>>) -> Self {
        Self {
            source: self.source.from(0, start),
            count: end - start,
            to: self.to.at(start),
            ..*self
        }
    }

    /// Whether all that [`pack`](Self::pack) reads is in a range of addresses.
    pub fn lie_within(&self, memory: &Range<Index<'c>>) -> Condition<'c> {
        let (b, bytes) = (self.to.b, element_bytes(self.source.origin.element));
        let origin = b.cast(llvm::PTRTOINT, self.source.origin.address, b.int_type(64));
        let origin = b.index(b.cast(arith::INDEX_CAST, origin, b.index_type()));
        let (mut first, mut last) = (
            b.index(self.window.iter().fold(0, |all, &it| it.min(all))),
            b.index(self.window.iter().fold(0, |all, &it| it.max(all))),
        );
        for (stride, size) in self
            .source
            .strides
            .into_iter()
            .zip([self.channels, self.count])
        {
            let span = stride * (size - 1);
            (first, last) = (first + span.min(0), last + span.max(0));
        }
        memory.start.at_most(origin + first * bytes) & (origin + last * bytes).less_than(memory.end)
    }

    /// Sets the pixels to zero instead.
    pub fn clear(&self) {
        let (b, plan) = (self.to.b, self.plan);
        let takes_vectors = b.known_condition(true);
        for_each_run(plan, plan.lanes, self.count, takes_vectors, |first, run| {
            let panel = self.panel(first);
            let zero = b.zero(run.lanes().of(panel.origin.element));
            for_rows(self.channels, UNROLL, &[panel], |trip| {
                (0..trip.rows).for_each(|i| run.store(trip.matrices[0].at(i, 0), &[zero]));
            });
        });
    }

    /// Indexed by channel, then by place in the window.
    fn panel(&self, first: Index<'c>) -> Matrix<'c> {
        let (b, plan) = (self.to.b, self.plan);
        let (packed, row) = (
            plan.choice.formats[self.side].packed,
            plan.panel_width(b, self.side),
        );
        Matrix {
            origin: self.to.cast(mlir_type(b, packed.element)).at(first),
            strides: [row * self.rows_per_channel, row],
        }
    }

    /// Takes the panel's whole width with one load and one store, where the machine can.
    fn copy_in_groups(&self) {
        let (b, plan) = (self.to.b, self.plan);
        let (lanes, vectors) = (
            Lanes::Scalable(plan.lanes),
            plan.tile[self.side] / plan.lanes,
        );
        let run = plan.microkernel.run(b, lanes, vectors, Some(self.count));
        self.for_each_row(b.index(0), |from, to| run.store(to, &run.load(from)));
    }

    fn copy(&self, first: Index<'c>, lanes: Lanes, limit: Option<Index<'c>>) {
        let (run, load) = (
            SingleVectors::new(self.to.b, lanes, 1, limit),
            self.loader(lanes, limit),
        );
        self.for_each_row(first, |from, to| run.store(to, &[load(from)]));
    }

    /// Visits the two ends of each row from a pixel on.
    fn for_each_row(&self, first: Index<'c>, body: impl Fn(Pointer<'c>, Pointer<'c>)) {
        let (source, panel, size) = (
            self.source.from(0, first),
            self.panel(first),
            self.window.len() as i64,
        );
        let unroll = (UNROLL / size).max(1);
        for_rows(self.channels, unroll, &[source, panel], |trip| {
            for channel in 0..trip.rows {
                for (i, &offset) in (0_i64..).zip(self.window) {
                    body(
                        trip.matrices[0].at(channel, 0).at(offset),
                        trip.matrices[1].at(channel, i),
                    );
                }
            }
        });
    }

    fn loader(
        &self,
        lanes: Lanes,
        limit: Option<Index<'c>>,
    ) -> Box<dyn Fn(Pointer<'c>) -> Value<'c> + 'c> {
        let b = self.to.b;
        let run = |limit| SingleVectors::new(b, lanes, 1, limit);
        match (self.source.strides[1].is(2), lanes) {
            (true, Lanes::Fixed(count)) => {
                // The second vector starts one element early, so that it ends with the last that is wanted.
                let runs =
                    [0, count - 1].map(|first| (first, run(limit.map(|it| it * 2 - 1 - first))));
                let even = Vec::from_iter((0..count).map(|i| 2 * i + i64::from(2 * i >= count)));
                Box::new(move |from| {
                    let [low, high] = runs
                        .each_ref()
                        .map(|(first, run)| run.load(from.at(*first))[0]);
                    b.shuffle(low, high, &even)
                })
            }
            (true, Lanes::Scalable(_)) => {
                let run = SingleVectors::new(b, lanes, 2, limit.map(|it| it * 2 - 1));
                Box::new(move |from| {
                    let both = run.load(from);
                    b.intrinsic("llvm.aarch64.sve.uzp1", &both, &[both[0].ty()])[0]
                })
            }
            _ => {
                let run = run(limit);
                Box::new(move |from| run.load(from)[0])
            }
        }
    }
}
