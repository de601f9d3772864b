//! The loops of a direct convolution.
//!
//! ```text
//! for each batch and panel of filters:           (stays in L2)
//!     for each tile of pixels along a line:      (stays in registers)
//!         for each row of the window that lies in the image:
//!             for each channel:
//!                 for each tap along the line:   (unrolled, less those in the padding)
//! ```

use super::Nest;
use crate::{
    contraction::{Role, Side},
    cpu::{
        axis::Span,
        lanes::{Lanes, Run, SingleVectors},
        opaque::opaque_value,
        plan::{BoundLayout, DirectLoops},
        pointer::{Cache, Matrix, Pointer},
        scratch::CACHE_LINE,
        walk::fold_rows,
        writeback::Writeback,
    },
};
use matrix_dialects::{Index, Value};
use std::ops::Range;

/// With more tiles than this for each panel, waiting for it in the first tile costs little.
const MOST_PREFETCHING_TILES: i64 = 64;

/// One of the K dimensions.
#[derive(Clone, Copy)]
struct Depth {
    position: Option<usize>,
    size: i64,
    /// In the image.
    stride: i64,
}

/// For each tap along a line, and each pixel of a tile, whether it lies in the image.
type Inside = Vec<Vec<bool>>;

/// Where a tile is in its loops along K.
#[derive(Clone)]
struct Cursor<'c> {
    /// The index of each dimension so far, by position.
    indices: Vec<(usize, Index<'c>)>,
    pixel: Pointer<'c>,
    /// The trips of the loop over the channels that come before.
    trips: Index<'c>,
}

struct Convolution<'a, 'c> {
    nest: &'a Nest<'a, 'c>,
    /// The position of the dimension along a line of pixels.
    line: usize,
    outer: Vec<Depth>,
    channels: Depth,
    taps: Depth,
}

pub fn emit<'c>(
    nest: &Nest<'_, 'c>,
    loops: DirectLoops,
    [batches, rows, columns]: [Range<Index<'c>>; 3],
) {
    let (tiling, convolution) = (&nest.tiling, Convolution::new(nest, loops));
    let [row_axis, column_axis] = &tiling.widths;
    tiling.batch.for_each(batches, |_, batch| {
        column_axis.for_each(columns.clone(), |panel, filters| {
            let weights = &nest.operands.factors[Side::Rhs];
            let weights = tiling.stored(Side::Rhs, weights, (batch, panel), tiling.b.index(0));
            row_axis.for_each_by_kind(
                rows.clone(),
                |first, size| convolution.inside(first, size),
                |tile, pixels, inside| {
                    convolution.multiply_tile(tile, [batch, pixels, filters], weights, inside);
                },
            );
        });
    });
}

impl<'a, 'c> Convolution<'a, 'c> {
    fn new(nest: &'a Nest<'a, 'c>, loops: DirectLoops) -> Self {
        let (dimensions, image) = (nest.operands.dimensions, &nest.operands.factors[Side::Lhs]);
        let known = |it: Index| it.known().expect("a direct convolution is static");
        let depths = (0..dimensions.len()).filter(|&i| dimensions[i].role == Role::K);
        let mut outer = Vec::from_iter(depths.map(|i| Depth {
            position: Some(i),
            size: known(dimensions[i].size),
            stride: known(image.strides[i]),
        }));
        let absent = Depth {
            position: None,
            size: 1,
            stride: 0,
        };
        let [taps, channels] =
            [loops.has_taps, loops.has_channels].map(|has| outer.pop_if(|_| has).unwrap_or(absent));
        let line = nest.tiling.widths[Side::Lhs].inner.expect("M is present");
        Self {
            nest,
            line,
            outer,
            channels,
            taps,
        }
    }

    /// The bounds that a pixel's place in its line or a tap decide, or else the others.
    fn bounds(&self, along_line: bool) -> impl Iterator<Item = &BoundLayout> {
        let bounds = self.nest.operands.bounds[Side::Lhs].iter();
        bounds.filter(move |it| (it.steps[self.line] != 0) == along_line)
    }

    fn inside(&self, first: i64, size: i64) -> Inside {
        let is_inside = |tap: i64, pixel: i64| {
            self.bounds(true).all(|it| {
                let by_tap = self.taps.position.map_or(0, |i| it.steps[i]);
                (0..it.size).contains(&(it.first + pixel * it.steps[self.line] + tap * by_tap))
            })
        };
        Vec::from_iter(
            (0..self.taps.size)
                .map(|tap| (first..first + size).map(|it| is_inside(tap, it)).collect()),
        )
    }

