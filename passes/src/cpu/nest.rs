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

use super::{
    Panel,
    axis::{Axis, Span},
    call_outlined, decode,
    finish::Finish,
    groups,
    pack::Packing,
    plan::{Placement, Plan},
    pointer::{Matrix, Pointer},
    scratch::{SCALE_BYTES, Scratch},
    stage::Strip,
    threads::Part,
    walk::for_rows,
    window::Pixels,
    work::{Operand, Scale, Work},
};
use crate::{
    contraction::{Dimension, Epilogue, Role},
    element::mlir_type,
};
use matrix_dialects::{Builder, Condition, Index};
use std::ops::Range;

/// The rows that are finished at a time where a tile comes apart.
const PIECE_UNROLL: i64 = 4;

/// The scales that are copied at a time.
const COPY_UNROLL: i64 = 8;

/// A contraction's dimensions, cut as a plan has them.
pub struct Axes<'a, 'c> {
    b: Builder<'c>,
    plan: &'a Plan,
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

impl<'a, 'c> Axes<'a, 'c> {
    pub fn new(b: Builder<'c>, plan: &'a Plan, dimensions: &[Dimension<'c>]) -> Self {
        let width = |side| plan.tile_width(b, side);
        Self {
            b,
            plan,
            batch: Axis::new(plan, dimensions, Role::Batch, b.index(1)),
            widths: [
                Axis::new(plan, dimensions, Role::M, width(0)),
                Axis::new(plan, dimensions, Role::N, width(1)),
            ],
            depth: Axis::new(plan, dimensions, Role::K, b.index(plan.group())),
        }
    }

    /// A panel that starts so many words into some memory.
    pub fn cells(&self, side: usize, memory: Pointer<'c>, words: Index<'c>) -> Matrix<'c> {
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
        side: usize,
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
        panel * rows * widest + place % per_panel * axis.tile
    }

    /// The same as a matrix, where so many cells hold so many lanes.
    fn table(
        &self,
        side: usize,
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
        side: usize,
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
    fn groups(&self, steps: Index<'c>) -> Option<Index<'c>> {
        self.plan.group_steps.map(|each| steps / each)
    }

    /// Packs one tile's share of a block, in a function that other kernels can share.
    pub fn pack(
        &self,
        side: usize,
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
            self.plan.engine.mark_inner(self.b, function);
        });
    }
}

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

