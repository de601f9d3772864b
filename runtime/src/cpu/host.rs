//! The processors that code is compiled for, and whether this machine is one.

use std::env::consts::ARCH;
use std::fs;

use serde::{Deserialize, Serialize};

/// A kind of processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    /// What a machine must have or be, for a message.
    pub(super) fn name(self) -> Option<&'static str> {
        match self {
            Self::Host => None,
            Self::ArmSme => Some("SME"),
            Self::ArmSme2 => Some("SME2"),
            Self::Power10 => Some("little-endian Power10"),
            Self::Power10BigEndian => Some("big-endian Power10"),
        }
    }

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

/// The features that generated code may use unasked, by LLVM's names, and whether this CPU has each.
pub fn detectable_features() -> Vec<(&'static str, bool)> {
    #[allow(
        unused_macros,
        reason = "not every architecture has features to detect"
    )]
    macro_rules! detect {
        ($has:ident: [$($same:tt)*] $($llvm:literal = $rust:tt)*) => {
            vec![$(($same, std::arch::$has!($same)),)* $(($llvm, std::arch::$has!($rust)),)*]
        };
    }
    #[cfg(target_arch = "x86_64")]
    return detect!(is_x86_feature_detected:
        ["adx" "aes" "avx" "avx2" "avx512bf16" "avx512bitalg" "avx512bw" "avx512cd" "avx512dq" "avx512f"
        "avx512fp16" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vl" "avx512vnni" "avx512vpopcntdq"
        "avxifma" "avxneconvert" "avxvnni" "avxvnniint16" "avxvnniint8" "bmi2" "f16c" "fma" "gfni" "lzcnt"
        "movbe" "popcnt" "sse3" "sse4.1" "sse4.2" "sse4a" "ssse3" "tbm" "vpclmulqdq"]
        "bmi" = "bmi1" "cx16" = "cmpxchg16b" "pclmul" = "pclmulqdq");
    #[cfg(target_arch = "aarch64")]
    return detect!(is_aarch64_feature_detected:
        ["bf16" "dotprod" "i8mm" "lse" "rcpc" "rdm" "sha3" "sve" "sve2"]
        "fullfp16" = "fp16" "fp16fml" = "fhm");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Vec::new()
}

pub(super) fn has_feature(name: &str) -> bool {
    detectable_features().contains(&(name, true))
}
