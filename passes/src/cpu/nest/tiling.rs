//! Where each tile's cells lie, in scratch memory and in weights that were packed whole.

use crate::{
    contraction::Side,
    contraction::{Dimension, Role},
    cpu::{
        axis::{Axis, Span},
        call_outlined,
        pack::Packing,
        plan::Plan,
        pointer::Operand,
        pointer::{Matrix, Pointer},
        stage::Strip,
        threads::Part,
    },
    element::mlir_type,
};
use matrix_dialects::{Builder, Index};
use std::ops::Range;

/// A contraction's dimensions, cut as a plan has them.
pub struct Tiling<'a, 'c> {
    pub b: Builder<'c>,
    pub plan: &'a Plan,
    pub batch: Axis<'c>,
    /// M and N.
    pub widths: [Axis<'c>; 2],
    /// K, whose tiles are the steps of the K loop.
    pub depth: Axis<'c>,
}

/// Some steps along K, in one batch.
pub struct Block<'a, 'c> {
    pub batch: &'a Span<'c>,
    pub steps: Range<Index<'c>>,
}

impl<'c> Block<'_, 'c> {
    pub fn step_count(&self) -> Index<'c> {
        self.steps.end - self.steps.start
    }
}

impl<'a, 'c> Tiling<'a, 'c> {
    pub fn new(b: Builder<'c>, plan: &'a Plan, dimensions: &[Dimension<'c>]) -> Self {
        let width = |side| plan.tile_width(b, side);
        Self {
            b,
            plan,
            batch: Axis::new(plan, dimensions, Role::Batch, b.index(1)),
            widths: [
                Axis::new(plan, dimensions, Role::M, width(Side::Lhs)),
                Axis::new(plan, dimensions, Role::N, width(Side::Rhs)),
            ],
            depth: Axis::new(plan, dimensions, Role::K, b.index(plan.group())),
        }
    }

    /// A part's batches, tiles of rows and tiles of columns. Columns are cut before rows,
    /// since parts with the same columns would each pack them.
    pub fn share(&self, part: Part<'c>) -> [Range<Index<'c>>; 3] {
        let (batch, [rows, columns]) = (&self.batch, &self.widths);
        let cuts_well =
            |tiles: Index<'c>| (tiles % part.count).equals(0) | tiles.at_least(part.count * 4);
        let by_batch = cuts_well(batch.tiles) | batch.tiles.at_least(rows.tiles.max(columns.tiles));
        let by_columns = cuts_well(columns.tiles) | columns.tiles.at_least(rows.tiles);
        let cuts = [
            (batch, by_batch),
            (rows, !by_batch & !by_columns),
            (columns, !by_batch & by_columns),
        ];
        cuts.map(|(axis, is_cut)| {
            let border = |number| axis.tiles * number / part.count;
            is_cut.select(border(part.number), 0)
                ..is_cut.select(border(part.number + 1), axis.tiles)
        })
    }

    /// A panel that starts so many words into some memory.
    pub fn cells(&self, side: Side, memory: Pointer<'c>, words: Index<'c>) -> Matrix<'c> {
        let (b, plan, format) = (self.b, self.plan, self.plan.choice.formats[side]);
        let width = plan.panel_width(b, side);
        let per_word = b.index(plan.group() / format.per_cell());
        Matrix {
            origin: memory
                .cast(b.int_type(format.cell_bits()))
                .at(words * per_word),
            strides: [width * per_word, b.index(format.cells_per_word())],
        }
    }

    /// Where a tile starts in something that was packed whole, in panels of so many rows. Panels
    /// are as wide as the widest tile, so the layout is the same at every vector length.
    fn first_lane(
        &self,
        side: Side,
        packed: &Operand<'c>,
        (batch, tile): (&Span<'c>, Index<'c>),
        rows: Index<'c>,
    ) -> Index<'c> {
        let (axis, widest) = (&self.widths[side], self.b.index(self.plan.widest(side)));
        let (line, place) = axis.split(tile);
        let per_panel = widest / axis.tile;
        let panel = line * axis.tiles_per_line().div_ceil(per_panel) + place / per_panel;
        let batches = batch.start.iter();
        let panel = batches.fold(panel, |panel, &(i, index)| {
            panel + packed.strides[i] * index
        });
        let panel = panel * i64::from(!packed.has_one_panel);
        panel * rows * widest + place % per_panel * axis.tile
    }

    /// The same as a matrix, where so many cells hold so many lanes.
    pub fn table(
        &self,
        side: Side,
        packed: &Operand<'c>,
        place: (&Span<'c>, Index<'c>),
        rows: Index<'c>,
        [cells, lanes]: [i64; 2],
    ) -> Matrix<'c> {
        let first = self.first_lane(side, packed, place, rows);
        Matrix {
            origin: packed.origin.at(first * cells / lanes),
            strides: [self.plan.widest(side) * cells / lanes, cells].map(|it| self.b.index(it)),
        }
    }

    /// Where one tile's cells lie in a factor that was packed whole, from some step on.
    pub fn stored(
        &self,
        side: Side,
        packed: &Operand<'c>,
        place: (&Span<'c>, Index<'c>),
        step: Index<'c>,
    ) -> Matrix<'c> {
        let Some(storage) = self.plan.storage[side] else {
            let words = self.first_lane(side, packed, place, self.depth.tiles);
            return self.cells(side, packed.origin, words).from(step, 0);
        };
        let rows = |steps| steps * self.plan.rows_per_step(side) / storage.rows_per_cell;
        let mut packed = packed.clone();
        packed.origin.element = match storage.number.element.is_float() {
            true => mlir_type(self.b, storage.number.element),
            false => self.b.int_type(storage.cell_bits()),
        };
        let sharing = [self.plan.choice.formats[side].group, storage.per_cell()];
        (self.table(side, &packed, place, rows(self.depth.tiles), sharing)).from(rows(step), 0)
    }

    /// How many whole groups some steps make.
    pub fn groups(&self, steps: Index<'c>) -> Option<Index<'c>> {
        self.plan.group_steps.map(|each| steps / each)
    }

    /// Packs one tile's share of a block, in a function that other kernels can share.
    pub fn pack(
        &self,
        side: Side,
        factor: &Operand<'c>,
        block: &Block<'_, 'c>,
        tile: &Span<'c>,
        panel: Matrix<'c>,
        staging: Pointer<'c>,
    ) {
        (self.depth).for_each_stretch(block.steps.clone(), |step, stretch| {
            let strip = Strip {
                factor,
                batch: block.batch,
                axes: [&self.depth, &self.widths[side]],
                spans: [stretch, tile],
            };
            let source = strip.matrix(self.plan, staging);
            let origin = panel.at(step - block.steps.start, 0);
            let (function, _) = call_outlined(self.b, "matrix_pack", || {
                let mut panel = self.cells(side, origin, self.b.index(0));
                panel.strides[0] = self.plan.panel_width(self.b, side) * panel.strides[1];
                let packing = Packing {
                    b: self.b,
                    plan: self.plan,
                    side,
                    source,
                    depth: stretch.size,
                    width: tile.size,
                    panel,
                };
                packing.emit();
            });
            self.plan.microkernel.mark_inner(self.b, function);
        });
    }
}
