//! A CPU's ordinary vector unit, which also takes what a matrix engine doesn't.

mod dots;
pub mod signs;
mod tile;

pub use tile::{Outer, as_elements, sum_of_products};

use super::{
    plan::instruction::{Choice, Instruction, Signs, numbers::*},
    plan::{Arrangement, Caches, Placement, Plan},
};
use crate::contraction::Problem;
use crate::cpu::plan::instruction::Spelling;
use matrix_dialects::{arith, vector};
use matrix_runtime::ElementType as Sum;

/// What every unit has.
#[rustfmt::skip]
pub static INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("vector FMA (f32)",          Spelling::Op(vector::FMA), [F32, F32], Sum::F32).emitted_by(tile::fused),
    Instruction::new("vector FMA (f64)",          Spelling::Op(vector::FMA), [F64, F64], Sum::F64).emitted_by(tile::fused),
    Instruction::new("vector multiply-add (i32)", Spelling::Op(arith::MULI), [S32, S32], Sum::I32).emitted_by(sum_of_products),
    Instruction::new("vector multiply-add (i64)", Spelling::Op(arith::MULI), [S64, S64], Sum::I64).emitted_by(sum_of_products),
];

pub struct VectorUnit {
    pub name: &'static str,
    /// What the CPU must have, as LLVM names it.
    pub features: &'static [&'static str],
    pub dots: dots::Dots,
    pub outer: Outer,
    /// See [`Plan::band_steps`].
    pub band_steps: Option<i64>,
    /// How many times larger a block is, unless both factors are known to be in the caches. Narrow
    /// blocks read the left one often, and the right one in short pieces.
    pub block_growth: i64,
    /// Whether a row kernel asks for its next row while it computes.
    pub prefetches_rows: bool,
    pub extrema: Extrema,
    pub registers: i64,
    pub has_masks: bool,
    /// Whether an operand can be one lane of a register, so that one load serves several rows.
    pub multiplies_by_lane: bool,
    /// Instructions that take several elements along K at once, and so need packed factors.
    pub grouped: &'static [Instruction],
    /// The smallest that recent cores with this unit have.
    pub caches: Caches,
}

/// What a unit's one instruction for a maximum or minimum of floats does with NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extrema {
    /// It has one for each of IEEE 754's ways.
    Ieee,
    /// It gives the other operand.
    OfNumbers,
    /// It gives what a comparison and a selection would.
    ByComparison,
}

const UNROLL: i64 = 4;

/// A tile of more rows gains nothing, and runs out of registers for their addresses.
const MOST_ROWS: i64 = 12;

/// The rows and vectors of a tile whose left factor is loaded a vector at a time, and how many such
/// tiles across repay packing that factor.
const BY_LANE_TILE: [i64; 2] = [8, 3];
const BY_LANE_TILES: i64 = 4;

/// So many tiles down repay packing a right factor whose rows are not whole vectors.
const MANY_TILES: i64 = 16;

/// With so few rows, narrow weights are decoded in registers and not first expanded.
const DECODED_ROWS: i64 = 4;

/// The vectors across a lone row of that kind. Each also has its cells and its scales in registers.
const DECODED_VECTORS: i64 = 4;

/// How many rows of a matrix are streamed side by side when it multiplies a vector.
const STREAMS: i64 = 8;

/// A streamed tile with so few vectors of sums is too short to hide the tests of its sizes.
const FEW_SUMS: i64 = 4;

impl VectorUnit {
    /// `kib` has the sizes of L1 and L2.
    pub const fn new(name: &'static str, vector_bytes: i64, registers: i64, kib: [i64; 2]) -> Self {
        Self {
            name,
            features: &[],
            dots: dots::Dots { vector_bytes },
            outer: Outer::PLAIN,
            band_steps: None,
            block_growth: 1,
            extrema: Extrema::ByComparison,
            prefetches_rows: false,
            registers,
            has_masks: false,
            multiplies_by_lane: false,
            grouped: &[],
            caches: Caches {
                l1: kib[0] << 10,
                l2: kib[1] << 10,
            },
        }
    }

    /// A matrix that multiplies a vector is read only once, so packing it pays only beforehand.
    pub fn choose(
        &self,
        problem: &Problem,
        can_run: impl Fn(&Instruction) -> bool,
    ) -> Option<Choice> {
        let is_thin = problem.require_outer_product().is_err();
        let packs = !is_thin || problem.has_constant_matrix();
        let fills_steps = |it: &Instruction| {
            problem
                .group_depth
                .is_none_or(|depth| depth % it.groups[0] == 0)
        };
        let is_usable = |it: &&Instruction| {
            packs && can_run(it) && (it.plan.is_none() || !is_thin && fills_steps(it))
        };
        let table = self.grouped.iter().filter(is_usable).chain(INSTRUCTIONS);
        Choice::first(table, problem, Signs::RightCorrected)
    }

    /// The most accumulators that leave registers for a row of one factor and an element of the other.
    fn tile(&self, choice: &Choice, lanes: i64, problem: &Problem, is_decoded: bool) -> [i64; 2] {
        let even = |total: Option<i64>, most: i64| match total {
            Some(total @ 1..) => ceiling(total, ceiling(total, most)),
            _ => most,
        };
        let most_vectors = match problem.m {
            Some(1) if is_decoded => DECODED_VECTORS,
            Some(1) => self.registers / 4,
            _ => self.registers / 8,
        };
        let vectors = even(problem.n.map(|n| ceiling(n, lanes)), most_vectors);
        // Sums of 16 bits are widened by a product with ones, unless a whole group comes first.
        let ones = i64::from(choice.instruction.short.is_some() && problem.group_depth.is_none());
        let rows = ((self.registers - vectors - 2 - ones) / vectors).min(MOST_ROWS);
        // A row less costs little, and a short last tile has too few sums to hide the latency.
        let divides = |rows: &i64| problem.m.is_some_and(|m| m >= *rows && m % rows == 0);
        let exact = [rows, rows - 1].into_iter().find(divides);
        [exact.unwrap_or(even(problem.m, rows)), vectors * lanes]
    }

