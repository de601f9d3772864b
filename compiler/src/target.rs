//! The machines that code is compiled for.

use std::{fmt, str::FromStr};

use crate::Error;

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