    fn multiply_tile(
        &self,
        tile: Index<'c>,
        spans: [&Span<'c>; 3],
        weights: Matrix<'c>,
        inside: &Inside,
    ) {
        let (tiling, operands) = (&self.nest.tiling, self.nest.operands);
        let (b, plan, [batch, pixels, filters]) = (tiling.b, tiling.plan, spans);
        let axes = tiling.widths.each_ref();
        let whole = [b.known_condition(true); 2];
        let writeback = Writeback::new(
            plan,
            operands,
            |it| it.matrix(&spans, axes),
            [pixels.size, filters.size],
            whole,
            self.nest.scratch.spill,
        );
        let transposed = Some(writeback.transposed())
            .filter(|_| writeback.takes_vectors().known() != Some(true));
        transposed.as_ref().unwrap_or(&writeback).prefetch();

        let [rows, columns] = writeback.held();
        let vectors = (columns + plan.lanes - 1) / plan.lanes;
        let zero = b.zero(writeback.lanes().of(writeback.accumulator()));
        let cursor = Cursor {
            indices: pixels.start.clone(),
            pixel: operands.factors[Side::Lhs]
                .matrix(&[batch, pixels], axes)
                .origin,
            trips: b.index(0),
        };
        let weights = Matrix {
            origin: weights.origin.cast(writeback.accumulator()),
            ..weights
        };
        let sums = self.fold_window(
            &self.outer,
            cursor,
            vec![zero; (rows * vectors) as usize],
            &|cursor, sums| self.add_channels(cursor, tile, weights, inside, sums),
        );
        let sums = Vec::from_iter(sums.chunks(vectors as usize).map(<[_]>::to_vec));
        match transposed {
            Some(transposed) => transposed.store_columns(&sums),
            None => writeback.store_registers(sums),
        }
    }

    fn fold_window(
        &self,
        depths: &[Depth],
        cursor: Cursor<'c>,
        sums: Vec<Value<'c>>,
        body: &dyn Fn(Cursor<'c>, Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let Some((depth, inner)) = depths.split_first() else {
            return body(cursor, sums);
        };
        self.nest.tiling.b.fold(0, depth.size, 1, sums, |i, sums| {
            let mut cursor = cursor;
            cursor
                .indices
                .extend(depth.position.map(|position| (position, i)));
            cursor.pixel = cursor.pixel.at(i * depth.stride);
            cursor.trips = cursor.trips * depth.size + i * self.channels.size;
            self.fold_window(inner, cursor, sums, body)
        })
    }

    /// Adds one row of the window, for all the channels.
    fn add_channels(
        &self,
        cursor: Cursor<'c>,
        tile: Index<'c>,
        weights: Matrix<'c>,
        inside: &Inside,
        sums: Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (tiling, image) = (&self.nest.tiling, &self.nest.operands.factors[Side::Lhs]);
        let (b, plan) = (tiling.b, tiling.plan);
        let is_inside = self
            .bounds(false)
            .fold(b.known_condition(true), |all, bound| {
                all & bound
                    .subscript(b, &cursor.indices)
                    .below_unsigned(bound.size)
            });
        let pixels = Matrix {
            origin: cursor.pixel,
            strides: [b.index(self.channels.stride), image.strides[self.line]],
        };
        let by_trips = weights.every(b.index(self.taps.size));
        let (next_panel, prefetched_lines) = self.share_of_next_panel(tile, by_trips);
        let vectors = sums.len() / inside[0].len();
        let run = SingleVectors::new(b, Lanes::Fixed(plan.lanes), vectors as i64, None);
        let moving = [
            pixels,
            by_trips.from(cursor.trips, 0),
            next_panel.from(cursor.trips, 0),
        ];
        fold_rows(
            is_inside.select(self.channels.size, 0),
            1,
            &moving,
            sums,
            |trip, mut sums| {
                let [mut pixels, by_trips, next_panel] = [0, 1, 2].map(|i| trip.matrices[i]);
                (0..prefetched_lines)
                    .for_each(|i| next_panel.origin.at(i * CACHE_LINE).prefetch(Cache::Second));
                for (tap, inside) in (0_i64..).zip(inside).filter(|(_, it)| it.contains(&true)) {
                    // LLVM would keep each pixel for the next tap, and spill sums to make room.
                    pixels.origin.address = opaque_value(b, pixels.origin.address);
                    let row = run.load(by_trips.origin.at(weights.strides[0] * tap));
                    let of_pixels = (0_i64..).zip(sums.chunks_mut(vectors)).zip(inside);
                    for ((pixel, sums), _) in of_pixels.filter(|(_, is_inside)| **is_inside) {
                        let x = b.broadcast(
                            pixels.at(0, pixel).at(tap * self.taps.stride).load(),
                            row[0].ty(),
                        );
                        for (sum, &y) in sums.iter_mut().zip(&row) {
                            *sum = plan.choice.instruction.update(b, *sum, [x, y]);
                        }
                    }
                }
                sums
            },
        )
    }

    /// The bytes that each of a tile's trips asks for, and how many cache lines those are. Where few
    /// tiles use a panel, the weights have to come from memory while the panel before is in use.
    fn share_of_next_panel(&self, tile: Index<'c>, by_trips: Matrix<'c>) -> (Matrix<'c>, i64) {
        let (tiling, b) = (&self.nest.tiling, self.nest.tiling.b);
        let tiles = tiling.widths[Side::Lhs].static_tiles();
        let trips = self
            .outer
            .iter()
            .fold(self.channels.size, |all, it| all * it.size);
        let trip_bytes =
            self.taps.size * tiling.plan.tile[Side::Rhs] * tiling.plan.choice.word_bytes();
        let share = if tiles <= MOST_PREFETCHING_TILES {
            (trip_bytes + tiles - 1) / tiles
        } else {
            0
        };
        let origin = by_trips
            .at(trips, 0)
            .cast(b.int_type(8))
            .at(tile % tiles * (trips * share));
        (
            Matrix {
                origin,
                strides: [b.index(share), b.index(1)],
            },
            (share + CACHE_LINE - 1) / CACHE_LINE,
        )
    }
}
