//! Refuses what a machine can't run, where LLVM would abort on it or give no location.

use crate::sme;
use matrix_dialects::{Failed, Op, Pass, PassBody};
use std::env::consts::ARCH;

pub static CHECK_LOWERED: Pass = Pass {
    name: "matrix-check-lowered",
    summary: "Refuse any op that has no translation to LLVM IR",
    options: &[],
    body: PassBody::Rewrite(|_, module, _| check_lowered(module)),
};

/// The matrix engine of a CPU target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Engine {
    Sme { version: u8 },
    Mma,
    None,
}

/// How the names of an architecture's own ops and intrinsics start.
const ARCHITECTURES: &[(&str, &[&str])] = &[
    (
        "aarch64",
        &["arm_neon.", "arm_sme.", "arm_sve.", "llvm.aarch64."],
    ),
    ("powerpc64", &["ppc_mma.", "llvm.ppc."]),
    ("x86_64", &["amx.", "x86vector.", "llvm.x86."]),
    (
        "a GPU",
        &[
            "amdgpu.", "gpu.", "nvgpu.", "nvvm.", "rocdl.", "spirv.", "xegpu.", "xevm.",
        ],
    ),
    (
        "a GPU",
        &[
            "llvm.amdgcn.",
            "llvm.dx.",
            "llvm.nvvm.",
            "llvm.r600.",
            "llvm.spv.",
        ],
    ),
    (
        "another CPU",
        &[
            "llvm.arm.",
            "llvm.bpf.",
            "llvm.hexagon.",
            "llvm.loongarch.",
            "llvm.mips.",
        ],
    ),
    (
        "another CPU",
        &[
            "llvm.riscv.",
            "llvm.s390.",
            "llvm.ve.",
            "llvm.wasm.",
            "llvm.xcore.",
            "vcix.",
        ],
    ),
];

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

const NOT_STREAMING: &[&str] = &[
    "vector.compressstore",
    "vector.expandload",
    "vector.gather",
    "vector.scatter",
];

impl Engine {
    pub fn of_target(target: &str) -> Result<Self, String> {
        match target {
            "arm-sme" => Ok(Self::Sme { version: 1 }),
            "arm-sme2" => Ok(Self::Sme { version: 2 }),
            "ppc-mma" => Ok(Self::Mma),
            "native" => Ok(Self::None),
            _ => Err(format!(
                "unknown CPU target '{target}'; they are: arm-sme, arm-sme2, ppc-mma, native"
            )),
        }
    }

    pub fn architecture(self) -> &'static str {
        match self {
            Self::Sme { .. } => "aarch64",
            Self::Mma => "powerpc64",
            Self::None => ARCH,
        }
    }

    pub fn upstream_vector_options(self) -> &'static str {
        match self.architecture() {
            "aarch64" => "enable-arm-sve",
            "x86_64" => "enable-x86vector",
            _ => "",
        }
    }

    pub fn check_supports(self, ops: &[Op]) -> Result<(), Failed> {
        let refusal = ops
            .iter()
            .find_map(|&op| Some((op, self.why_unsupported(op)?)));
        refusal.map_or(Ok(()), |(op, reason)| Err(op.error(reason)))
    }

    fn why_unsupported(self, op: Op) -> Option<String> {
        let (name, here) = (op.instruction_name(), self.architecture());
        let starts_with =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let home = ARCHITECTURES
            .iter()
            .find(|(_, prefixes)| starts_with(prefixes));
        let is_sme = matches!(self, Self::Sme { .. });
        match home {
            Some(&(home, _)) if home != here => {
                Some(format!("'{name}' is for {home}, but the target is {here}"))
            }
            _ if starts_with(&["arm_sme.", "llvm.aarch64.sme."]) && !is_sme => {
                Some(format!("'{name}' needs the target arm-sme"))
            }
            _ if starts_with(&["ppc_mma."]) && self != Self::Mma => {
                Some(format!("'{name}' needs the target ppc-mma"))
            }
            Some(_)
                if self == (Self::Sme { version: 1 })
                    && SME2_MARKS.iter().any(|mark| name.contains(mark)) =>
            {
                Some(format!("'{name}' needs the target arm-sme2"))
            }
            None if is_sme && NOT_STREAMING.contains(&&*name) && sme::is_scalable(op) => {
                Some(format!("'{name}' has no scalable form in streaming mode"))
            }
            None if here != "aarch64" && sme::is_scalable(op) => Some(format!(
                "scalable vectors need the target arm-sme; {here} has none"
            )),
            _ => None,
        }
    }
}

fn check_lowered(module: Op) -> Result<(), Failed> {
    let translates = |op: &Op| {
        *op == module
            || op.dialect() == "llvm"
            || (op.dialect().starts_with("arm_") && op.name().contains(".intr."))
    };
    let left = module.walk().into_iter().filter(|op| !translates(op));
    // A cast is left only because some other op is, and that one says more.
    match left.min_by_key(|op| op.is("builtin.unrealized_conversion_cast")) {
        None => Ok(()),
        Some(op) if op.is("builtin.module") => {
            Err(op.error("a nested module can't be compiled; move its contents out"))
        }
        Some(op) => {
            let types = op
                .operands()
                .into_iter()
                .chain(op.results())
                .map(|value| value.ty())
                .chain(
                    op.is_function()
                        .then(|| op.signature_types())
                        .into_iter()
                        .flatten(),
                )
                .map(|ty| ty.to_string());
            let types = types.collect::<Vec<_>>().join(", ");
            Err(op.error(format!(
                "'{}' has no lowering to LLVM for ({types})",
                op.name()
            )))
        }
    }
}
