//! What a CPU target decides before any IR changes.

mod direct;
mod display;
mod fit;
pub mod instruction;
mod layout;
mod packed;

pub use direct::{Direct, DirectLoops};
pub use fit::scale_layout;
pub use layout::{BoundLayout, Known, Layouts, ViewLayout};
pub use packed::PackedLayout;

use super::{Microkernel, lanes::Lanes};
use crate::{
    contraction::Side,
    contraction::{Number, Role},
};
use instruction::Choice;
use matrix_dialects::{Builder, Index};
use matrix_runtime::ElementType;
use num_integer::{div_ceil, gcd, lcm};

/// How weights are kept where that is narrower than their [`Format`](instruction::Format).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    pub number: Number,
    /// How many rows of a panel have their nibbles in one row of cells.
    pub rows_per_cell: i64,
    /// Whether nibbles lie side by side instead, for the engine's table.
    pub is_looked_up: bool,
}

/// The sizes in bytes of one core's data caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    pub l1: i64,
    pub l2: i64,
}

/// Where a tile finds a factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Packed, or expanded from its [`Storage`], a block at a time.
    Scratch,
    /// Packed beforehand, in panels of [`Plan::widest`].
    Stored,
    /// Read where it is.
    InPlace,
}

/// What is statically known of how a factor lies in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrangement {
    /// Contiguous along the innermost M or N.
    pub along_width: bool,
    /// Contiguous along the innermost K.
    pub along_depth: bool,
    /// One stride takes it through all of K.
    pub one_depth: bool,
    /// It is a constant that is best read from a [`Storage`].
    pub is_narrow: bool,
}

/// A kernel's shape. With a scalable engine, widths are per 128 bits of vector length.
#[derive(Clone, Copy)]
pub struct Plan {
    pub microkernel: &'static dyn Microkernel,
    pub choice: Choice,
    /// The rows and columns that the accumulators hold.
    pub tile: [i64; 2],
    /// The accumulator words in one vector.
    pub lanes: i64,
    pub scalable: bool,
    /// Whether masked loads and stores are single instructions.
    pub has_masks: bool,
    /// The steps in one trip of the K loop.
    pub unroll: i64,
    /// The most steps between two visits to the result.
    pub block_steps: i64,
    /// The most bytes of the right factor that are packed at a time.
    pub block_bytes: i64,
    /// If set, a block is packed so many steps at a time across all its panels, so that a
    /// row-major factor is read in order. No notes are taken on such a block.
    pub band_steps: Option<i64>,
    /// Whether whole tiles of the deepest blocks get a loop of their own, where their sizes are static.
    pub peels_whole_tiles: bool,
    pub placements: [Placement; 2],
    /// For M, N and K, whether tiles run on from one line of the innermost dimension into the next.
    pub joined: [bool; 3],
    /// Whether an operand isn't contiguous across the lines that are joined.
    pub has_seams: bool,
    /// The side whose factor is the image of a convolution, if it is packed a window at a time.
    pub image: Option<Side>,
    /// Set if the left factor is the image of a convolution, and is read where it lies.
    pub direct: Option<DirectLoops>,
    /// Whether the image has bounds, beyond which it counts as zeros.
    pub pads: bool,
    /// The rows that have to fit in memory while an awkward tile is written out.
    pub spill_rows: i64,
    /// The words that the engine keeps beside each panel, for each group of its sums.
    pub compensation_words: i64,
    /// Whether the engine reads a right factor from its [`Storage`].
    pub decodes: bool,
    /// Whether the engine can look nibbles up in a table.
    pub looks_up: bool,
    pub storage: [Option<Storage>; 2],
    /// The steps in a group, if the contraction has groups.
    pub group_steps: Option<i64>,
    /// If sums are taken a group at a time, how many scales of each side are copied beside its panels.
    pub copied_scales: Option<[i64; 2]>,
}

/// The longest vector that Arm's architecture allows, in units of 128 bits.
const LARGEST_SCALE: i64 = 16;

/// The vector length that blocks and tiles are judged at, in the same units.
pub const USUAL_SCALE: i64 = 4;

/// Packing fewer steps than this at a time costs more than collecting them first.
const FEWEST_PACKED_STEPS: i64 = 16;

/// Deeper blocks would leave the right factor's block too narrow to repay packing the left one.
const MOST_BLOCK_STEPS: i64 = 512;

/// Weights are expanded once whatever the block, so a larger one would only save packing the left factor.
const MOST_EXPANDED_BYTES: i64 = 512 << 10;

