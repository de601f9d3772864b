//! Packs the image of a convolution, with zeros where its padding would be.

use super::{Block, Nest};
use crate::{
    contraction::{Role, Side},
    cpu::{
        axis::Span,
        call_outlined,
        plan::BoundLayout,
        pointer::{Matrix, Operand},
        window::Pixels,
    },
};
use matrix_dialects::{Builder, Index};
use std::ops::Range;

impl<'c> Nest<'_, 'c> {
    pub fn pack_image(
        &self,
        side: Side,
        block: &Block<'_, 'c>,
        span: &Span<'c>,
        panel: Matrix<'c>,
    ) {
        let (tiling, image, bounds) = (
            &self.tiling,
            &self.operands.factors[side],
            &self.operands.bounds[side],
        );
        let (b, plan, axis, dimensions) = (
            tiling.b,
            tiling.plan,
            &tiling.widths[side],
            self.operands.dimensions,
        );
        let mut depths =
            Vec::from_iter((0..dimensions.len()).filter(|&i| dimensions[i].role == Role::K));
        let channel = depths.remove(0);
        let window = depths.iter().fold(vec![0], |starts, &i| {
            let [size, stride] = [dimensions[i].size, image.strides[i]]
                .map(|it| it.known().expect("a window is static"));
            let line = |start| (0..size).map(move |i| start + i * stride);
            starts.into_iter().flat_map(line).collect()
        });
        let size = window.len() as i64;
        let pixels = |first: Index<'c>, piece: &Span<'c>| {
            let mut source = image.matrix(&[block.batch, piece], [axis, axis]);
            source.strides[0] = image.strides[channel];
            Pixels {
                plan,
                side,
                source: source.from(block.steps.start / size, 0),
                window: &window,
                rows_per_channel: size,
                channels: block.step_count() / size,
                count: piece.size,
                to: panel.at(0, first),
            }
        };
        let Some(memory) = &self.operands.unpadded[side] else {
            return axis.for_each_piece(span, &[image], |first, piece| {
                self.outlined(|| pixels(first, piece).pack())
            });
        };

        // A line ends where a bound's subscript jumps, though the image may run on.
        let subscripts = Vec::from_iter(bounds.iter().map(|it| Operand {
            strides: b.indices(&it.steps),
            ..image.clone()
        }));
        let for_each_line = |body: &dyn Fn(Index<'c>, &Span<'c>)| {
            axis.for_each_piece(
                span,
                &Vec::from_iter(subscripts.iter().chain([image])),
                body,
            )
        };
        let for_each_tap =
            |first, line: &Span<'c>, body: &dyn Fn(&Pixels<'_, 'c>, Range<Index<'c>>)| {
                let start = [&block.batch.start[..], &line.start].concat();
                self.outlined(|| self.for_each_tap(&pixels(first, line), &depths, &start, body));
            };
        // Whatever lies beside a line stands in for the padding at first, unless that is outside the image.
        let pack_whole = |pixels: Pixels<'_, 'c>, otherwise: &dyn Fn()| {
            b.if_else(
                pixels.lie_within(memory),
                || self.outlined(|| pixels.pack()),
                otherwise,
            )
        };
        let pack_inside = |first, line: &Span<'c>| {
            for_each_tap(first, line, &|tap, inside| tap.part(inside).pack())
        };
        match axis.is_seamless(&[image]) {
            true => pack_whole(pixels(b.index(0), span), &|| for_each_line(&pack_inside)),
            false => for_each_line(&|first, line| {
                pack_whole(pixels(first, line), &|| pack_inside(first, line))
            }),
        }
        for_each_line(&|first, line| {
            for_each_tap(first, line, &|tap, inside| {
                for padding in [b.index(0)..inside.start, inside.end..tap.count] {
                    b.when(padding.start.less_than(padding.end), || {
                        self.outlined(|| tap.part(padding).clear())
                    });
                }
            })
        });
    }

    fn outlined(&self, body: impl FnOnce()) {
        let (b, plan) = (self.tiling.b, self.tiling.plan);
        plan.microkernel
            .mark_inner(b, call_outlined(b, "matrix_pack", body).0);
    }

    /// Visits each element of the window, with the range of its pixels that lie in the image.
    /// `window` has the positions of the window's dimensions, and `start` the first pixel's indices.
    fn for_each_tap(
        &self,
        pixels: &Pixels<'_, 'c>,
        window: &[usize],
        start: &[(usize, Index<'c>)],
        body: impl FnOnce(&Pixels<'_, 'c>, Range<Index<'c>>),
    ) {
        let (b, side, dimensions) = (self.tiling.b, pixels.side, self.operands.dimensions);
        let (image, line) = (
            &self.operands.factors[side],
            self.tiling.widths[side].inner.expect("M and N are present"),
        );
        let sizes = Vec::from_iter(window.iter().map(|&i| dimensions[i].size));
        b.for_each_point(&sizes, |tap| {
            let tap = Vec::from_iter(window.iter().copied().zip(tap.iter().copied()));
            let (mut source, mut row) = (pixels.source, b.index(0));
            for &(i, index) in &tap {
                source.origin = source.origin.at(index * image.strides[i]);
                row = row * dimensions[i].size + index;
            }
            let inside = inside(
                &self.operands.bounds[side],
                &[start, &tap].concat(),
                line,
                pixels.count,
            );
            let to = pixels.to.at(row * pixels.plan.panel_width(b, side));
            body(
                &Pixels {
                    source,
                    window: &[0],
                    to,
                    ..*pixels
                },
                inside,
            );
        });
    }
}

/// Which of so many pixels along a line keep to all the bounds, given the first one's indices.
fn inside<'c>(
    bounds: &[BoundLayout],
    indices: &[(usize, Index<'c>)],
    line: usize,
    count: Index<'c>,
) -> Range<Index<'c>> {
    let b = count.builder();
    let (mut start, mut end) = (b.index(0), count);
    for bound in bounds {
        let first = bound.subscript(b, indices);
        let until = |limit: i64| (b.index(limit) - first).max(0).div_ceil(bound.steps[line]);
        (start, end) = match bound.steps[line] {
            0 => (start, first.below_unsigned(bound.size).select(end, 0)),
            _ => (start.max(until(0)), end.min(until(bound.size))),
        };
    }
    start.min(end)..end
}

impl BoundLayout {
    /// At the point with these indices, by position.
    pub fn subscript<'c>(&self, b: Builder<'c>, indices: &[(usize, Index<'c>)]) -> Index<'c> {
        (indices.iter()).fold(b.index(self.first), |sum, &(i, index)| {
            sum + index * self.steps[i]
        })
    }
}
