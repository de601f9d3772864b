//! Arm SME and SME2: outer products on all of ZA's tiles, at any streaming vector length.

mod caller;
mod multi;
mod row;
mod table;
mod tile;
mod za;

use super::{Cpu, EngineOption, MatrixEngine, OneRow, Passes, ToLlvm, neon::NEON};
use crate::cpu::plan::instruction::Spelling;
use crate::{
    cpu::{
        plan::instruction::{Choice, Instruction, Signs, numbers::*},
        plan::{Caches, Plan, USUAL_SCALE},
    },
    exports::FINISH_WRAPPERS,
    option,
    sme::{self, ASSIGN_STATE, IMPORT, INSERT_ZA, LOWER_TILES},
};
use matrix_dialects::{arm_sme, pipeline};
use matrix_runtime::{ElementType as Sum, machine::AARCH64};
use row::Row;
use tile::Sme;

/// Those of Apple's M4. Its SME unit shares the second level with a cluster of cores.
const CACHES: Caches = Caches {
    l1: 128 << 10,
    l2: 4 << 20,
};

pub static ARM_SME: Cpu = Cpu {
    name: "arm-sme",
    required: &["sme"],
    // There is no SVE: Apple's cores have it only in streaming mode.
    baseline: (
        "generic",
        &["neon", "dotprod", "i8mm", "sme", "sme-f64f64", "sme-i16i64"],
    ),
    matrix_engine: Some(MatrixEngine {
        name: "Arm SME",
        instructions: &[WORDS, DOUBLE_WORDS],
        signs: Signs::Exact,
        plan: |choice, caches| plan(&Sme { has_groups: false }, choice, caches),
        one_row: Some(OneRow {
            instructions: WORDS,
            plan: |choice, caches| row::plan(&Row(Sme { has_groups: false }), choice, caches),
        }),
    }),
    passes: Passes {
        main: &[&sme::UPGRADE_ATTRIBUTES],
        steps: sme::STEPS,
        option: Some(EngineOption {
            names: ["arm-sme", "enable-arm-sme"],
            needs_lowering: sme::has_scalable_rows,
            before: || pipeline![&FINISH_WRAPPERS, &INSERT_ZA, &ASSIGN_STATE, &LOWER_TILES],
            after: || pipeline![],
        }),
    },
    ..SME2
};

pub static ARM_SME2: Cpu = SME2;

const SME2: Cpu = Cpu {
    name: "arm-sme2",
    architecture: &AARCH64,
    required: &["sme", "sme2"],
    baseline: (
        "generic",
        &[
            "neon",
            "dotprod",
            "i8mm",
            "sme",
            "sme-f64f64",
            "sme-i16i64",
            "sme2",
        ],
    ),
    system_allows: |_, _| true,
    matrix_engine: Some(MatrixEngine {
        name: "Arm SME2",
        instructions: &[WORDS, SME2_WORDS, DOUBLE_WORDS],
        signs: Signs::Exact,
        plan: |choice, caches| plan(&Sme { has_groups: true }, choice, caches),
        one_row: Some(OneRow {
            instructions: row::VECTOR_GROUPS,
            plan: |choice, caches| row::plan(&Row(Sme { has_groups: true }), choice, caches),
        }),
    }),
    vector_units: &[&NEON],
    caches: Some(CACHES),
    passes: Passes::NONE,
    to_llvm: ToLlvm {
        early: |_| {
            pipeline![
                &IMPORT,
                &FINISH_WRAPPERS,
                &INSERT_ZA,
                ASSIGN_STATE.with(option::WHOLE_PROGRAM, true),
                &LOWER_TILES,
                "func.func(arm-sve-legalize-vector-storage)"
            ]
        },
        vector_options: "enable-arm-sve",
        has_ieee_extrema: true,
        refusal: |subtarget, name| {
            let is_missing =
                !subtarget.has("sme2") && SME2_MARKS.iter().any(|mark| name.contains(mark));
            is_missing.then(|| format!("'{name}' needs the target arm-sme2"))
        },
        ..ToLlvm::PLAIN
    },
};