/// The usual group of 32 bytes then needs no loop.
const GROUP_UNROLL: i64 = 8;

impl Storage {
    pub fn cell_bits(&self) -> u32 {
        (self.number.element.bits() * self.rows_per_cell as u32).max(8)
    }

    /// How many of a row's elements share a cell.
    pub fn per_cell(&self) -> i64 {
        if self.is_looked_up { 2 } else { 1 }
    }
}

impl Plan {
    /// A plan that packs both factors, so that a panel of the left one takes up to half the first
    /// cache and a block of the right one half the second.
    pub fn blocked(
        microkernel: &'static dyn Microkernel,
        choice: Choice,
        tile: [i64; 2],
        lanes: i64,
        caches: Caches,
    ) -> Self {
        let plan = Self {
            microkernel,
            choice,
            tile,
            lanes,
            scalable: false,
            has_masks: false,
            unroll: 1,
            block_steps: MOST_BLOCK_STEPS,
            block_bytes: caches.l2 / 2,
            band_steps: None,
            peels_whole_tiles: false,
            placements: [Placement::Scratch; 2],
            joined: [false; 3],
            has_seams: false,
            image: None,
            direct: None,
            pads: false,
            spill_rows: tile[0],
            compensation_words: 0,
            decodes: false,
            looks_up: false,
            storage: [None; 2],
            group_steps: None,
            copied_scales: None,
        };
        plan.with_panel_of(caches.l1 / 2)
    }

    /// Makes blocks as deep as fits a panel of the left factor into so many bytes.
    pub fn with_panel_of(self, bytes: i64) -> Self {
        let steps = bytes / (self.tile[0] * self.choice.word_bytes());
        Self {
            block_steps: steps.clamp(1, MOST_BLOCK_STEPS),
            ..self
        }
    }

    /// Joins the dimensions of a role where the innermost would leave a third of a tile idle.
    /// `inner_sizes` has that dimension's static size for each of M, N and K that has several.
    pub fn joining(self, inner_sizes: [Option<i64>; 3]) -> Self {
        let is_packed = self.placements.map(|it| it != Placement::InPlace);
        let is_narrow = |role: usize, size: i64| match self.tile.get(role) {
            Some(tile) => {
                let tile = tile
                    * if self.is_scalable(Side::BOTH[role]) {
                        USUAL_SCALE
                    } else {
                        1
                    };
                is_packed[role] && size <= 2 * (-size).rem_euclid(tile)
            }
            None => is_packed == [true; 2] && size < FEWEST_PACKED_STEPS * self.group(),
        };
        let joins = |role: usize| inner_sizes[role].is_some_and(|it| it > 0 && is_narrow(role, it));
        let joined = [0, 1, 2].map(joins);
        Self { joined, ..self }
    }

    /// Makes blocks of whole groups. `sizes` are those of the K dimensions inside a group.
    pub fn in_groups(mut self, sizes: &[i64]) -> Self {
        let (inner, depth) = (sizes[sizes.len() - 1], sizes.iter().product::<i64>());
        // No step may have elements of two groups.
        self.joined[2] = depth % self.group() == 0;
        let steps = match self.joined[2] {
            true => depth / self.group(),
            false => depth / inner * div_ceil(inner, self.group()),
        };
        Self {
            group_steps: Some(steps),
            band_steps: None,
            peels_whole_tiles: false,
            ..self
        }
    }

    /// Takes the sums a group at a time, with so many scales of each side to copy.
    pub fn summing_groups(self, copied_scales: [i64; 2]) -> Self {
        let steps = self.group_steps.expect("the plan has groups");
        Self {
            copied_scales: Some(copied_scales),
            unroll: if self.unroll > 1 {
                gcd(steps, GROUP_UNROLL)
            } else {
                1
            },
            ..self
        }
    }

    /// Keeps one side's weights as the numbers that they are. `steps` are all those along K.
    pub fn storing(mut self, side: Side, number: Number, steps: i64) -> Self {
        let rows = self.group_steps.unwrap_or(steps) * self.rows_per_step(side);
        let (bits, is_nibble) = (
            self.choice.formats[side].cell_bits(),
            number.element == ElementType::I4,
        );
        let is_looked_up = is_nibble && self.looks_up && bits <= 32 && self.is_scalable(side);
        let rows_per_cell = match is_nibble && !is_looked_up {
            true => gcd(rows, i64::from(bits.min(32)) / 4),
            false => 1,
        };
        self.storage[side] = Some(Storage {
            number,
            rows_per_cell,
            is_looked_up,
        });
        self.placements[side] = match side == Side::Rhs && self.decodes {
            true => Placement::Stored,
            false => Placement::Scratch,
        };
        self.block_bytes = match (side, self.placements[side]) {
            (Side::Lhs, _) => self.block_bytes,
            (_, Placement::Stored) => i64::from(i32::MAX),
            _ => self.block_bytes.min(MOST_EXPANDED_BYTES),
        };
        self
    }

