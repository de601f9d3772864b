//! Packs the image of a convolution straight into its panel, where that has a word for each element.
//!
//! K is a channel and then a window. A row of the panel is the same pixels, moved by one place in
//! that window, so the whole window is copied under the masks of one run of pixels.

use super::{
    lanes::{Lanes, Run, SingleVectors},
    plan::Plan,
    pointer::{Matrix, Pointer, convert},
    walk::for_rows,
};
use crate::{contraction::Side, element::mlir_type};
use matrix_dialects::{Index, Value};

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
        if plan.has_masks {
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

    fn copy(&self, first: Index<'c>, lanes: Lanes, limit: Option<Index<'c>>) {
        let (b, plan, size) = (self.to.b, self.plan, self.window.len() as i64);
        let format = plan.choice.formats[self.side];
        let (packed, row) = (
            mlir_type(b, format.packed.element),
            plan.panel_width(b, self.side),
        );
        let panel = Matrix {
            origin: self.to.cast(packed).at(first),
            strides: [row * size, row],
        };
        let (run, load) = (
            SingleVectors::new(b, lanes, 1, limit),
            self.loader(lanes, limit),
        );
        let unroll = (UNROLL / size).max(1);
        for_rows(
            self.channels,
            unroll,
            &[self.source.from(0, first), panel],
            |trip| {
                for channel in 0..trip.rows {
                    for (i, &offset) in (0_i64..).zip(self.window) {
                        let pixels = load(trip.matrices[0].at(channel, 0).at(offset));
                        let pixels = convert(b, pixels, packed, format.source.signed);
                        run.store(trip.matrices[1].at(channel, i), &[pixels]);
                    }
                }
            },
        );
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