/// Parts of the names of ops and intrinsics that came with SME2.
const SME2_MARKS: &[&str] = &[
    ".vg1x",
    ".vg2",
    ".vg4",
    ".pn.",
    ".zt",
    ".luti",
    ".bmop",
    ".ptrue.c",
    ".pext",
    "mopa.za32",
    "mops.za32",
];

#[rustfmt::skip]
static WORDS: &[Instruction] = &[
    Instruction::new("smopa (8-bit)",   Spelling::Op(arm_sme::INTR_SMOPA_WIDE),  [S8, S8],     Sum::I32),
    Instruction::new("umopa (8-bit)",   Spelling::Op(arm_sme::INTR_UMOPA_WIDE),  [U8, U8],     Sum::I32),
    Instruction::new("sumopa (8-bit)",  Spelling::Op(arm_sme::INTR_SUMOPA_WIDE), [S8, U8],     Sum::I32),
    Instruction::new("usmopa (8-bit)",  Spelling::Op(arm_sme::INTR_USMOPA_WIDE), [U8, S8],     Sum::I32),
    Instruction::new("fmopa (f16)",     Spelling::Op(arm_sme::INTR_MOPA_WIDE),   [F16, F16],   Sum::F32),
    Instruction::new("bfmopa",          Spelling::Op(arm_sme::INTR_MOPA_WIDE),   [BF16, BF16], Sum::F32),
    Instruction::new("fmopa (f32)",     Spelling::Op(arm_sme::INTR_MOPA),        [F32, F32],   Sum::F32),
];

#[rustfmt::skip]
static SME2_WORDS: &[Instruction] = &[
    Instruction::new("smopa (two-way)", Spelling::Op(arm_sme::INTR_SMOPA_ZA32),  [S16, S16],   Sum::I32),
    Instruction::new("umopa (two-way)", Spelling::Op(arm_sme::INTR_UMOPA_ZA32),  [U16, U16],   Sum::I32),
];

#[rustfmt::skip]
static DOUBLE_WORDS: &[Instruction] = &[
    Instruction::new("smopa (16-bit)",  Spelling::Op(arm_sme::INTR_SMOPA_WIDE),  [S16, S16],   Sum::I64).needing(&["sme-i16i64"]),
    Instruction::new("umopa (16-bit)",  Spelling::Op(arm_sme::INTR_UMOPA_WIDE),  [U16, U16],   Sum::I64).needing(&["sme-i16i64"]),
    Instruction::new("sumopa (16-bit)", Spelling::Op(arm_sme::INTR_SUMOPA_WIDE), [S16, U16],   Sum::I64).needing(&["sme-i16i64"]),
    Instruction::new("usmopa (16-bit)", Spelling::Op(arm_sme::INTR_USMOPA_WIDE), [U16, S16],   Sum::I64).needing(&["sme-i16i64"]),
    Instruction::new("fmopa (f64)",     Spelling::Op(arm_sme::INTR_MOPA),        [F64, F64],   Sum::F64).needing(&["sme-f64f64"]),
];

const GRANULE_BYTES: i64 = 16;

/// ZA holds as many tiles as a word has bytes. They lie in this many rows.
const TILES_DOWN: i64 = 2;

fn plan(engine: &'static Sme, choice: Choice, caches: Caches) -> Plan {
    let (tiles, lanes) = (choice.sum_bytes(), GRANULE_BYTES / choice.sum_bytes());
    let tile = [TILES_DOWN * lanes, tiles / TILES_DOWN * lanes];
    let l1 = caches.l1 / USUAL_SCALE;
    Plan {
        scalable: true,
        has_masks: true,
        // As far as a load's immediate offset reaches.
        unroll: 32 / (tile[1] / lanes),
        spill_rows: 1,
        looks_up: engine.has_groups,
        ..Plan::blocked(engine, choice, tile, lanes, Caches { l1, ..caches })
    }
}
