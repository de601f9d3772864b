//! Moves between ZA's tiles and vectors.

use super::GRANULE_BYTES;
use crate::{
    cpu::{
        lanes::{Lanes, Run, SingleVectors},
        opaque::opaque_index,
        pointer::Matrix,
        walk::{Trip, for_rows},
    },
    element::element_bytes,
};
use matrix_dialects::{Builder, Index, Type, Value, arm_sme, attr, llvm, vector};
use std::ops::Range;

/// The slices that one SME2 move takes, and that one slice register reaches in SME.
pub const SLICE_GROUP: i64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Horizontal,
    Vertical,
}

/// ZA as tiles of one element type.
#[derive(Clone, Copy)]
pub struct Za<'c> {
    b: Builder<'c>,
    element: Type<'c>,
    has_groups: bool,
}

/// The lanes of a whole register of some element type.
pub fn full_lanes(element: Type) -> Lanes {
    Lanes::Scalable(GRANULE_BYTES / element_bytes(element))
}

pub fn all_lanes<'c>(b: Builder<'c>, element: Type<'c>) -> Value<'c> {
    b.int(full_lanes(element).of(b.int_type(1)), 1)
}

impl<'c> Za<'c> {
    pub fn new(b: Builder<'c>, element: Type<'c>, has_groups: bool) -> Self {
        Self {
            b,
            element,
            has_groups,
        }
    }

    pub fn vector(self) -> Type<'c> {
        full_lanes(self.element).of(self.element)
    }

    /// The slices in a tile.
    pub fn side(self) -> Index<'c> {
        full_lanes(self.element).count(self.b)
    }

    pub fn zero(self) {
        let every_tile = self.b.i32_attr(0xff);
        arm_sme::intr_zero(self.b, every_tile).build();
    }

    /// How many of `total` slices fall in a tile that starts at `first`.
    pub fn slices(self, first: Index<'c>, total: Index<'c>) -> Index<'c> {
        (total - first).max(0).min(self.side())
    }

    /// A trip's slices: for each, a vector from each of some tiles.
    pub fn read(
        self,
        direction: Direction,
        tiles: Range<i64>,
        trip: &Trip<'c>,
    ) -> Vec<Vec<Value<'c>>> {
        let read = |tile| self.read_tile(direction, tile, trip.first, trip.rows);
        let tiles: Vec<_> = tiles.map(read).collect();
        let slice = |i| tiles.iter().map(|tile| tile[i]).collect();
        (0..trip.rows as usize).map(slice).collect()
    }

    /// The reverse of a horizontal [`read`](Self::read), from vectors of any full-width type.
    pub fn write_rows(
        self,
        tiles: impl Iterator<Item = i64>,
        trip: &Trip<'c>,
        rows: &[Vec<Value<'c>>],
    ) {
        for (i, tile) in tiles.enumerate() {
            let words = |row: &Vec<_>| self.b.cast(vector::BITCAST, row[i], self.vector());
            self.write_tile(
                tile,
                trip.first,
                &rows.iter().map(words).collect::<Vec<_>>(),
            );
        }
    }

    /// Stores the first columns of some tiles side by side, each as a row of a matrix.
    pub fn store_columns(self, tiles: Range<i64>, columns: Index<'c>, to: Matrix<'c>) {
        let (b, across) = (self.b, tiles.end - tiles.start);
        if self.has_groups {
            let run = SingleVectors::new(b, full_lanes(self.element), across, None);
            return for_rows(columns, SLICE_GROUP, &[to], |trip| {
                for (row, vectors) in
                    (0_i64..).zip(self.read(Direction::Vertical, tiles.clone(), trip))
                {
                    run.store(trip.matrices[0].at(row, 0), &vectors);
                }
            });
        }
        // A store from ZA takes its offset in a register.
        let offset = |i| opaque_index(to.strides[0] * (i / across) + self.side() * (i % across));
        let offsets: Vec<_> = (0..SLICE_GROUP * across).map(offset).collect();
        let op = match self.element.bits() {
            Some(32) => arm_sme::INTR_ST1W_VERT,
            _ => arm_sme::INTR_ST1D_VERT,
        };
        for_rows(columns, SLICE_GROUP, &[to], |trip| {
            for (i, &offset) in (0..trip.rows * across).zip(&offsets) {
                let address = trip.matrices[0].origin.at(offset).address;
                let operands = [
                    all_lanes(b, self.element),
                    address,
                    self.slice(trip.first, i / across),
                ];
                (b.op(op).operands(&operands))
                    .attribute(attr::TILE_ID, b.i32_attr((tiles.start + i % across) as i32))
                    .build();
            }
        });
    }

    fn read_tile(
        self,
        direction: Direction,
        tile: i64,
        first: Index<'c>,
        count: i64,
    ) -> Vec<Value<'c>> {
        let (b, ty) = (self.b, self.vector());
        let (grouped, single) = match direction {
            Direction::Horizontal => ("llvm.aarch64.sme.read.hor.vg4", arm_sme::INTR_READ_HORIZ),
            Direction::Vertical => ("llvm.aarch64.sme.read.ver.vg4", arm_sme::INTR_READ_VERT),
        };
        if self.has_groups && count == SLICE_GROUP {
            let operands = [b.index(tile).to_int(32), first.to_int(32)];
            return b.intrinsic(grouped, &operands, &[ty; SLICE_GROUP as usize]);
        }
        let read = |i| {
            let unused = llvm::mlir_poison(b).value(ty);
            let operands = [unused, all_lanes(b, self.element), self.slice(first, i)];
            (b.op(single).operands(&operands))
                .attribute(attr::TILE_ID, b.i32_attr(tile as i32))
                .value(ty)
        };
        (0..count).map(read).collect()
    }

    fn write_tile(self, tile: i64, first: Index<'c>, rows: &[Value<'c>]) {
        let b = self.b;
        if self.has_groups && rows.len() as i64 == SLICE_GROUP {
            let operands = [&[b.index(tile).to_int(32), first.to_int(32)], rows].concat();
            b.intrinsic("llvm.aarch64.sme.write.hor.vg4", &operands, &[]);
            return;
        }
        for (i, &row) in (0..).zip(rows) {
            let operands = [self.slice(first, i), all_lanes(b, self.element), row];
            (b.op(arm_sme::INTR_WRITE_HORIZ).operands(&operands))
                .attribute(attr::TILE_ID, b.i32_attr(tile as i32))
                .build();
        }
    }

    /// Added in 32 bits, so that the offset becomes an immediate.
    fn slice(self, first: Index<'c>, offset: i64) -> Value<'c> {
        (self.b).add(first.to_int(32), self.b.index(offset).to_int(32))
    }
}
