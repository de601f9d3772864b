//! Power10: rank-k updates of eight 4×4 accumulators.

pub mod dialect;
mod ger;
mod signs;
mod tile;

use super::{Bf16, Cpu, EngineOption, MatrixEngine, Passes, ToLlvm};
use crate::cpu::plan::instruction::Spelling;
use crate::cpu::plan::instruction::Spelling::Intrinsic;
use crate::{
    cpu::{
        plan::instruction::{Choice, Instruction, Signs, numbers::*},
        plan::{Caches, Plan},
        vector::{Extrema, Outer, VectorUnit, as_elements},
    },
    option,
};
use dialect::{
    CARRY_IN_VECTORS, EXPORT, IMPORT, KEEP_CONVERSIONS_IN_VECTORS, LEGALIZE, WRAP_ARRAYS,
};
use matrix_dialects::{Builder, Value, pipeline, ppc_mma};
use matrix_runtime::{ElementType as Sum, machine::POWER};

pub(super) static PPC_MMA: Cpu = Cpu {
    name: "ppc-mma",
    architecture: &POWER,
    required: &["mma"],
    baseline: ("pwr10", &["mma"]),
    system_allows: |_, _| true,
    matrix_engine: Some(MatrixEngine {
        name: "Power10 MMA",
        instructions: &[INSTRUCTIONS],
        signs: Signs::Corrected,
        plan,
        one_row: None,
    }),
    vector_units: &[&VSX],
    caches: None,
    passes: Passes {
        main: &[&EXPORT, &IMPORT],
        steps: &[
            &CARRY_IN_VECTORS,
            &KEEP_CONVERSIONS_IN_VECTORS,
            &LEGALIZE,
            &WRAP_ARRAYS,
        ],
        option: Some(EngineOption {
            names: ["ppc-mma", "enable-ppc-mma"],
            needs_lowering: |_| false,
            before: || pipeline![],
            after: || pipeline![&CARRY_IN_VECTORS],
        }),
    },
    to_llvm: ToLlvm {
        early: |big_endian| {
            pipeline![
                IMPORT.with(option::BIG_ENDIAN, big_endian),
                &LEGALIZE,
                &KEEP_CONVERSIONS_IN_VECTORS
            ]
        },
        late: |big_endian| EXPORT.with(option::BIG_ENDIAN, big_endian).into(),
        last: || pipeline![&WRAP_ARRAYS],
        bf16: |_| Bf16::Integers,
        ..ToLlvm::PLAIN
    },
};

static VSX: VectorUnit = VectorUnit {
    extrema: Extrema::OfNumbers,
    grouped: &[
        Instruction::new(
            "vmsummbm",
            Intrinsic("llvm.ppc.altivec.vmsummbm"),
            [S8, U8],
            Sum::I32,
        )
        .emitted_by(call),
        Instruction::new(
            "vmsumubm",
            Intrinsic("llvm.ppc.altivec.vmsumubm"),
            [U8, U8],
            Sum::I32,
        )
        .emitted_by(call),
        Instruction::new(
            "vmsumshm",
            Intrinsic("llvm.ppc.altivec.vmsumshm"),
            [S16, S16],
            Sum::I32,
        )
        .emitted_by(call),
    ],
    outer: Outer {
        packed_unroll: 8,
        prefetched_rows: 1,
        prefetches_panel: false,
        load_pair: Some(ger::load_pair),
    },
    ..VectorUnit::new("vsx", VECTOR_BYTES, 32, [32, 1024])
};

fn call<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let [x, y] = words.map(|it| as_elements(b, instruction, it));
    b.intrinsic(instruction.intrinsic(), &[x, y, sum], &[sum.ty()])[0]
}

#[rustfmt::skip]
static INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("xvi4ger8pp",   Spelling::Op(ppc_mma::XVI4GER8PP),   [S4, S4],     Sum::I32),
    Instruction::new("xvi8ger4pp",   Spelling::Op(ppc_mma::XVI8GER4PP),   [S8, U8],     Sum::I32),
    Instruction::new("xvi16ger2pp",  Spelling::Op(ppc_mma::XVI16GER2PP),  [S16, S16],   Sum::I32),
    Instruction::new("xvf16ger2pp",  Spelling::Op(ppc_mma::XVF16GER2PP),  [F16, F16],   Sum::F32),
    Instruction::new("xvbf16ger2pp", Spelling::Op(ppc_mma::XVBF16GER2PP), [BF16, BF16], Sum::F32),
    Instruction::new("xvf32gerpp",   Spelling::Op(ppc_mma::XVF32GERPP),   [F32, F32],   Sum::F32),
    Instruction::new("xvf64gerpp",   Spelling::Op(ppc_mma::XVF64GERPP),   [F64, F64],   Sum::F64),
];

/// An accumulator is this many vectors, each a row.
const ACCUMULATOR_ROWS: i64 = 4;
const VECTOR_BYTES: i64 = 16;

/// The accumulators down and across a tile. A ninth would spill.
const GRID: [i64; 2] = [2, 4];

fn plan(choice: Choice, caches: Caches) -> Plan {
    let lanes = VECTOR_BYTES / choice.sum_bytes();
    let tile = [GRID[0] * ACCUMULATOR_ROWS, GRID[1] * lanes];
    let corrects = choice.formats.iter().any(|format| format.flipped);
    Plan {
        unroll: 8,
        compensation_words: if corrects { tile[0] * lanes } else { 0 },
        ..Plan::blocked(&tile::Mma, choice, tile, lanes, caches)
    }
}
