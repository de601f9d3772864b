//! Collects the pieces of a strip along joined axes into one dense matrix, for packing to read.

use super::{
    axis::{Axis, Span},
    plan::Plan,
    pointer::Operand,
    pointer::{Matrix, Pointer},
    walk::{for_each_run, for_rows},
};
use crate::element::element_bytes;
use matrix_dialects::Index;

/// Runs up to this long are copied without a loop.
const SHORT_RUN_BYTES: i64 = 128;

/// The runs that one trip of a copying loop takes.
const UNROLL: i64 = 4;

/// One tile's share of a block of one factor.
pub struct Strip<'a, 'c> {
    pub factor: &'a Operand<'c>,
    pub batch: &'a Span<'c>,
    /// K, then M or N.
    pub axes: [&'a Axis<'c>; 2],
    pub spans: [&'a Span<'c>; 2],
}

impl<'c> Strip<'_, 'c> {
    /// The strip where it lies if two strides can describe that, and otherwise a copy in `staging`.
    pub fn matrix(&self, plan: &Plan, staging: Pointer<'c>) -> Matrix<'c> {
        let (b, factors) = (staging.b, [self.factor]);
        let whole = self.piece(self.spans);
        if self.axes.iter().all(|axis| axis.is_seamless(&factors)) {
            return whole;
        }
        let along_depth = whole.strides[0].is(1) && !whole.strides[1].is(1);
        let along = usize::from(!along_depth);
        let mut strides = [self.spans[along].size; 2];
        strides[along] = b.index(1);
        let staged = Matrix {
            origin: staging.cast(whole.origin.element),
            strides,
        };
        let whole_run = (self.spans[along].size.known())
            .filter(|_| self.axes[along].is_seamless(&factors))
            .or(self.axes[along].inner_size().known());
        self.axes[0].for_each_piece(self.spans[0], &factors, |k, depth| {
            self.axes[1].for_each_piece(self.spans[1], &factors, |lane, width| {
                let (mut ends, mut extent) = (
                    [self.piece([depth, width]), staged.from(k, lane)],
                    [depth.size, width.size],
                );
                if along_depth {
                    ends = ends.map(|it| it.transposed());
                    extent.reverse();
                }
                copy_rows(plan, ends, extent, whole_run);
            });
        });
        staged
    }

    fn piece(&self, [depth, width]: [&Span<'c>; 2]) -> Matrix<'c> {
        self.factor.matrix(&[self.batch, width, depth], self.axes)
    }
}

/// Copies to a matrix with contiguous rows. Most calls are expected to have `usual_length`.
fn copy_rows<'c>(
    plan: &Plan,
    ends: [Matrix<'c>; 2],
    [rows, length]: [Index<'c>; 2],
    usual_length: Option<i64>,
) {
    let (b, bytes) = (rows.builder(), element_bytes(ends[0].origin.element));
    let each_row = |column, unroll, copy: &dyn Fn(Pointer<'c>, Pointer<'c>)| {
        for_rows(rows, unroll, &ends.map(|it| it.from(0, column)), |trip| {
            for row in 0..trip.rows {
                let [from, to] = [0, 1].map(|end| trip.matrices[end].at(row, 0).bits());
                copy(from, to);
            }
        });
    };
    let is_contiguous = ends[0].strides[1].equals(1);
    let in_runs = || {
        let lanes = plan.lanes * plan.choice.sum_bytes() / bytes;
        for_each_run(plan, lanes, length, is_contiguous, |column, run| {
            each_row(column, UNROLL, &|from, to| run.store(to, &run.load(from)));
        });
    };
    let Some(usual) = usual_length.filter(|usual| usual * bytes <= SHORT_RUN_BYTES) else {
        return in_runs();
    };
    let at_once = || each_row(b.index(0), UNROLL, &|from, to| to.copy_from(from, usual));
    b.if_else(is_contiguous & length.equals(usual), at_once, in_runs);
}
