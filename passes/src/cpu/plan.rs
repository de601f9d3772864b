//! What a CPU target decides before any IR changes.

use super::{Engine, Subtarget, lanes::Lanes};
use crate::contraction::{Number, Problem, Role};
use matrix_dialects::{Builder, Index, Value};
use matrix_runtime::ElementType;
use num_integer::{div_ceil, gcd, lcm};

/// One line of a target's table: `accumulator += Σ lhs·rhs` over a group of products.
#[derive(Debug)]
pub struct Instruction {
    /// As the assembler spells it.
    pub name: &'static str,
    /// The MLIR op that stands for it.
    pub op: &'static str,
    pub lhs: Number,
    pub rhs: Number,
    pub accumulator: ElementType,
    /// What the CPU must have, as LLVM names it.
    pub features: &'static [&'static str],
    /// For each factor, how many elements along K of one row or column lie side by side.
    pub groups: [i64; 2],
    /// The most bits that the right factor's values may have, if more could saturate a sum.
    pub rhs_bits: Option<u32>,
    /// A faster way to take a few steps, in sums of 16 bits.
    pub short: Option<ShortSums>,
    /// Emits it, where it works on vector registers.
    update: Option<Update>,
    /// Its own microkernel, where that is not its engine's or its vector unit's.
    pub plan: Option<fn(Choice, Caches) -> Plan>,
}

/// Gives new sums from the old ones and a vector of each factor's words.
pub type Update = for<'c> fn(Builder<'c>, &Instruction, Value<'c>, [Value<'c>; 2]) -> Value<'c>;

#[derive(Debug)]
pub struct ShortSums {
    pub update: Update,
    /// Adds the halves of each word.
    pub widen: for<'c> fn(Builder<'c>, Value<'c>) -> Value<'c>,
}

/// An instruction, and how each factor has to be packed for it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub instruction: &'static Instruction,
    pub formats: [Format; 2],
}

/// How a factor's elements become an instruction's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub source: Number,
    pub packed: Number,
    /// [`Self::bias`] is added, which trades signed for unsigned.
    pub flipped: bool,
    /// The bits that the source's values need.
    pub bits: u32,
    /// How many elements along K lie side by side in one word.
    pub group: i64,
}

/// How weights are kept where that is narrower than their [`Format`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    pub number: Number,
    /// How many rows of a panel have their nibbles in one row of cells.
    pub rows_per_cell: i64,
    /// Whether nibbles lie side by side instead, for the engine's table.
    pub is_looked_up: bool,
}

/// Whether an engine can make up for operands of the wrong sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signs {
    Exact,
    RightCorrected,
    Corrected,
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
    pub engine: &'static dyn Engine,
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
    pub image: Option<usize>,
    /// The rows that have to fit in memory while an awkward tile is written out.
    pub spill_rows: i64,
    /// The words that the engine keeps beside each panel, for each group of its sums.
    pub note_words: i64,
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

impl Instruction {
    pub const fn new(
        name: &'static str,
        op: &'static str,
        [lhs, rhs]: [Number; 2],
        accumulator: ElementType,
    ) -> Self {
        Self {
            name,
            op,
            lhs,
            rhs,
            accumulator,
            features: &[],
            groups: [(accumulator.bits() / lhs.element.bits()) as i64; 2],
            rhs_bits: None,
            short: None,
            update: None,
            plan: None,
        }
    }

    pub const fn needing(self, features: &'static [&'static str]) -> Self {
        Self { features, ..self }
    }

    /// For an instruction whose words are not of the accumulator's size.
    pub const fn grouping(self, groups: [i64; 2]) -> Self {
        Self { groups, ..self }
    }

    pub const fn emitted_by(self, update: Update) -> Self {
        Self {
            update: Some(update),
            ..self
        }
    }

    /// For an instruction that adds pairs of products in 16 bits.
    pub const fn saturating(self, rhs_bits: u32, short: ShortSums) -> Self {
        Self {
            rhs_bits: Some(rhs_bits),
            short: Some(short),
            ..self
        }
    }

    pub const fn planned_by(self, plan: fn(Choice, Caches) -> Plan) -> Self {
        Self {
            plan: Some(plan),
            ..self
        }
    }

    pub fn suits(&self, subtarget: &Subtarget) -> bool {
        self.features.iter().all(|it| subtarget.can_use(it))
    }

    pub fn update<'c>(&self, b: Builder<'c>, sums: Value<'c>, words: [Value<'c>; 2]) -> Value<'c> {
        self.update
            .expect("a vector unit's instruction has an emitter")(b, self, sums, words)
    }

    fn format(&self, side: usize, source: Number, bits: u32, signs: Signs) -> Option<Format> {
        if side == 1 && self.rhs_bits.is_some_and(|most| bits > most) {
            return None;
        }
        let packed = [self.lhs, self.rhs][side];
        let flipped = !packed.holds(source);
        let opposite = Number {
            signed: !packed.signed,
            ..packed
        };
        let is_corrected = match signs {
            Signs::Exact => false,
            // A wider instruction takes either sign of narrower integers as it is.
            Signs::RightCorrected => side == 1 && packed.element.bits() == 8,
            Signs::Corrected => packed.element.bits() >= 8,
        };
        (!flipped || is_corrected && !packed.element.is_float() && opposite.holds(source))
            .then_some(Format {
                source,
                packed,
                flipped,
                // Only a signed number stays in range with a smaller bias.
                bits: if source.signed || !flipped {
                    bits
                } else {
                    source.element.bits()
                },
                group: self.groups[side],
            })
    }
}

