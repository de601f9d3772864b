//! The architectures that code is compiled for, and whether this machine runs some code.

mod arm;
mod power;
mod x86;

use std::{
    env::consts::ARCH,
    fs::File,
    io::{BufRead, BufReader},
    sync::LazyLock,
};

use serde::{Deserialize, Serialize};

pub use {arm::AARCH64, power::POWER, x86::X86_64};

static ARCHITECTURES: &[&Architecture] = &[&AARCH64, &POWER, &X86_64];

#[derive(Debug)]
pub struct Architecture {
    /// As Rust names it.
    pub name: &'static str,
    /// What a triple may start with.
    pub variants: &'static [Variant],
    /// The features that LLVM may use unasked, each with Linux's words for it. Linux lists some not at all.
    pub features: &'static [(&'static str, &'static str)],
    /// How the names of its own ops and intrinsics start.
    pub ops: &'static [&'static str],
    /// The QEMU that runs code with some features, at a streaming vector length if one is given.
    pub emulator: fn(&Requirements, Option<u32>) -> Qemu,
}

/// An architecture in one byte order.
#[derive(Debug)]
pub struct Variant {
    /// The first is the usual one, and starts the default triple.
    pub spellings: &'static [&'static str],
    pub is_big_endian: bool,
    /// Debian's packages with a C library for it, or else the flags that link a program without one.
    pub libraries: Result<&'static str, &'static [&'static str]>,
    /// What QEMU calls it.
    pub qemu: &'static str,
}

#[derive(Debug)]
pub struct Qemu {
    pub oldest: [u32; 2],
    /// The package that has it.
    pub source: &'static str,
    /// The argument of `-cpu`, and the same in words.
    pub model: String,
    pub description: String,
}

impl Architecture {
    pub fn of_triple(triple: &str) -> Option<(&'static Self, &'static Variant)> {
        let spelling = triple.split('-').next()?;
        ARCHITECTURES.iter().find_map(|&architecture| {
            let mut variants = architecture.variants.iter();
            Some((
                architecture,
                variants.find(|it| it.spellings.contains(&spelling))?,
            ))
        })
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        ARCHITECTURES.iter().copied()
    }

    /// Whether a loader can tell that a CPU has this feature.
    pub fn can_detect(&self, feature: &str) -> bool {
        !self.words(feature).is_empty()
    }

    fn words(&self, feature: &str) -> &'static str {
        let entry = self.features.iter().find(|(name, _)| *name == feature);
        entry.map_or("", |(_, words)| words)
    }
}

impl Variant {
    pub fn default_triple(&self) -> String {
        format!("{}-unknown-linux-gnu", self.spellings[0])
    }
}

/// What some code needs of the machine that runs it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Requirements {
    pub triple: String,
    /// As LLVM names them.
    pub features: Vec<String>,
}

/// The words with which Linux describes the first core.
static CPU_INFO: LazyLock<Vec<String>> = LazyLock::new(|| {
    let lines = File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
    let lines = lines.into_iter().flatten().map_while(Result::ok);
    let text = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
    text.split([' ', '\t', ',']).map(String::from).collect()
});

impl Requirements {
    pub fn architecture(&self) -> Option<(&'static Architecture, &'static Variant)> {
        Architecture::of_triple(&self.triple)
    }

    pub fn needs(&self, feature: &str) -> bool {
        self.features.iter().any(|it| it == feature)
    }

    pub fn is_darwin(&self) -> bool {
        is_darwin(&self.triple)
    }

    /// Whether this machine is of the code's architecture and byte order.
    pub fn is_native(&self) -> bool {
        self.architecture().is_some_and(|(architecture, variant)| {
            architecture.name == ARCH && variant.is_big_endian == cfg!(target_endian = "big")
        })
    }

    /// Why this machine can't run the code, if it can't.
    pub fn unmet(&self) -> Option<String> {
        let Some((architecture, _)) = self
            .architecture()
            .filter(|_| self.is_native() && !self.is_darwin())
        else {
            return Some(format!("it is {ARCH}, and the code is for {}", self.triple));
        };
        let is_listed = |word: &str| CPU_INFO.iter().any(|it| it == word);
        let is_missing = |feature: &&str| {
            !architecture
                .words(feature)
                .split_whitespace()
                .any(is_listed)
        };
        let missing = Vec::from_iter(self.features.iter().map(String::as_str).filter(is_missing));
        (!missing.is_empty()).then(|| format!("it lacks {}", missing.join(", ")))
    }
}

/// Whether a triple is for one of Apple's systems, whose objects are Mach-O.
pub fn is_darwin(triple: &str) -> bool {
    let system = triple.split('-').nth(2).unwrap_or_default();
    ["darwin", "macos", "ios"]
        .iter()
        .any(|it| system.starts_with(it))
}
