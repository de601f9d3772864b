//! The K loop, the transposition through ZA, and the way into streaming mode.

use super::{
    caller,
    multi::{VectorGroups, convert_together},
    table,
    za::{Direction, SLICE_GROUP, Za, all_lanes, full_lanes},
};
use crate::{
    contraction::Side,
    cpu::{
        Microkernel, Panel, call_outlined,
        decode::LookUp,
        groups::GroupSums,
        lanes::{Lanes, Run, SingleVectors},
        opaque::opaque_index,
        pack::Packing,
        plan::{Placement, Plan},
        pointer::Matrix,
        walk::for_rows,
        writeback::Writeback,
    },
    element::mlir_type,
    sme::{mark_kernel, mark_owner},
};
use matrix_dialects::{Builder, Index, Op, Type, Value, attr};

/// The vectors in SME2's widest load.
const LARGEST_GROUP: i64 = 4;

const REGISTERS: i64 = 32;

/// The tiles along K that a transposition fills before it empties them.
const TRANSPOSED_TILES: i64 = 2;

pub struct Sme {
    /// Whether it has SME2's instructions on groups of vectors.
    pub has_groups: bool,
}

impl Sme {
    /// For each of a panel's first steps, its vectors.
    fn load_steps<'c>(
        &self,
        plan: &Plan,
        side: Side,
        panel: Matrix<'c>,
        steps: i64,
    ) -> Vec<Vec<Value<'c>>> {
        let b = panel.origin.b;
        let element = mlir_type(b, plan.choice.formats[side].packed.element);
        let per_step = plan.tile[side] / plan.lanes;
        let together = match plan.placements[side] {
            Placement::Scratch => steps,
            _ => 1,
        };
        let run = self.run(b, full_lanes(element), per_step * together, None);
        let load = |i| run.load(panel.at(i * together, 0).cast(element));
        let vectors: Vec<_> = (0..steps / together).flat_map(load).collect();
        vectors
            .chunks(per_step as usize)
            .map(<[_]>::to_vec)
            .collect()
    }

    fn accumulate<'c>(&self, plan: &Plan, panels: [Matrix<'c>; 2], steps: i64) {
        let b = panels[0].origin.b;
        let [lhs, rhs] = Side::BOTH.map(|side| self.load_steps(plan, side, panels[side], steps));
        for (lhs, rhs) in lhs.iter().zip(&rhs) {
            let pairs = lhs.iter().flat_map(|&x| rhs.iter().map(move |&y| (x, y)));
            for (tile, (x, y)) in (0..).zip(pairs) {
                let all = all_lanes(b, x.ty().element());
                (b.op(plan.choice.instruction.op())
                    .operands(&[all, all, x, y]))
                .attribute(attr::TILE_ID, b.i32_attr(tile))
                .build();
            }
        }
    }

    /// Adds so many tiles down and across to their totals.
    fn add_group<'c>(
        &self,
        za: Za<'c>,
        group: &GroupSums<'_, 'c>,
        writeback: &Writeback<'_, 'c>,
        [down, across]: [i64; 2],
    ) {
        let (b, scales) = (za.side().builder(), group.column_scales(across));
        let run = SingleVectors::new(b, writeback.lanes(), across, None);
        let by_rows = group.by_rows();
        let bands =
            (0..down).flat_map(|band| by_rows.iter().map(move |it| it.from(za.side() * band, 0)));
        // A tile has whole groups of slices, and the totals have room for them all.
        let rows = writeback.extent[0].min(za.side()).round_up(SLICE_GROUP);
        for_rows(rows, SLICE_GROUP, &Vec::from_iter(bands), |trip| {
            for (band, by_rows) in (0..).zip(trip.matrices.chunks(by_rows.len())) {
                let sums = za.read(
                    Direction::Horizontal,
                    band * across..(band + 1) * across,
                    trip,
                );
                group.add(&run, by_rows, &scales, &sums);
                for tile in (0..across as usize).filter(|_| self.has_groups) {
                    convert_together(b, &Vec::from_iter(sums.iter().map(|row| row[tile])));
                }
            }
        });
    }

    fn finish<'c>(&self, b: Builder<'c>, plan: &Plan, writeback: &Writeback<'_, 'c>) {
        let za = Za::new(b, writeback.accumulator(), self.has_groups);
        let [down, across] = plan.tile.map(|width| width / plan.lanes);
        if let Some(group) = &writeback.group {
            let add = |bands| self.add_group(za, group, writeback, [bands, across]);
            return b.if_else(
                writeback.extent[0].at_most(za.side()),
                || add(1),
                || add(down),
            );
        }
        let for_rows = |unroll, store: &dyn Fn(&Writeback<'_, 'c>, &[Vec<Value<'c>>])| {
            for band in 0..down {
                let top = za.side() * band;
                let rows = top..top + za.slices(top, writeback.extent[0]);
                writeback.for_rows(rows, unroll, |trip, writeback| {
                    let tiles = band * across..(band + 1) * across;
                    store(writeback, &za.read(Direction::Horizontal, tiles, trip));
                });
            }
        };
        let as_vectors = || {
            let has_groups = self.has_groups && has_room_for_groups(writeback, across);
            let run =
                Self { has_groups }.run(b, writeback.lanes(), across, Some(writeback.extent[1]));
            let unroll = if writeback.is_light() { SLICE_GROUP } else { 1 };
            for_rows(unroll, &|writeback, rows| {
                writeback.store(&*run, rows, b.index(0))
            });
        };
        let as_scalars = || for_rows(1, &|writeback, rows| writeback.store_scalars(&rows[0]));
        b.if_else(writeback.takes_vectors(), as_vectors, as_scalars);
    }
}