    /// Where a tile finds its factor. `slot` counts the panels in the scratch memory.
    fn panel(
        &self,
        side: usize,
        block: &Block<'_, 'c>,
        tile: Index<'c>,
        span: &Span<'c>,
        slot: Index<'c>,
    ) -> Panel<'c> {
        let (axes, factor) = (&self.axes, &self.work.factors[side]);
        let (plan, axis, first) = (axes.plan, &axes.widths[side], block.steps.start);
        let cells = match plan.placements[side] {
            Placement::Scratch if side == 0 && self.scratch.blocks.whole_left.is_some() => {
                let words = (tile * axes.depth.tiles + first) * axis.tile;
                axes.cells(side, self.scratch.packed[side], words)
            }
            Placement::Scratch => {
                let words = slot * axis.tile * self.scratch.blocks.steps;
                axes.cells(side, self.scratch.packed[side], words)
            }
            Placement::Stored => axes.stored(side, factor, (block.batch, tile), first),
            Placement::InPlace => {
                (factor.matrix(&[block.batch, span], [&axes.depth, axis])).from(first, 0)
            }
        };
        let (b, groups) = (axes.b, self.scratch.blocks.groups);
        let mut copies = (0..).map(|i| {
            let count = plan.copied_scales.map_or(0, |it| it[side]);
            self.scratch.scales[side].at((slot * count + i) * groups * axis.tile * SCALE_BYTES)
        });
        let scale = |it: &Scale<'c>| match it.packed {
            Some(repeats) => {
                let all = axes.groups(axes.depth.tiles).unwrap_or(b.index(1));
                let table = axes.table(side, &it.operand, (block.batch, tile), all, [repeats, 1]);
                table.from(axes.groups(first).unwrap_or(b.index(0)), 0)
            }
            None => Matrix {
                origin: (copies.next().expect("they never end")).cast(it.operand.origin.element),
                strides: [axis.tile, b.index(1)],
            },
        };
        Panel {
            cells,
            notes: self.scratch.notes[side].at(slot * groups * plan.note_bytes()),
            slot,
            scales: self.scales(side).map(scale).collect(),
            decoder: self.work.decoders[side].cloned(),
        }
    }

    fn scales(&self, side: usize) -> impl Iterator<Item = &Scale<'c>> {
        self.work.scales.iter().filter(move |it| it.side == side)
    }

    fn fill(
        &self,
        side: usize,
        block: &Block<'_, 'c>,
        (tile, span): (Index<'c>, &Span<'c>),
        panel: &Panel<'c>,
    ) {
        let (axes, factor, steps) = (&self.axes, &self.work.factors[side], block.step_count());
        let plan = axes.plan;
        match (plan.placements[side], plan.storage[side]) {
            (Placement::Scratch, Some(_)) => {
                let cells = axes.stored(side, factor, (block.batch, tile), block.steps.start);
                let stored = Panel {
                    cells,
                    ..panel.clone()
                };
                decode::expand(plan, side, &stored, steps, panel.cells.origin);
            }
            (Placement::Scratch, None) if plan.image == Some(side) => {
                self.pack_image(side, block, span, panel.cells);
            }
            (Placement::Scratch, None) => {
                axes.pack(side, factor, block, span, panel.cells, self.scratch.staging);
            }
            _ => {}
        }
    }

    fn pack_image(&self, side: usize, block: &Block<'_, 'c>, span: &Span<'c>, panel: Matrix<'c>) {
        let (axes, image) = (&self.axes, &self.work.factors[side]);
        let (b, plan, axis) = (axes.b, axes.plan, &axes.widths[side]);
        let dimensions = self.work.dimensions.iter().zip(&image.strides);
        let mut depths = dimensions.filter(|(it, _)| it.role == Role::K);
        let (_, &channel) = depths.next().expect("K is present");
        let window = depths.fold(vec![0], |starts, (it, stride)| {
            let [size, stride] =
                [it.size, *stride].map(|it| it.known().expect("a window is static"));
            let line = |start| (0..size).map(move |i| start + i * stride);
            starts.into_iter().flat_map(line).collect()
        });
        let size = window.len() as i64;
        axis.for_each_piece(span, &[image], |first, piece| {
            let mut source = image.matrix(&[block.batch, piece], [axis, axis]);
            source.strides[0] = channel;
            let pixels = Pixels {
                plan,
                side,
                source: source.from(block.steps.start / size, 0),
                window: &window,
                channels: block.step_count() / size,
                count: piece.size,
                to: panel.at(0, first),
            };
            plan.engine
                .mark_inner(b, call_outlined(b, "matrix_pack", || pixels.pack()).0);
        });
    }

    /// Gives a panel its engine's notes, and its scales.
    fn annotate(&self, side: usize, block: &Block<'_, 'c>, span: &Span<'c>, panel: &Panel<'c>) {
        let (b, plan, steps) = (self.axes.b, self.axes.plan, block.step_count());
        let Some(each) = self.work.groups.and(plan.group_steps) else {
            return (plan.engine).take_notes(plan, side, panel, steps);
        };
        b.for_each(0, steps / each, 1, |group| {
            let part = Panel {
                cells: panel.cells.from(plan.stored_rows(side, group * each), 0),
                notes: panel.notes.at(group * plan.note_bytes()),
                ..panel.clone()
            };
            (plan.engine).take_notes(plan, side, &part, b.index(each));
        });
        let copies = self.scales(side).zip(&panel.scales);
        for (scale, &copy) in copies.filter(|(it, _)| it.packed.is_none()) {
            self.copy_scales(scale, block, span, copy);
        }
    }

    /// Lanes past the edge get zeros, since some CPUs are slow on subnormal numbers.
    fn copy_scales(
        &self,
        scale: &Scale<'c>,
        block: &Block<'_, 'c>,
        span: &Span<'c>,
        to: Matrix<'c>,
    ) {
        let (axes, source) = (&self.axes, &scale.operand);
        let (b, axis) = (axes.b, &axes.widths[scale.side]);
        let each = axes.plan.group_steps.expect("the plan has groups");
        let groups = block.step_count() / each;
        let position = self
            .work
            .dimensions
            .iter()
            .position(|it| it.role == Role::K);
        let stride = source.strides[position.expect("K is present")];
        axis.for_each_piece(span, &[source], |first, piece| {
            let mut from = source.matrix(&[block.batch, piece], [axis, axis]);
            from.strides[0] = stride;
            b.for_each(0, piece.size, 1, |lane| {
                let (from, to) = (
                    from.from(block.steps.start / each, lane),
                    to.from(0, first + lane),
                );
                for_rows(groups, COPY_UNROLL, &[from, to], |trip| {
                    for i in 0..trip.rows {
                        let [from, to] = [0, 1].map(|end| trip.matrices[end].at(i, 0).bits());
                        to.store(from.load());
                    }
                });
            });
        });
        b.for_each(span.size, axis.tile, 1, |lane| {
            let zero = b.zero(to.origin.bits().element);
            b.for_each(0, groups, 1, |group| to.at(group, lane).store(zero));
        });
    }
}