    pub fn plan(
        &'static self,
        choice: Choice,
        problem: &Problem,
        [lhs, mut rhs]: [Arrangement; 2],
        caches: Caches,
    ) -> Plan {
        let lanes = self.dots.vector_bytes / choice.word_bytes();
        let is_thin = problem.m == Some(1);
        // Only a packed factor is loaded in pairs.
        if is_thin && problem.is_constant[1] && self.outer.load_pair.is_some() {
            (rhs.along_depth, rhs.along_width) = (false, false);
        }
        if is_thin
            && choice.group() == 1
            && problem.group_depth.is_none()
            && lhs.along_depth
            && rhs.along_depth
            && rhs.one_depth
        {
            return Plan {
                has_masks: self.has_masks,
                block_steps: i64::from(i32::MAX),
                placements: [Placement::InPlace; 2],
                ..Plan::blocked(&self.dots, choice, [1, STREAMS], STREAMS, caches)
            };
        }

        let is_large = |size: Option<i64>, least| size.is_none_or(|it| it >= least);
        let by_lane = self.multiplies_by_lane
            && is_large(problem.m, BY_LANE_TILE[0])
            && is_large(problem.n, BY_LANE_TILES * BY_LANE_TILE[1] * lanes)
            && lanes == 4;
        let tile = if by_lane {
            [BY_LANE_TILE[0], BY_LANE_TILE[1] * lanes]
        } else {
            self.tile(&choice, lanes, problem, rhs.is_narrow)
        };
        let fits = |width: Option<i64>, bytes: i64| {
            let words = width.zip(problem.k).map(|(x, y)| x.saturating_mul(y));
            words.is_some_and(|words| words <= bytes / choice.word_bytes())
        };
        let fits_first_cache = |width| fits(width, caches.l1);
        let [lhs_exact, rhs_exact] = choice
            .formats
            .map(|it| it.source.element == it.packed.element);
        // Packing pays when it saves conversions or scattered reads that would be repeated.
        let lhs_stays = is_thin && !lhs.is_narrow
            || lhs_exact && !lhs.is_narrow && (lhs.along_depth || fits_first_cache(problem.m));
        let is_read_once = problem.m.is_some_and(|m| m <= tile[0]);
        // A load across two cache lines takes twice as long.
        let straddles_lines =
            problem.n.is_some_and(|n| n % lanes != 0) && is_large(problem.m, MANY_TILES * tile[0]);
        let rhs_stays = rhs.one_depth
            && rhs.along_width
            && (is_read_once || rhs_exact && fits_first_cache(problem.n) && !straddles_lines);
        let can_stay =
            lhs.one_depth && problem.group_depth.is_none() && choice.group() == 1 && !by_lane;
        let placements = [lhs_stays, rhs_stays].map(|stays| match stays && can_stay {
            true => Placement::InPlace,
            false => Placement::Scratch,
        });
        let outer_cache = caches.l2.saturating_mul(self.block_growth);
        let stay_cached = fits(problem.m, caches.l2) && fits(problem.n, outer_cache);
        let l2 = if stay_cached { caches.l2 } else { outer_cache };
        let plan = Plan {
            has_masks: self.has_masks,
            unroll: match placements[1] {
                // LLVM regroups the integer sums of an unrolled loop, and then runs out of registers.
                _ if choice.instruction.spelling == Spelling::Op(arith::MULI)
                    || choice.instruction.short.is_some() =>
                {
                    1
                }
                Placement::InPlace => UNROLL,
                _ => self.outer.packed_unroll,
            },
            band_steps: self.band_steps.filter(|_| rhs.along_width),
            placements,
            decodes: problem.m.is_some_and(|m| m <= DECODED_ROWS),
            compensation_words: signs::compensation_words(choice, tile),
            ..Plan::blocked(
                if by_lane { &tile::ByLane } else { &self.outer },
                choice,
                tile,
                lanes,
                Caches { l2, ..caches },
            )
        };
        let plan = match placements {
            // The right factor drives the left one out of the first cache anyway, and with nothing
            // to pack there, deeper blocks just mean fewer visits to the result.
            [Placement::InPlace, Placement::Scratch] => plan.with_panel_of(caches.l1),
            _ => plan,
        };
        let streams = placements[1] == Placement::InPlace && !fits_first_cache(problem.n);
        match streams && problem.n.is_none_or(|n| n > tile[1]) {
            true => streamed(plan),
            false => plan,
        }
    }
}

/// Reads the right factor a few rows at a time, from end to end.
fn streamed(plan: Plan) -> Plan {
    let [rows, columns] = plan.tile;
    let is_short = rows * columns / plan.lanes <= FEW_SUMS;
    Plan {
        block_steps: STREAMS * rows,
        peels_whole_tiles: is_short,
        unroll: if is_short {
            plan.unroll.min(2)
        } else {
            plan.unroll
        },
        ..plan
    }
}

fn ceiling(total: i64, divisor: i64) -> i64 {
    (total + divisor - 1) / divisor
}
