//! Finds each tile's panels, and fills them in whichever way the plan has for their factor.

use super::{Block, Nest};
use crate::{
    contraction::Role,
    contraction::Side,
    cpu::{
        Panel, axis::Span, decode, operands::Scale, plan::Placement, pointer::Matrix,
        scratch::SCALE_BYTES, walk::for_rows,
    },
};
use matrix_dialects::Index;

/// The scales that are copied at a time.
const COPY_UNROLL: i64 = 8;

impl<'c> Nest<'_, 'c> {
    /// Where a tile finds its factor. `slot` counts the panels in the scratch memory.
    pub fn panel(
        &self,
        side: Side,
        block: &Block<'_, 'c>,
        tile: Index<'c>,
        span: &Span<'c>,
        slot: Index<'c>,
    ) -> Panel<'c> {
        let (tiling, factor) = (&self.tiling, &self.operands.factors[side]);
        let (plan, axis, first) = (tiling.plan, &tiling.widths[side], block.steps.start);
        let cells = match plan.placements[side] {
            Placement::Scratch if side == Side::Lhs && self.scratch.blocks.whole_left.is_some() => {
                let words = (tile * tiling.depth.tiles + first) * axis.tile;
                tiling.cells(side, self.scratch.packed[side], words)
            }
            Placement::Scratch => {
                let words = slot * axis.tile * self.scratch.blocks.steps;
                tiling.cells(side, self.scratch.packed[side], words)
            }
            Placement::Stored => tiling.stored(side, factor, (block.batch, tile), first),
            Placement::InPlace => {
                (factor.matrix(&[block.batch, span], [&tiling.depth, axis])).from(first, 0)
            }
        };
        let (b, groups) = (tiling.b, self.scratch.blocks.groups);
        let mut copies = (0..).map(|i| {
            let count = plan.copied_scales.map_or(0, |it| it[side]);
            self.scratch.scales[side].at((slot * count + i) * groups * axis.tile * SCALE_BYTES)
        });
        let scale = |it: &Scale<'c>| match it.packed {
            Some(repeats) => {
                let all = tiling.groups(tiling.depth.tiles).unwrap_or(b.index(1));
                let table = tiling.table(side, &it.operand, (block.batch, tile), all, [repeats, 1]);
                table.from(tiling.groups(first).unwrap_or(b.index(0)), 0)
            }
            None => Matrix {
                origin: (copies.next().expect("they never end")).cast(it.operand.origin.element),
                strides: [axis.tile, b.index(1)],
            },
        };
        Panel {
            cells,
            compensation: self.scratch.compensation[side]
                .at(slot * groups * plan.compensation_bytes()),
            slot,
            scales: self.scales(side).map(scale).collect(),
            decoder: self.operands.decoders[side].cloned(),
        }
    }

    fn scales(&self, side: Side) -> impl Iterator<Item = &Scale<'c>> {
        self.operands
            .scales
            .iter()
            .filter(move |it| it.side == side)
    }

    pub fn fill(
        &self,
        side: Side,
        block: &Block<'_, 'c>,
        (tile, span): (Index<'c>, &Span<'c>),
        panel: &Panel<'c>,
    ) {
        let (tiling, factor, steps) = (
            &self.tiling,
            &self.operands.factors[side],
            block.step_count(),
        );
        let plan = tiling.plan;
        match (plan.placements[side], plan.storage[side]) {
            (Placement::Scratch, Some(_)) => {
                let cells = tiling.stored(side, factor, (block.batch, tile), block.steps.start);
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
                tiling.pack(side, factor, block, span, panel.cells, self.scratch.staging);
            }
            _ => {}
        }
    }

    /// Gives a panel its compensation, and its scales.
    pub fn annotate(&self, side: Side, block: &Block<'_, 'c>, span: &Span<'c>, panel: &Panel<'c>) {
        let (b, plan, steps) = (self.tiling.b, self.tiling.plan, block.step_count());
        let Some(each) = self.operands.groups.and(plan.group_steps) else {
            return (plan.microkernel).compute_compensation(plan, side, panel, steps);
        };
        b.for_each(0, steps / each, 1, |group| {
            let part = Panel {
                cells: panel.cells.from(plan.stored_rows(side, group * each), 0),
                compensation: panel.compensation.at(group * plan.compensation_bytes()),
                ..panel.clone()
            };
            (plan.microkernel).compute_compensation(plan, side, &part, b.index(each));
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
        let (tiling, source) = (&self.tiling, &scale.operand);
        let (b, axis) = (tiling.b, &tiling.widths[scale.side]);
        let each = tiling.plan.group_steps.expect("the plan has groups");
        let groups = block.step_count() / each;
        let position = self
            .operands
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
