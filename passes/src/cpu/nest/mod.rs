//! The loop nest that every CPU target shares.
//!
//! ```text
//! for each batch, block of columns and block of K:
//!     pack the right factor's block              (stays in the second-level cache)
//!     for each tile of rows:
//!         pack the left factor's panel           (stays in the first-level cache)
//!         for each tile of columns:
//!             multiply along the block of K      (stays in the engine), and finish
//! ```

mod axes;
mod panels;

pub use axes::{Axes, Block};

use super::{
    Panel,
    axis::{Axis, Span},
    finish::Finish,
    groups,
    plan::{Placement, Plan},
    pointer::Matrix,
    scratch::Scratch,
    threads::Part,
    work::{Operand, Work},
};
use crate::{contraction::Epilogue, element::mlir_type};
use matrix_dialects::{Condition, Index};
use std::ops::Range;

/// The rows that are finished at a time where a tile comes apart.
const PIECE_UNROLL: i64 = 4;

struct Nest<'a, 'c> {
    axes: Axes<'a, 'c>,
    work: &'a Work<'a, 'c>,
    scratch: &'a Scratch<'c>,
}

pub fn emit<'c>(plan: &Plan, work: &Work<'_, 'c>, scratch: &Scratch<'c>, part: Option<Part<'c>>) {
    let b = scratch.spill.b;
    let nest = Nest {
        axes: Axes::new(b, plan, work.dimensions),
        work,
        scratch,
    };
    let (axes, blocks) = (&nest.axes, scratch.blocks);
    let [batches, rows, columns] = match part {
        Some(part) => part.share(axes),
        None => [&axes.batch, &axes.widths[0], &axes.widths[1]].map(Axis::all),
    };
    let (panels, steps) = (blocks.columns / axes.widths[1].tile, axes.depth.tiles);
    axes.batch.for_each(batches, |_, batch| {
        b.for_each(columns.start, columns.end, panels, |first_panel| {
            let packs_left =
                b.known_condition(blocks.whole_left.is_none()) | first_panel.equals(columns.start);
            let columns = first_panel..columns.end.min(first_panel + panels);
            // With no products at all, the start and the epilogue still have to be applied.
            b.for_each(0, steps.max(1), blocks.steps, |first_step| {
                let steps = first_step..steps.min(first_step + blocks.steps);
                nest.multiply_block(&Block { batch, steps }, rows.clone(), columns, packs_left);
            });
        });
    });
}

impl<'c> Nest<'_, 'c> {
    fn multiply_block(
        &self,
        block: &Block<'_, 'c>,
        rows: Range<Index<'c>>,
        columns: Range<Index<'c>>,
        packs_left: Condition<'c>,
    ) {
        let (b, plan) = (self.axes.b, self.axes.plan);
        let [row_axis, column_axis] = &self.axes.widths;
        let rhs = |tile, span: &Span<'c>| self.panel(1, block, tile, span, tile - columns.start);
        match (plan.placements[1], plan.band_steps) {
            (Placement::Scratch, Some(band)) if plan.storage[1].is_none() => {
                self.pack_in_bands(block, columns.clone(), band)
            }
            _ => column_axis.for_each(columns.clone(), |tile, span| {
                let panel = rhs(tile, span);
                self.fill(1, block, (tile, span), &panel);
                self.annotate(1, block, span, &panel);
            }),
        }
        let is_last = block.steps.end.equals(self.axes.depth.tiles);
        let ends = [block.steps.start.equals(0), is_last];
        row_axis.for_each(rows, |tile, row| {
            let lhs = self.panel(0, block, tile, row, b.index(0));
            b.when(packs_left, || self.fill(0, block, (tile, row), &lhs));
            self.annotate(0, block, row, &lhs);
            let multiply = |steps, tile, column: &Span<'c>| {
                let panels = [lhs.clone(), rhs(tile, column)];
                self.multiply_tile(block.batch, steps, [row, column], panels, ends);
            };
            let (steps, mut rest) = (block.step_count(), columns.clone());
            if plan.peels_whole_tiles && steps.known().is_none() {
                let deepest = b.index(plan.block_steps);
                let tiles = rest.start..steps.equals(deepest).select(rest.end, rest.start);
                rest.start =
                    column_axis.for_each_whole(tiles, |tile, span| multiply(deepest, tile, span));
            }
            column_axis.for_each(rest, |tile, span| multiply(steps, tile, span));
        });
    }

    fn pack_in_bands(&self, block: &Block<'_, 'c>, columns: Range<Index<'c>>, band_steps: i64) {
        let (axes, Range { start, end }) = (&self.axes, block.steps.clone());
        axes.b.for_each(start, end, band_steps, |first| {
            let (batch, steps) = (block.batch, first..end.min(first + band_steps));
            let (band, factor) = (Block { batch, steps }, &self.work.factors[1]);
            axes.widths[1].for_each(columns.clone(), |tile, span| {
                let panel = self.panel(1, block, tile, span, tile - columns.start);
                let cells = panel.cells.from(first - start, 0);
                axes.pack(1, factor, &band, span, cells, self.scratch.staging);
            });
        });
    }

    fn multiply_tile(
        &self,
        batch: &Span<'c>,
        steps: Index<'c>,
        [row, column]: [&Span<'c>; 2],
        panels: [Panel<'c>; 2],
        ends: [Condition<'c>; 2],
    ) {
        let (b, plan, spill) = (self.axes.b, self.axes.plan, self.scratch.spill);
        let [row_axis, column_axis] = &self.axes.widths;
        let multiply = |finish: &Finish<'_, 'c>| match self.work.groups {
            Some(it) => {
                let sides = Vec::from_iter(self.work.scales.iter().map(|it| it.side));
                groups::multiply(
                    plan,
                    (it, &sides),
                    &panels,
                    steps,
                    self.scratch.totals,
                    finish,
                );
            }
            None => (plan.engine).multiply(b, plan, &panels, steps, finish),
        };
        let finish = |row: &Span<'c>, column: &Span<'c>| {
            let spans = [batch, row, column];
            let tile_of = |it: &Operand<'c>| it.matrix(&spans, [row_axis, column_axis]);
            Finish::new(
                plan,
                self.work,
                tile_of,
                [row.size, column.size],
                ends,
                spill,
            )
        };
        let results = self.work.results();
        if row_axis.is_seamless(&results) && column_axis.is_seamless(&results) {
            return multiply(&finish(row, column));
        }

        // The tile covers several pieces of the result, so its sums wait in memory.
        let accumulator =
            (self.work.groups).map_or(plan.choice.instruction.accumulator, |it| it.total_type);
        let accumulator = mlir_type(b, accumulator);
        let sums = Matrix {
            origin: self.scratch.staging.cast(accumulator),
            strides: [column_axis.tile, b.index(1)],
        };
        let (nothing, extent) = (Epilogue::default(), [row.size, column.size]);
        let (bare, whole) = (self.work.bare(&nothing), [b.known_condition(true); 2]);
        multiply(&Finish::new(plan, &bare, |_| sums, extent, whole, spill));
        row_axis.for_each_piece(row, &results, |top, row| {
            column_axis.for_each_piece(column, &results, |left, column| {
                let finish = finish(row, column);
                let unroll = if finish.is_light() { PIECE_UNROLL } else { 1 };
                finish.store_totals(sums.from(top, left), unroll);
            });
        });
    }
}
