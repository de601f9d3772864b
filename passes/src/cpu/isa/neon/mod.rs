//! Arm's NEON, with its dot products and small matrix products. It is also the SME targets' vector unit.

mod mmla;

use super::{Bf16, Cpu, Passes, ToLlvm};
use crate::cpu::plan::instruction::Spelling::Intrinsic;
use crate::cpu::{
    plan::instruction::{Instruction, numbers::*},
    vector::{Extrema, VectorUnit, as_elements},
};
use matrix_dialects::{Builder, Value};
use matrix_runtime::{ElementType as Sum, machine::AARCH64};

pub static ARM_NEON: Cpu = Cpu {
    name: "arm-neon",
    architecture: &AARCH64,
    required: &["neon"],
    baseline: ("generic", &["neon"]),
    system_allows: |_, _| true,
    matrix_engine: None,
    vector_units: &[&NEON],
    caches: None,
    passes: Passes::NONE,
    to_llvm: ToLlvm {
        vector_options: "enable-arm-sve",
        has_ieee_extrema: true,
        // Without the feature, LLVM 22 breaks a tie in eight lanes by a bit of the first operand.
        bf16: |it| match it.has("bf16") {
            true => Bf16::Native,
            false => Bf16::IntegersPassedAsF16,
        },
        refusal: |_, name| {
            let is_sme = name.starts_with("arm_sme.") || name.starts_with("llvm.aarch64.sme.");
            is_sme.then(|| format!("'{name}' needs the target arm-sme"))
        },
        ..ToLlvm::PLAIN
    },
};

pub static NEON: VectorUnit = VectorUnit {
    grouped: INSTRUCTIONS,
    multiplies_by_lane: true,
    extrema: Extrema::Ieee,
    ..VectorUnit::new("neon", 16, 32, [64, 1024])
};

const fn matrix(instruction: Instruction, features: &'static [&'static str]) -> Instruction {
    let group = 64 / instruction.lhs.element.bits() as i64;
    instruction
        .needing(features)
        .grouping([group; 2])
        .emitted_by(call)
        .planned_by(mmla::plan)
}

const fn dot(instruction: Instruction, features: &'static [&'static str]) -> Instruction {
    instruction.needing(features).emitted_by(call)
}

#[rustfmt::skip]
static INSTRUCTIONS: &[Instruction] = &[
    matrix(Instruction::new("smmla",  Intrinsic("llvm.aarch64.neon.smmla"),  [S8, S8],     Sum::I32), &["i8mm"]),
    matrix(Instruction::new("ummla",  Intrinsic("llvm.aarch64.neon.ummla"),  [U8, U8],     Sum::I32), &["i8mm"]),
    matrix(Instruction::new("usmmla", Intrinsic("llvm.aarch64.neon.usmmla"), [U8, S8],     Sum::I32), &["i8mm"]),
    matrix(Instruction::new("bfmmla", Intrinsic("llvm.aarch64.neon.bfmmla"), [BF16, BF16], Sum::F32), &["bf16"]),
    dot(Instruction::new("sdot",      Intrinsic("llvm.aarch64.neon.sdot"),   [S8, S8],     Sum::I32), &["dotprod"]),
    dot(Instruction::new("udot",      Intrinsic("llvm.aarch64.neon.udot"),   [U8, U8],     Sum::I32), &["dotprod"]),
    dot(Instruction::new("bfdot",     Intrinsic("llvm.aarch64.neon.bfdot"),  [BF16, BF16], Sum::F32), &["bf16"]),
];

fn call<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let [x, y] = words.map(|it| as_elements(b, instruction, it));
    b.intrinsic(instruction.intrinsic(), &[sum, x, y], &[sum.ty()])[0]
}