    /// A plan for a lone row that reads the same packed weights.
    pub fn for_one_row(&self) -> Self {
        let mut plan = *self;
        plan.joined[0] = false;
        if let Some(microkernel) = self.microkernel.for_one_row() {
            (plan.microkernel, plan.tile[0], plan.placements[1]) =
                (microkernel, 1, Placement::Stored);
            plan.block_bytes = i64::from(i32::MAX);
        }
        plan
    }

    /// Whether a factor is a constant or a marked argument that is packed before any call.
    pub fn is_packed_beforehand(&self, side: Side) -> bool {
        self.placements[side] == Placement::Stored || self.storage[side].is_some()
    }

    /// A block's steps are a multiple of this.
    pub fn block_multiple(&self) -> i64 {
        let sharing = self.storage.iter().flatten().map(|it| it.rows_per_cell);
        self.group_steps.unwrap_or(sharing.fold(self.unroll, lcm))
    }

    /// Where the other factor's words are longer, a step is several rows of this side's panel.
    pub fn rows_per_step(&self, side: Side) -> i64 {
        self.group() / self.choice.formats[side].group
    }

    /// How far some steps take the engine down the cells of its panel.
    pub fn stored_rows<'c>(&self, side: Side, steps: Index<'c>) -> Index<'c> {
        match (self.placements[side], self.storage[side]) {
            (Placement::Stored, Some(it)) => steps * self.rows_per_step(side) / it.rows_per_cell,
            _ => steps,
        }
    }

    pub fn compensation_bytes(&self) -> i64 {
        self.compensation_words * self.choice.word_bytes()
    }

    pub fn joins(&self, role: Role) -> bool {
        match role {
            Role::Batch => false,
            Role::M => self.joined[0],
            Role::N => self.joined[1],
            Role::K => self.joined[2],
        }
    }

    /// A lone row stays one at any vector length.
    pub fn is_scalable(&self, side: Side) -> bool {
        self.scalable && self.tile[side] > 1
    }

    /// A tile's rows (side 0) or columns (side 1) at the longest vector length.
    pub fn widest(&self, side: Side) -> i64 {
        self.tile[side]
            * if self.is_scalable(side) {
                LARGEST_SCALE
            } else {
                1
            }
    }

    pub fn tile_width<'c>(&self, b: Builder<'c>, side: Side) -> Index<'c> {
        Lanes::new(self.tile[side], self.is_scalable(side)).count(b)
    }

    /// The words in one step of a packed panel.
    pub fn panel_width<'c>(&self, b: Builder<'c>, side: Side) -> Index<'c> {
        match self.placements[side] {
            Placement::Stored => b.index(self.widest(side)),
            _ => self.tile_width(b, side),
        }
    }

    pub fn group(&self) -> i64 {
        self.choice.group()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        contraction::Problem,
        cpu::{Subtarget, plan::instruction::numbers::F16},
    };

    #[test]
    fn only_narrow_inner_dimensions_are_joined() {
        let power = Subtarget::new("ppc-mma", Default::default()).unwrap();
        let engine = power.description.matrix_engine.as_ref().unwrap();
        let problem = Problem::of_types([F16; 2], ElementType::F32);
        let choice = Choice::first(engine.instructions[0], &problem, engine.signs).unwrap();
        let plan = (engine.plan)(choice, Caches { l1: 1, l2: 1 });
        assert_eq!(plan.tile, [8, 16]);
        let joined = |plan: Plan, size| plan.joining([size; 3]).joined;
        assert_eq!(joined(plan, Some(4)), [true; 3]);
        assert_eq!(joined(plan, Some(8)), [false, true, true]);
        assert_eq!(joined(plan, Some(17)), [false, true, true]);
        for wide_or_unknown in [Some(32), Some(0), None] {
            assert_eq!(joined(plan, wide_or_unknown), [false; 3]);
        }
        let scalable = true;
        assert_eq!(joined(Plan { scalable, ..plan }, Some(16)), [true; 3]);
        let placements = [Placement::InPlace, Placement::Scratch];
        assert_eq!(
            joined(Plan { placements, ..plan }, Some(4)),
            [false, true, false]
        );
    }
}
