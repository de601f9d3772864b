//! The processor that each CPU target stands for.

use super::{OptLevel, c_string, codegen::TargetMachine, take_message};
use llvm_sys::target_machine::*;
use matrix_dialects::{Builder, Failed, Op, melior::ir::Module, run_pipeline};
use matrix_passes::to_llvm::LOWER_TO_LLVM;
use matrix_runtime::cpu::detectable_features;
use std::ffi::CStr;

/// A CPU target as LLVM knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    target: &'static str,
    triple: String,
    cpu: String,
    features: String,
    /// Whether the module was lowered for big-endian Power's older ABI.
    is_elf_v1: bool,
}

/// What keeps a call from harming its host.
#[derive(Clone, Copy, Debug)]
pub struct Safety {
    /// Whether sizes, indices and divisions are checked.
    pub checks: bool,
    /// Whether calls from C wait for each other.
    pub serialises: bool,
}

/// The features of x86 that code generation uses unasked, and that the runtime can't detect.
const UNDETECTABLE: &[&str] = &[
    "avx10.1",
    "avx10.2",
    "ccmp",
    "cf",
    "egpr",
    "fma4",
    "ndd",
    "nf",
    "ppx",
    "push2pop2",
    "xop",
    "zu",
];

struct Row {
    target: &'static str,
    /// The default triple. Another may differ in anything but the architecture.
    triple: &'static str,
    architectures: &'static [&'static str],
    cpu: &'static str,
    features: &'static str,
}

// There is no `+sve`: Apple's cores have SVE only in streaming mode.
const CROSS_TARGETS: &[Row] = &[
    Row {
        target: "arm-sme",
        triple: "aarch64-unknown-linux-gnu",
        architectures: &["aarch64", "arm64"],
        cpu: "generic",
        features: "+neon,+sme,+sme-f64f64,+sme-i16i64",
    },
    Row {
        target: "arm-sme2",
        triple: "aarch64-unknown-linux-gnu",
        architectures: &["aarch64", "arm64"],
        cpu: "generic",
        features: "+neon,+sme,+sme-f64f64,+sme-i16i64,+sme2",
    },
    Row {
        target: "ppc-mma",
        triple: "powerpc64le-unknown-linux-gnu",
        architectures: &["powerpc64le", "ppc64le", "powerpc64", "ppc64"],
        cpu: "pwr10",
        features: "+mma",
    },
];

impl Machine {
    /// The machine of `arm-sme`, `arm-sme2`, `ppc-mma` or `native`, with its own triple or the one given.
    pub fn new(target: &str, triple: Option<&str>) -> Result<Self, String> {
        let (mut machine, architectures) =
            match CROSS_TARGETS.iter().find(|row| row.target == target) {
                Some(row) => {
                    let (triple, cpu, features) =
                        (row.triple.into(), row.cpu.into(), row.features.into());
                    (
                        Self {
                            target: row.target,
                            triple,
                            cpu,
                            features,
                            is_elf_v1: false,
                        },
                        row.architectures,
                    )
                }
                None if target == "native" => (Self::host(), &[][..]),
                None => return Err(format!("'{target}' is not a CPU target")),
            };
        if let Some(given) = triple {
            let (own, architecture) = (
                machine.architecture(),
                given.split('-').next().unwrap_or_default(),
            );
            if architecture != own && !architectures.contains(&architecture) {
                return Err(format!(
                    "the triple '{given}' doesn't suit {target}, which is for {own}"
                ));
            }
            // SAFETY: LLVM reads a C string and returns a new one.
            machine.triple =
                unsafe { take_message(LLVMNormalizeTargetTriple(c_string(given).as_ptr())) };
            machine.check_system(given)?;
        }
        Ok(machine)
    }

    /// This machine as a module's own triple and data layout want it. If `is_chosen`, the user has
    /// given this machine's triple, and the module may not contradict it.
    pub fn for_module(self, module: Op, is_chosen: bool) -> Result<Self, Failed> {
        let stated = |name| {
            module
                .attribute(name)?
                .string()
                .filter(|text| !text.is_empty())
        };
        let mut machine = self;
        if let Some(triple) = stated("llvm.target_triple") {
            let own = Self::new(machine.target, Some(&triple)).map_err(|why| {
                module.error(format!("the module has a triple of its own, and {why}"))
            })?;
            if !is_chosen {
                machine = own;
            } else if !machine.agrees_with(&own) {
                return Err(module.error(format!(
                    "the triple '{}' contradicts the module's own, '{triple}'",
                    machine.triple
                )));
            }
        }
        let Some(layout) = stated("llvm.data_layout") else {
            return Ok(machine);
        };
        let has = |entry| layout.split('-').any(|it| it == entry);
        if has("E") != machine.is_big_endian() {
            return Err(module.error(format!(
                "the module's data layout has another byte order than the triple '{}'",
                machine.triple
            )));
        }
        // Only that ABI has function descriptors, which are aligned so.
        machine.is_elf_v1 = machine.is_power() && has("Fi64");
        Ok(machine)
    }

