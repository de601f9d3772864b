//! A CPU's ordinary vector unit: the `native` target, and what the others fall back on.

mod dots;
mod tile;

use super::{
    plan::{Arrangement, Caches, Choice, Instruction, Placement, Plan, Signs, numbers::*},
    target::Cpu,
};
use crate::contraction::Problem;
use matrix_runtime::ElementType as Sum;

pub static NATIVE: Cpu = Cpu {
    name: "native",
    matrix_engine: None,
    vector_unit: VectorUnit::of_host,
    caches: None,
};

#[rustfmt::skip]
pub static INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("vector FMA (f32)",          "vector.fma", [F32, F32], Sum::F32),
    Instruction::new("vector FMA (f64)",          "vector.fma", [F64, F64], Sum::F64),
    Instruction::new("vector multiply-add (i32)", "arith.muli", [S32, S32], Sum::I32),
    Instruction::new("vector multiply-add (i64)", "arith.muli", [S64, S64], Sum::I64),
];

/// x86 multiplies pairs of 16-bit integers and adds each pair, by `pmaddwd` or VNNI's `vpdpwssd`.
#[rustfmt::skip]
static PAIRS: &[Instruction] = &[
    Instruction::new("vector dot product (16-bit)", "arith.muli", [S16, S16], Sum::I32),
];

pub struct VectorUnit {
    name: &'static str,
    dots: dots::Dots,
    outer: tile::Outer,
    /// See [`Plan::band_steps`].
    band_steps: Option<i64>,
    /// How many times larger a block is, unless both factors are known to be in the caches. Narrow
    /// blocks read the left one often, and the right one in short pieces.
    block_growth: i64,
    registers: i64,
    has_masks: bool,
    /// Instructions that take several elements along K at once, and so need packed factors.
    grouped: &'static [Instruction],
    /// The smallest that recent cores with this unit have.
    pub caches: Caches,
}

const fn unit(
    name: &'static str,
    bytes: i64,
    registers: i64,
    has_masks: bool,
    grouped: &'static [Instruction],
    kib: [i64; 2],
) -> VectorUnit {
    VectorUnit {
        name,
        dots: dots::Dots {
            vector_bytes: bytes,
        },
        outer: tile::Outer {
            packed_unroll: UNROLL,
            prefetched_rows: 2,
            prefetches_panel: true,
        },
        band_steps: None,
        block_growth: 1,
        registers,
        has_masks,
        grouped,
        caches: Caches {
            l1: kib[0] << 10,
            l2: kib[1] << 10,
        },
    }
}

static AVX512: VectorUnit = unit("avx512", 64, 32, true, PAIRS, [32, 1024]);
/// Its tile has few products for each load, so prefetches cost more than they save. It also reads
/// slowly enough for a block in the third cache.
static AVX2: VectorUnit = VectorUnit {
    outer: tile::Outer {
        packed_unroll: 8,
        prefetched_rows: 1,
        prefetches_panel: false,
    },
    band_steps: Some(8),
    block_growth: 8,
    ..unit("avx2", 32, 16, true, PAIRS, [32, 512])
};
static SSE: VectorUnit = unit("sse", 16, 16, false, PAIRS, [32, 256]);
pub static NEON: VectorUnit = unit("neon", 16, 32, false, &[], [64, 1024]);
pub static VSX: VectorUnit = unit("vsx", 16, 32, false, &[], [32, 1024]);

const UNROLL: i64 = 4;

/// A tile of more rows gains nothing, and runs out of registers for their addresses.
const MOST_ROWS: i64 = 12;

/// How many rows of a matrix are streamed side by side when it multiplies a vector.
const STREAMS: i64 = 8;

/// A streamed tile with so few vectors of sums is too short to hide the tests of its sizes.
const FEW_SUMS: i64 = 4;

impl VectorUnit {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let units = [&AVX512, &AVX2, &SSE, &NEON, &VSX];
        units
            .into_iter()
            .find(|unit| unit.name == name)
            .ok_or_else(|| {
                let names = units.map(|unit| unit.name).join(", ");
                format!("unknown vector unit '{name}'; the units are: {names}")
            })
    }

    fn of_host() -> &'static Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512bw") {
            return &AVX512;
        } else if is_x86_feature_detected!("avx2") {
            return &AVX2;
        }
        if cfg!(target_arch = "aarch64") {
            &NEON
        } else {
            &SSE
        }
    }

    /// A matrix that multiplies a vector is read only once, so packing it wouldn't pay.
    pub fn choose(&self, problem: &Problem) -> Option<Choice> {
        let packs = problem.require_outer_product().is_ok();
        let grouped = self.grouped.iter().filter(|_| packs);
        Choice::first(grouped.chain(INSTRUCTIONS), problem, Signs::Exact)
    }

    /// The most accumulators that leave registers for a row of one factor and an element of the other.
    fn tile(&self, lanes: i64, problem: &Problem) -> [i64; 2] {
        let even = |total: Option<i64>, most: i64| match total {
            Some(total @ 1..) => ceiling(total, ceiling(total, most)),
            _ => most,
        };
        let most_vectors = match problem.m {
            Some(1) => self.registers / 4,
            _ => self.registers / 8,
        };
        let vectors = even(problem.n.map(|n| ceiling(n, lanes)), most_vectors);
        let rows = ((self.registers - vectors - 2) / vectors).min(MOST_ROWS);
        // A row less costs little, and a short last tile has too few sums to hide the latency.
        let divides = |rows: &i64| problem.m.is_some_and(|m| m >= *rows && m % rows == 0);
        let exact = [rows, rows - 1].into_iter().find(divides);
        [exact.unwrap_or(even(problem.m, rows)), vectors * lanes]
    }

    pub fn plan(
        &'static self,
        choice: Choice,
        problem: &Problem,
        [lhs, rhs]: [Arrangement; 2],
        caches: Caches,
    ) -> Plan {
        let lanes = self.dots.vector_bytes / choice.word_bytes();
        let is_thin = problem.m == Some(1);
        if is_thin && lhs.along_depth && rhs.along_depth && rhs.one_depth {
            return Plan {
                has_masks: self.has_masks,
                block_steps: i64::from(i32::MAX),
                placements: [Placement::InPlace; 2],
                ..Plan::blocked(&self.dots, choice, [1, STREAMS], STREAMS, caches)
            };
        }

        let tile = self.tile(lanes, problem);
        let fits = |width: Option<i64>, bytes: i64| {
            let words = width.zip(problem.k).map(|(x, y)| x.saturating_mul(y));
            words.is_some_and(|words| words <= bytes / choice.word_bytes())
        };
        let fits_first_cache = |width| fits(width, caches.l1);
        let [lhs_exact, rhs_exact] = choice
            .formats
            .map(|it| it.source.element == it.packed.element);
        // Packing pays when it saves conversions or scattered reads that would be repeated.
        let lhs_stays = is_thin || lhs_exact && (lhs.along_depth || fits_first_cache(problem.m));
        let is_read_once = problem.m.is_some_and(|m| m <= tile[0]);
        let rhs_stays =
            rhs.along_width && (is_read_once || rhs_exact && fits_first_cache(problem.n));
        let can_stay = lhs.one_depth && choice.formats[0].group == 1;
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
                _ if !choice.instruction.accumulator.is_float() => 1,
                Placement::InPlace => UNROLL,
                _ => self.outer.packed_unroll,
            },
            band_steps: self.band_steps.filter(|_| rhs.along_width),
            placements,
            ..Plan::blocked(&self.outer, choice, tile, lanes, Caches { l2, ..caches })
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