/// When registers run short LLVM moves a loaded group, and it can overwrite the group as it goes.
/// So groups are loaded only where they and the sums take no more than half the registers.
fn has_room_for_groups(writeback: &Writeback, across: i64) -> bool {
    !writeback.has_epilogue() && 2 * SLICE_GROUP * across <= REGISTERS / 2
}

impl Microkernel for Sme {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        Za::new(b, writeback.accumulator(), self.has_groups).zero();
        let together = LARGEST_GROUP * plan.lanes / plan.tile[0];
        let offsets = |step| {
            let offsets = panels.each_ref().map(|it| it.cells.strides[0] * step);
            // LLVM folds no immediate offset into a load of a group, but it does fold a register.
            match (
                self.has_groups,
                plan.tile[0] == plan.tile[1] && plan.placements[0] == plan.placements[1],
            ) {
                (false, _) => offsets,
                (true, true) => [opaque_index(offsets[0]); 2],
                (true, false) => offsets.map(opaque_index),
            }
        };
        let offsets: Vec<_> = (0..plan.unroll)
            .step_by(together as usize)
            .map(offsets)
            .collect();
        for_rows(
            steps,
            plan.unroll,
            &panels.each_ref().map(|it| it.cells),
            |trip| {
                let together = together.min(trip.rows);
                for offsets in &offsets[..(trip.rows / together) as usize] {
                    let panel = |side: Side| Matrix {
                        origin: trip.matrices[side as usize].origin.at(offsets[side]),
                        ..trip.matrices[side as usize]
                    };
                    self.accumulate(plan, Side::BOTH.map(panel), together);
                }
            },
        );
        self.finish(b, plan, writeback);
    }

    /// Rows go into ZA, and columns come out.
    fn transpose(&self, packing: &Packing) {
        let (b, plan, group) = (packing.b, packing.plan, packing.format().group);
        let word = b.int_type(plan.choice.instruction.accumulator.bits());
        let za = Za::new(b, word, self.has_groups);
        let (bands, steps) = (plan.tile[packing.side] / plan.lanes, packing.steps());
        b.for_each(0, steps, za.side() * TRANSPOSED_TILES, |first_step| {
            let (k, lanes) = (first_step * group, Lanes::Scalable(plan.lanes * group));
            let from = self.run(b, lanes, TRANSPOSED_TILES, Some(packing.depth - k));
            for band in 0..bands {
                let top = za.side() * band;
                let source = packing.source.from(k, top).transposed();
                for_rows(
                    za.slices(top, packing.width),
                    SLICE_GROUP,
                    &[source],
                    |trip| {
                        let load = |row| packing.load(&*from, trip.matrices[0].at(row, 0));
                        let tiles = (0..TRANSPOSED_TILES).map(|i| i * bands + band);
                        za.write_rows(tiles, trip, &(0..trip.rows).map(load).collect::<Vec<_>>());
                    },
                );
            }
            for i in 0..TRANSPOSED_TILES {
                let left = first_step + za.side() * i;
                let words = Matrix {
                    origin: packing.panel.at(left, 0).cast(word),
                    strides: [plan.panel_width(b, packing.side), b.index(1)],
                };
                za.store_columns(i * bands..(i + 1) * bands, za.slices(left, steps), words);
            }
        });
    }

    fn look_up<'c>(&self, b: Builder<'c>, element: Type<'c>, signed: bool) -> LookUp<'c> {
        table::look_up(&Sme { has_groups: true }, b, element, signed)
    }

    fn run<'c>(
        &self,
        b: Builder<'c>,
        lanes: Lanes,
        vectors: i64,
        limit: Option<Index<'c>>,
    ) -> Box<dyn Run<'c> + 'c> {
        let groups = self
            .has_groups
            .then(|| VectorGroups::new(b, lanes, vectors, limit));
        match groups.flatten() {
            Some(groups) => Box::new(groups),
            None => Box::new(SingleVectors::new(b, lanes, vectors, limit)),
        }
    }

    fn enter(&self, b: Builder, body: &dyn Fn()) {
        let streaming = || mark_kernel(b, call_outlined(b, "matrix_streaming", body).0);
        mark_owner(b, call_outlined(b, "matrix_enter", streaming).0);
    }

    fn borrow_from_caller(&self, b: Builder) -> bool {
        caller::lends_state(b)
    }

    fn mark_inner<'c>(&self, b: Builder<'c>, function: Op<'c>) {
        mark_kernel(b, function);
    }
}
