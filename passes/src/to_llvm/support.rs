//! Refuses what a machine can't run, where LLVM would abort on it or give no location.

use crate::{cpu::Subtarget, sme};
use matrix_dialects::{Failed, Op, OpName, Pass, PassBody, builtin, vector};
use matrix_runtime::machine::{AARCH64, Architecture};

pub static CHECK_LOWERED: Pass = Pass {
    name: "matrix-check-lowered",
    summary: "Refuse any op that has no translation to LLVM IR",
    options: &[],
    body: PassBody::Rewrite(|_, module, _| check_lowered(module)),
};

/// How the names of ops and intrinsics start that no CPU target has.
const OTHER_MACHINES: &[(&str, &[&str])] = &[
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

const NOT_STREAMING: &[OpName] = &[
    vector::COMPRESSSTORE,
    vector::EXPANDLOAD,
    vector::GATHER,
    vector::SCATTER,
];

pub(super) fn check_supports(target: &Subtarget, ops: &[Op]) -> Result<(), Failed> {
    let refusal = ops
        .iter()
        .find_map(|&op| Some((op, why_unsupported(target, op)?)));
    refusal.map_or(Ok(()), |(op, reason)| Err(op.error(reason)))
}

fn why_unsupported(target: &Subtarget, op: Op) -> Option<String> {
    let (name, here) = (op.instruction_name(), target.architecture().name);
    let mut homes = Architecture::all()
        .map(|it| (it.name, it.ops))
        .chain(OTHER_MACHINES.iter().copied());
    match homes.find(|(_, prefixes)| prefixes.iter().any(|it| name.starts_with(it))) {
        Some((home, _)) if home != here => {
            Some(format!("'{name}' is for {home}, but the target is {here}"))
        }
        Some(_) => (target.description.to_llvm.refusal)(target, &name),
        None if target.streams() => (op.is_any(NOT_STREAMING) && sme::is_scalable(op))
            .then(|| format!("'{name}' has no scalable form in streaming mode")),
        None if target.has("sve") || !sme::is_scalable(op) => None,
        None if target.is_for(&AARCH64) => {
            Some("scalable vectors need the target arm-sme, or a CPU with SVE".into())
        }
        None => Some(format!(
            "scalable vectors need the target arm-sme; {here} has none"
        )),
    }
}

fn check_lowered(module: Op) -> Result<(), Failed> {
    let translates = |op: &Op| {
        *op == module
            || op.dialect() == "llvm"
            || (op.dialect().starts_with("arm_") && op.name().as_str().contains(".intr."))
    };
    let left = module.walk().into_iter().filter(|op| !translates(op));
    // A cast is left only because some other op is, and that one says more.
    match left.min_by_key(|op| op.is(builtin::UNREALIZED_CONVERSION_CAST)) {
        None => Ok(()),
        Some(op) if op.is(builtin::MODULE) => {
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