    /// Whether code for the two can mix. The vendor doesn't matter, nor what either leaves open.
    fn agrees_with(&self, other: &Self) -> bool {
        let mut parts = self.triple.split('-').zip(other.triple.split('-')).skip(2);
        self.is_big_endian() == other.is_big_endian()
            && parts
                .all(|(x, y)| x.starts_with(y) || y.starts_with(x) || [x, y].contains(&"unknown"))
    }

    fn host() -> Self {
        // SAFETY: each returns a new string.
        let [triple, cpu, features] = unsafe {
            [
                LLVMGetDefaultTargetTriple(),
                LLVMGetHostCPUName(),
                LLVMGetHostCPUFeatures(),
            ]
            .map(|it| take_message(it))
        };
        // LLVM lists the features in the order of a hash table.
        let mut features: Vec<&str> = features.split(',').collect();
        features.sort_unstable_by_key(|feature| (feature.starts_with('+'), *feature));
        Self {
            target: "native",
            triple,
            cpu,
            features: features.join(","),
            is_elf_v1: false,
        }
    }

    /// Objects, their support routines and their calling convention are ELF's, with 64-bit pointers.
    fn check_system(&self, given: &str) -> Result<(), String> {
        let parts: Vec<&str> = self.triple.split('-').collect();
        let is_elf = parts.get(2).is_none_or(|system| {
            ["linux", "freebsd", "none", "unknown"]
                .iter()
                .any(|it| system.starts_with(it))
        });
        let is_lp64 = |part: &&str| {
            !part.ends_with("32") && !["coff", "goff", "macho", "wasm", "xcoff"].contains(part)
        };
        if is_elf && parts.iter().all(is_lp64) {
            return Ok(());
        }
        Err(format!(
            "the triple '{given}' is not supported: code is generated for 64-bit ELF systems"
        ))
    }

    /// This machine with only the features that a loader can check, and those of them that it has.
    pub fn for_saving(&self) -> (Self, Vec<String>) {
        let own = Vec::from_iter(
            self.features
                .split(',')
                .filter_map(|it| it.strip_prefix('+')),
        );
        let dropped = own.iter().filter(|it| UNDETECTABLE.contains(it));
        let features = dropped.fold(self.features.clone(), |all, it| format!("{all},-{it}"));
        let needed = detectable_features().into_iter().map(|(name, _)| name);
        let needed = needed.filter(|name| self.target == "native" && own.contains(name));
        (
            Self {
                features,
                ..self.clone()
            },
            needed.map(String::from).collect(),
        )
    }

    /// As `std::env::consts::ARCH` has it.
    pub fn rust_architecture(&self) -> &str {
        match self.architecture() {
            _ if self.is_power() => "powerpc64",
            "arm64" => "aarch64",
            other => other,
        }
    }

    pub fn triple(&self) -> &str {
        &self.triple
    }

    pub fn cpu(&self) -> &str {
        &self.cpu
    }

    /// As LLVM spells them: `+neon,+sme`.
    pub fn features(&self) -> &str {
        &self.features
    }

    pub(super) fn architecture(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    pub(super) fn is_sme(&self) -> bool {
        self.target.starts_with("arm-sme")
    }

    pub(super) fn is_power(&self) -> bool {
        self.architecture().starts_with("powerpc64") || self.architecture().starts_with("ppc64")
    }

    pub(super) fn power_abi(&self) -> &'static CStr {
        if self.is_elf_v1 { c"elfv1" } else { c"elfv2" }
    }

    pub fn is_big_endian(&self) -> bool {
        matches!(
            self.architecture(),
            "powerpc64" | "ppc64" | "aarch64_be" | "s390x"
        )
    }

    /// Lowers all that is left in a module to the LLVM dialect, which stock `mlir-translate` accepts.
    pub fn lower(
        &self,
        module: &mut Module,
        Safety { checks, serialises }: Safety,
    ) -> Result<(), Failed> {
        Builder::edit(module, |b, root| {
            // The exporter folds constants by the layout, so it must know the byte order.
            let layout = TargetMachine::new(self, OptLevel::O0)
                .map_err(|error| root.error(error))?
                .data_layout();
            root.remove_attribute("dlti.dl_spec");
            root.set_attribute("llvm.data_layout", b.string_attr(&layout));
            root.set_attribute("llvm.target_triple", b.string_attr(&self.triple));
            Ok(())
        })?;
        let (pass, target, big_endian) = (LOWER_TO_LLVM.name, self.target, self.is_big_endian());
        run_pipeline(
            module,
            &format!(
                "{pass}{{target={target} big-endian={big_endian} safe-calls checks={checks} serialise={serialises}}}"
            ),
        )
    }
}