impl Choice {
    /// The first instruction that computes a problem, or one just like it that needs no sign
    /// corrected. Tables list their fastest first.
    pub fn first(
        table: impl IntoIterator<Item = &'static Instruction>,
        problem: &Problem,
        signs: Signs,
    ) -> Option<Self> {
        let choice = |instruction: &'static Instruction| {
            let formats = [
                instruction.format(0, problem.lhs, problem.bits(0), signs)?,
                instruction.format(1, problem.rhs, problem.bits(1), signs)?,
            ];
            (problem.can_accumulate_in(instruction.accumulator)).then_some(Self {
                instruction,
                formats,
            })
        };
        let mut choices = table.into_iter().filter_map(choice).peekable();
        let first = *choices.peek()?;
        let shape = |it: &Self| (it.instruction.groups, it.instruction.accumulator);
        let mut alike = choices.take_while(|it| shape(it) == shape(&first));
        Some(
            alike
                .find(|it| it.formats.iter().all(|it| !it.flipped))
                .unwrap_or(first),
        )
    }

    /// The faster way to take so many steps, if the instruction has one and its sums can't wrap.
    pub fn short_sums(&self, steps: Option<i64>) -> Option<&'static ShortSums> {
        let most = |it: Format| 1_i64 << (it.bits - u32::from(it.source.signed && !it.flipped));
        let short = self.instruction.short.as_ref()?;
        let [x, y] = self.formats.map(most);
        // One of the factors is unsigned, and so below its bound.
        (2 * x * y * steps? <= 1 << 15).then_some(short)
    }

    /// The elements along K in one step.
    pub fn group(&self) -> i64 {
        self.formats[0].group.max(self.formats[1].group)
    }

    /// What one step takes of a packed row or column.
    pub fn word_bytes(&self) -> i64 {
        self.group() * i64::from(self.formats[0].packed.element.bits()) / 8
    }

    pub fn sum_bytes(&self) -> i64 {
        (self.instruction.accumulator.bits() / 8).into()
    }
}

impl Format {
    /// What packing adds to every element.
    pub fn bias(&self) -> i64 {
        let half = 1 << (self.bits - 1);
        match (self.flipped, self.packed.signed) {
            (false, _) => 0,
            (true, true) => -half,
            (true, false) => half,
        }
    }

    /// The bias as a signed number of the packed width.
    pub fn bias_bits(&self) -> i64 {
        let unused = 64 - self.packed.element.bits();
        self.bias() << unused >> unused
    }

    /// How many packed elements share the smallest piece of memory that can be addressed.
    pub fn per_cell(&self) -> i64 {
        (8 / i64::from(self.packed.element.bits())).max(1)
    }

    pub fn cell_bits(&self) -> u32 {
        self.packed.element.bits().max(8)
    }

    pub fn cells_per_word(&self) -> i64 {
        self.group / self.per_cell()
    }
}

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
        engine: &'static dyn Engine,
        choice: Choice,
        tile: [i64; 2],
        lanes: i64,
        caches: Caches,
    ) -> Self {
        let plan = Self {
            engine,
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
            spill_rows: tile[0],
            note_words: 0,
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
                    * if self.is_scalable(role) {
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
    pub fn storing(mut self, side: usize, number: Number, steps: i64) -> Self {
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
        self.placements[side] = match side == 1 && self.decodes {
            true => Placement::Stored,
            false => Placement::Scratch,
        };
        self.block_bytes = match (side, self.placements[side]) {
            (0, _) => self.block_bytes,
            (_, Placement::Stored) => i64::from(i32::MAX),
            _ => self.block_bytes.min(MOST_EXPANDED_BYTES),
        };
        self
    }

    /// A plan for a lone row that reads the same packed weights.
    pub fn for_one_row(&self) -> Self {
        let mut plan = *self;
        plan.joined[0] = false;
        if let Some(engine) = self.engine.for_one_row() {
            (plan.engine, plan.tile[0], plan.placements[1]) = (engine, 1, Placement::Stored);
            plan.block_bytes = i64::from(i32::MAX);
        }
        plan
    }

    /// A block's steps are a multiple of this.
    pub fn block_multiple(&self) -> i64 {
        let sharing = self.storage.iter().flatten().map(|it| it.rows_per_cell);
        self.group_steps.unwrap_or(sharing.fold(self.unroll, lcm))
    }

    /// Where the other factor's words are longer, a step is several rows of this side's panel.
    pub fn rows_per_step(&self, side: usize) -> i64 {
        self.group() / self.choice.formats[side].group
    }

    /// How far some steps take the engine down the cells of its panel.
    pub fn stored_rows<'c>(&self, side: usize, steps: Index<'c>) -> Index<'c> {
        match (self.placements[side], self.storage[side]) {
            (Placement::Stored, Some(it)) => steps * self.rows_per_step(side) / it.rows_per_cell,
            _ => steps,
        }
    }

    pub fn note_bytes(&self) -> i64 {
        self.note_words * self.choice.word_bytes()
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
    pub fn is_scalable(&self, side: usize) -> bool {
        self.scalable && self.tile[side] > 1
    }

    /// A tile's rows (side 0) or columns (side 1) at the longest vector length.
    pub fn widest(&self, side: usize) -> i64 {
        self.tile[side]
            * if self.is_scalable(side) {
                LARGEST_SCALE
            } else {
                1
            }
    }

    pub fn tile_width<'c>(&self, b: Builder<'c>, side: usize) -> Index<'c> {
        Lanes::new(self.tile[side], self.is_scalable(side)).count(b)
    }

    /// The words in one step of a packed panel.
    pub fn panel_width<'c>(&self, b: Builder<'c>, side: usize) -> Index<'c> {
        match self.placements[side] {
            Placement::Stored => b.index(self.widest(side)),
            _ => self.tile_width(b, side),
        }
    }

    pub fn group(&self) -> i64 {
        self.choice.group()
    }
}

