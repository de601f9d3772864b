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

mod direct;
mod groups;
mod image;
mod panels;
mod tiling;

pub use tiling::{Block, Tiling};

use super::{
    Panel,
    axis::{Axis, Span},
    operands::Operands,
    plan::{Placement, Plan},
    pointer::Matrix,
    pointer::Operand,
    scratch::Scratch,
    threads::Part,
    writeback::Writeback,
};
use crate::{contraction::Epilogue, contraction::Side, element::mlir_type};
use matrix_dialects::{Condition, Index};
use std::ops::Range;

/// The rows that are finished at a time where a tile comes apart.
const PIECE_UNROLL: i64 = 4;

struct Nest<'a, 'c> {
    tiling: Tiling<'a, 'c>,
    operands: &'a Operands<'a, 'c>,
    scratch: &'a Scratch<'c>,
}

pub fn emit<'c>(
    plan: &Plan,
    operands: &Operands<'_, 'c>,
    scratch: &Scratch<'c>,
    part: Option<Part<'c>>,
) {
    let b = scratch.spill.b;
    let nest = Nest {
        tiling: Tiling::new(b, plan, operands.dimensions),
        operands,
        scratch,
    };
    let (tiling, blocks) = (&nest.tiling, scratch.blocks);
    let [batches, rows, columns] = match part {
        Some(part) => tiling.share(part),
        None => [&tiling.batch, &tiling.widths[0], &tiling.widths[1]].map(Axis::all),
    };
    if let Some(loops) = plan.direct {
        return direct::emit(&nest, loops, [batches, rows, columns]);
    }
    let (panels, steps) = (blocks.columns / tiling.widths[1].tile, tiling.depth.tiles);
    tiling.batch.for_each(batches, |_, batch| {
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
        let (b, plan) = (self.tiling.b, self.tiling.plan);
        let [row_axis, column_axis] = &self.tiling.widths;
        let rhs =
            |tile, span: &Span<'c>| self.panel(Side::Rhs, block, tile, span, tile - columns.start);
        match (plan.placements[1], plan.band_steps) {
            (Placement::Scratch, Some(band)) if plan.storage[1].is_none() => {
                self.pack_in_bands(block, columns.clone(), band)
            }
            _ => column_axis.for_each(columns.clone(), |tile, span| {
                let panel = rhs(tile, span);
                self.fill(Side::Rhs, block, (tile, span), &panel);
                self.annotate(Side::Rhs, block, span, &panel);
            }),
        }
        let is_last = block.steps.end.equals(self.tiling.depth.tiles);
        let ends = [block.steps.start.equals(0), is_last];
        row_axis.for_each(rows, |tile, row| {
            let lhs = self.panel(Side::Lhs, block, tile, row, b.index(0));
            b.when(packs_left, || {
                self.fill(Side::Lhs, block, (tile, row), &lhs)
            });
            self.annotate(Side::Lhs, block, row, &lhs);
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
        let (tiling, Range { start, end }) = (&self.tiling, block.steps.clone());
        tiling.b.for_each(start, end, band_steps, |first| {
            let (batch, steps) = (block.batch, first..end.min(first + band_steps));
            let (band, factor) = (Block { batch, steps }, &self.operands.factors[1]);
            tiling.widths[1].for_each(columns.clone(), |tile, span| {
                let panel = self.panel(Side::Rhs, block, tile, span, tile - columns.start);
                let cells = panel.cells.from(first - start, 0);
                tiling.pack(Side::Rhs, factor, &band, span, cells, self.scratch.staging);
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
        let (b, plan, spill) = (self.tiling.b, self.tiling.plan, self.scratch.spill);
        let [row_axis, column_axis] = &self.tiling.widths;
        let multiply = |writeback: &Writeback<'_, 'c>| match self.operands.groups {
            Some(it) => {
                let sides = Vec::from_iter(self.operands.scales.iter().map(|it| it.side));
                groups::multiply(
                    plan,
                    (it, &sides),
                    &panels,
                    steps,
                    self.scratch.totals,
                    writeback,
                );
            }
            None => (plan.microkernel).multiply(b, plan, &panels, steps, writeback),
        };
        let writeback = |row: &Span<'c>, column: &Span<'c>| {
            let spans = [batch, row, column];
            let tile_of = |it: &Operand<'c>| it.matrix(&spans, [row_axis, column_axis]);
            Writeback::new(
                plan,
                self.operands,
                tile_of,
                [row.size, column.size],
                ends,
                spill,
            )
        };
        let results = self.operands.results();
        if row_axis.is_seamless(&results) && column_axis.is_seamless(&results) {
            return multiply(&writeback(row, column));
        }

        // The tile covers several pieces of the result, so its sums wait in memory.
        let accumulator =
            (self.operands.groups).map_or(plan.choice.instruction.accumulator, |it| it.total_type);
        let accumulator = mlir_type(b, accumulator);
        let sums = Matrix {
            origin: self.scratch.staging.cast(accumulator),
            strides: [column_axis.tile, b.index(1)],
        };
        let (nothing, extent) = (Epilogue::default(), [row.size, column.size]);
        let (bare, whole) = (self.operands.bare(&nothing), [b.known_condition(true); 2]);
        multiply(&Writeback::new(plan, &bare, |_| sums, extent, whole, spill));
        row_axis.for_each_piece(row, &results, |top, row| {
            column_axis.for_each_piece(column, &results, |left, column| {
                let writeback = writeback(row, column);
                let unroll = if writeback.is_light() {
                    PIECE_UNROLL
                } else {
                    1
                };
                writeback.store_totals(sums.from(top, left), unroll);
            });
        });
    }
}
