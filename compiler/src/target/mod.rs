//! The machines that code is compiled for. Each architecture's steps inside LLVM are a module here.

mod arm;
mod divisions;
mod power;
mod x86;

use std::{fmt, str::FromStr};

use matrix_dialects::Failed;
use matrix_passes::{Choices, Subtarget};

use crate::{
    Error,
    llvm::{self, Machine, isa::Isa},
    melior::{Context, ir::Module},
};

/// A translation has no target, so it takes the steps of them all, in this order.
static ISAS: &[&dyn Isa] = &[&arm::Arm, &power::Power, &x86::X86];

/// A machine to compile for. It prints and parses as `--target` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// AArch64 with SME, at any streaming vector length.
    ArmSme,
    /// AArch64 with SME2.
    ArmSme2,
    /// Power10 with MMA.
    PpcMma,
    /// A Vulkan 1.3 device, with `VK_KHR_cooperative_matrix` if it has that.
    Vulkan,
    /// The best of the CPU targets for this machine, with all that its CPU has.
    Native,
    /// AArch64 with NEON.
    ArmNeon,
    /// x86-64.
    X86,
}

impl Target {
    /// Every target.
    pub const ALL: &[Self] = &[
        Self::ArmSme,
        Self::ArmSme2,
        Self::PpcMma,
        Self::Vulkan,
        Self::Native,
        Self::ArmNeon,
        Self::X86,
    ];

    /// What `--target` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ArmSme => "arm-sme",
            Self::ArmSme2 => "arm-sme2",
            Self::PpcMma => "ppc-mma",
            Self::Vulkan => "vulkan",
            Self::Native => "native",
            Self::ArmNeon => "arm-neon",
            Self::X86 => "x86",
        }
    }

    /// For a CPU target.
    pub(crate) fn machine(self, choices: Choices) -> Result<Machine, Error> {
        let subtarget = Subtarget::new(self.name(), choices).map_err(Error::Usage)?;
        let isa = ISAS.iter().find(|it| subtarget.is_for(it.architecture()));
        Ok(Machine::new(
            subtarget,
            *isa.expect("every architecture is in the list"),
        ))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|target| target.name() == name);
        found.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|target| target.name()).collect();
            Error::Usage(format!(
                "unknown target '{name}'; the targets are: {}",
                names.join(", ")
            ))
        })
    }
}

/// Translates the LLVM dialect and each architecture's own ops to LLVM IR text.
pub fn export_llvm_text(module: &mut Module) -> Result<String, Failed> {
    llvm::export_text(module, ISAS)
}

/// Translates LLVM IR text or bitcode to MLIR. Diagnostics call the source `name`.
pub fn import_llvm<'c>(
    context: &'c Context,
    source: &[u8],
    name: &str,
) -> Result<Module<'c>, Failed> {
    llvm::import(context, source, name, ISAS)
}