/// The numbers that the instruction tables are written in.
pub mod numbers {
    use super::{ElementType, Number};

    pub const F16: Number = Number::signed(ElementType::F16);
    pub const BF16: Number = Number::signed(ElementType::BF16);
    pub const F32: Number = Number::signed(ElementType::F32);
    pub const F64: Number = Number::signed(ElementType::F64);
    pub const S4: Number = Number::signed(ElementType::I4);
    pub const S8: Number = Number::signed(ElementType::I8);
    pub const U8: Number = Number::unsigned(ElementType::I8);
    pub const S16: Number = Number::signed(ElementType::I16);
    pub const U16: Number = Number::unsigned(ElementType::I16);
    pub const S32: Number = Number::signed(ElementType::I32);
    pub const S64: Number = Number::signed(ElementType::I64);
}

#[cfg(test)]
mod tests {
    use super::{numbers::*, *};

    static TABLE: &[Instruction] = &[
        Instruction::new("nibbles", "", [S4, S4], ElementType::I32),
        Instruction::new("bytes", "", [S8, U8], ElementType::I32),
        Instruction::new("halves", "", [F16, F16], ElementType::F32),
        Instruction::new("floats", "", [F32, F32], ElementType::F32),
    ];

    /// The instruction, and the bias of each factor.
    fn choose(
        lhs: Number,
        rhs: Number,
        sum: ElementType,
        signs: Signs,
    ) -> Option<(&'static str, [i64; 2])> {
        let (batch, m, n, k) = (None, None, None, None);
        let problem = Problem {
            lhs,
            rhs,
            sum,
            batch,
            m,
            n,
            k,
            group_depth: None,
            value_bits: [None; 2],
            is_constant: [false; 2],
        };
        let choice = Choice::first(TABLE, &problem, signs)?;
        Some((choice.instruction.name, choice.formats.map(|it| it.bias())))
    }

    #[test]
    fn wrong_signs_are_biased_only_where_the_engine_corrects_for_it() {
        let sum = ElementType::I32;
        assert_eq!(
            choose(U8, S8, sum, Signs::Corrected),
            Some(("bytes", [-128, 128]))
        );
        assert_eq!(
            choose(S8, S4, sum, Signs::Corrected),
            Some(("bytes", [0, 8]))
        );
        assert_eq!(choose(U8, S8, sum, Signs::Exact), None);
    }

    #[test]
    fn factors_are_widened_but_never_narrowed() {
        let nibble = Number::unsigned(ElementType::I4);
        assert_eq!(
            choose(nibble, nibble, ElementType::I32, Signs::Corrected),
            Some(("bytes", [0, 0]))
        );
        assert_eq!(
            choose(F16, BF16, ElementType::F32, Signs::Exact),
            Some(("floats", [0, 0]))
        );
        assert_eq!(choose(S16, S8, ElementType::I32, Signs::Corrected), None);
    }

    #[test]
    fn only_narrow_inner_dimensions_are_joined() {
        let choice = Choice {
            instruction: &TABLE[2],
            formats: [TABLE[2].format(0, F16, 16, Signs::Exact).unwrap(); 2],
        };
        let caches = Caches { l1: 1, l2: 1 };
        let power = Subtarget::new("ppc-mma", Default::default()).unwrap();
        let plan = (power.description.matrix_engine.as_ref().unwrap().plan)(choice, caches);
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

    #[test]
    fn sums_are_never_kept_in_a_narrower_type() {
        assert_eq!(
            choose(F16, F16, ElementType::F16, Signs::Exact),
            Some(("halves", [0, 0]))
        );
        assert_eq!(choose(F16, F16, ElementType::F64, Signs::Exact), None);
        assert_eq!(choose(S8, U8, ElementType::I64, Signs::Exact), None);
    }
}
