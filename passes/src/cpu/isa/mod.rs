//! The CPU targets. Each is a folder, and a line here.

mod neon;
pub mod power;
mod sme;
mod subtarget;
mod x86;

pub use subtarget::{Choices, NATIVE, Subtarget};
pub use x86::MODEL_X86;

use super::{
    plan::instruction::{Choice, Instruction, Signs},
    plan::{Caches, Plan},
    vector::VectorUnit,
};
use matrix_dialects::{Op, Pass, Pipeline, pipeline};
use matrix_runtime::machine::Architecture;
use std::fmt;

/// Of one architecture's targets, the most capable comes first.
pub(crate) static CPUS: &[&Cpu] = &[
    &sme::ARM_SME2,
    &sme::ARM_SME,
    &neon::ARM_NEON,
    &power::PPC_MMA,
    &x86::X86,
];

/// All that the passes know of a CPU target.
pub(crate) struct Cpu {
    /// What `--target` calls it.
    pub name: &'static str,
    pub architecture: &'static Architecture,
    /// The features without which a CPU can't be one of this target's.
    pub required: &'static [&'static str],
    /// The CPU where the user names none, and what is added to its features.
    pub baseline: (&'static str, &'static [&'static str]),
    /// Whether the system of a triple lets a program use a feature.
    pub system_allows: fn(&str, &str) -> bool,
    pub matrix_engine: Option<MatrixEngine>,
    /// The first whose features the CPU has is used.
    pub vector_units: &'static [&'static VectorUnit],
    /// Its caches, where they aren't those that usually go with the vector unit.
    pub caches: Option<Caches>,
    pub passes: Passes,
    pub to_llvm: ToLlvm,
}

/// What a target adds to `matrix-opt`.
pub(crate) struct Passes {
    /// These keep their names and options, and `--help` lists them.
    pub main: &'static [&'static Pass],
    pub steps: &'static [&'static Pass],
    pub option: Option<EngineOption>,
}

impl Passes {
    pub const NONE: Self = Self {
        main: &[],
        steps: &[],
        option: None,
    };
}

/// The option of `convert-vector-to-llvm` that chooses a target's engine.
pub(crate) struct EngineOption {
    pub names: [&'static str; 2],
    /// Whether an op that is no contraction needs the module lowered to loops as well.
    pub needs_lowering: fn(Op) -> bool,
    /// The passes round upstream's conversion.
    pub before: fn() -> Pipeline,
    pub after: fn() -> Pipeline,
}

/// An engine that a contraction gets a remark for missing.
pub(crate) struct MatrixEngine {
    pub name: &'static str,
    /// Parts of one table.
    pub instructions: &'static [&'static [Instruction]],
    pub signs: Signs,
    pub plan: fn(Choice, Caches) -> Plan,
    pub one_row: Option<OneRow>,
}

/// An engine's kernel for one row times weights that are packed beforehand.
pub(crate) struct OneRow {
    pub instructions: &'static [Instruction],
    pub plan: fn(Choice, Caches) -> Plan,
}

/// A target's own part of the way to the LLVM dialect.
pub(crate) struct ToLlvm {
    /// The passes that run once linalg is gone, and those that run before the conversion itself.
    pub early: fn(big_endian: bool) -> Pipeline,
    pub late: fn(big_endian: bool) -> Pipeline,
    /// The passes that run on the finished LLVM dialect.
    pub last: fn() -> Pipeline,
    /// For upstream's `convert-vector-to-llvm`.
    pub vector_options: &'static str,
    pub bf16: fn(&Subtarget) -> Bf16,
    /// Whether one instruction gives a maximum that is NaN if an operand is.
    pub has_ieee_extrema: bool,
    /// Why it can't take an op or an intrinsic of this name, though its architecture has it.
    pub refusal: fn(&Subtarget, &str) -> Option<String>,
}

/// How LLVM is given values of `bf16`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bf16 {
    Native,
    Integers,
    /// As integers, but passed to functions as `f16` is.
    IntegersPassedAsF16,
}

impl ToLlvm {
    pub const PLAIN: Self = Self {
        early: |_| pipeline![],
        late: |_| pipeline![],
        last: Pipeline::default,
        vector_options: "",
        bf16: |_| Bf16::Native,
        has_ieee_extrema: false,
        refusal: |_, _| None,
    };
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
