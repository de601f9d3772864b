//! The processors that code is compiled for, and whether this machine is one.

use std::env::consts::ARCH;
use std::fs;

/// A kind of processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cpu {
    /// This machine's.
    Host,
    /// AArch64 with SME.
    ArmSme,
    /// AArch64 with SME2.
    ArmSme2,
    /// Little-endian Power10.
    Power10,
    /// Big-endian Power10, for which programs are linked without a C library.
    Power10BigEndian,
}

impl Cpu {
    /// Whether this machine runs such code without an emulator.
    pub fn is_host(self) -> bool {
        let has = |architecture, names: &[&str]| {
            let info = || fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
            ARCH == architecture
                && info()
                    .split([' ', '\n', ','])
                    .any(|word| names.contains(&word))
        };
        let power10 = || has("powerpc64", &["POWER10", "Power11", "POWER11"]);
        match self {
            Self::Host => true,
            Self::ArmSme => has("aarch64", &["sme"]),
            Self::ArmSme2 => has("aarch64", &["sme2"]),
            Self::Power10 => cfg!(target_endian = "little") && power10(),
            Self::Power10BigEndian => cfg!(target_endian = "big") && power10(),
        }
    }
}
