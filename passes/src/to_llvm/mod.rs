//! The last part of the way on a CPU: from whatever is left to the LLVM dialect alone.

mod allocas;
mod bf16;
mod bytes;
mod failure;
mod frames;
mod functions;
mod long_blocks;
mod math;
mod schedule;
mod support;
mod vector_to_llvm;
mod vectors;

pub use failure::{STATUS_IN_FRAME, STATUS_PREFIX};
pub use functions::{C_WRAPPER_PREFIX, FINISH_WRAPPERS};
pub(crate) use schedule::ERASE_SCHEDULE;

use crate::{
    checks::{CHECK_BODIES, HOIST_CHECKS},
    cpu::{Bf16, Subtarget},
    ppc_mma,
    prepare::{BUFFERIZE, DECOMPOSE, before_folding},
    sme,
};
use matrix_dialects::{Failed, Op, Options, Pass, PassBody, UPSTREAM_VECTOR_TO_LLVM};
use std::collections::HashSet;

pub(crate) static PASSES: &[&Pass] = &[
    &LOWER_TO_LLVM,
    &allocas::HOIST_ALLOCAS,
    &bf16::SOFTEN_BF16,
    &bytes::WIDEN_TO_BYTES,
    &failure::KEEP_ASSERTIONS,
    &failure::RETURN_FAILURES,
    &frames::BOUND_FRAMES,
    &functions::CHOOSE_EXPORTS,
    &FINISH_WRAPPERS,
    &long_blocks::SPLIT_LONG_BLOCKS,
    &math::KEEP_EXTREMA,
    &math::REPAIR_MATH,
    &schedule::ERASE_SCHEDULE,
    &support::CHECK_LOWERED,
    &vector_to_llvm::VECTOR_TO_LLVM,
    &vectors::LEGALIZE_VECTORS,
];

pub static LOWER_TO_LLVM: Pass = Pass {
    name: "matrix-lower-to-llvm",
    summary: "Lower everything to the LLVM dialect for a CPU target, with C wrappers",
    options: &[
        "target",
        "triple",
        "cpu",
        "features",
        "big-endian",
        "checks",
        "safe-calls",
        "serialise",
    ],
    body: PassBody::Pipeline(pipeline),
};

/// Leaves loops round accesses to strided buffers, and vector ops of few kinds.
fn to_loops() -> String {
    [
        "convert-linalg-to-loops,affine-expand-index-ops,lower-affine,func.func(lower-vector-mask)",
        vectors::LEGALIZE_VECTORS.name,
        bytes::WIDEN_TO_BYTES.name,
        "func.func(lower-vector-multi-reduction),upstream-simplify-vectors",
    ]
    .join(",")
}

/// Leaves transfers of one dimension, and no views of buffers.
fn to_single_rows() -> String {
    let hoist = allocas::HOIST_ALLOCAS.name;
    format!("convert-vector-to-scf{{lower-scalable}},matrix-expand-views,lower-affine,{hoist}")
}

/// Passes for ops that few modules have, and that no earlier step makes.
const RARELY_NEEDED: &[(&[&str], &str)] = &[
    (&["arm_neon.2d"], "arm-neon-2d-to-intr"),
    // A named op must keep its own body.
    (
        &["complex."],
        "linalg-generalize-named-ops,convert-complex-to-standard",
    ),
    (
        &[
            "arith.mulsi_extended",
            "arith.mului_extended",
            "complex.",
            "math.expm1",
            "math.fpowi",
        ],
        math::REPAIR_MATH.name,
    ),
    (
        &["math.fpowi", "math.ipowi"],
        "convert-math-to-funcs{min-width-of-fpowi-exponent=33}",
    ),
    (
        &["memref.atomic_rmw", "memref.reshape", "tensor.reshape"],
        "memref-expand",
    ),
    (&["memref.realloc"], "expand-realloc"),
    (&["scf.forall"], "scf-forall-to-for"),
    (&["transform."], "test-transform-dialect-erase-schedule"),
];

fn pipeline(module: Op, options: &Options) -> Result<String, Failed> {
    if !module.is("builtin.module") {
        return Err(module.error("only a whole module can be lowered to LLVM"));
    }
    let target = Subtarget::from_options(options).map_err(|e| module.error(e))?;
    let own = &target.description.to_llvm;
    let big_endian = ppc_mma::is_big_endian(module, options)?;
    let flag = |name| options.flag(name).map_err(|e| module.error(e));
    let (checks, safe_calls) = (flag("checks")?, flag("safe-calls")?);
    let ops = module.walk();
    support::check_supports(&target, &ops)?;
    let names: HashSet<&str> = ops.iter().map(|op| op.name()).collect();
    let has = |prefix: &&str| names.iter().any(|name| name.starts_with(prefix));

    let mut steps: Vec<String> = vec![
        before_folding(module),
        BUFFERIZE.name.into(),
        DECOMPOSE.name.into(),
    ];
    steps.extend(
        RARELY_NEEDED
            .iter()
            .filter(|(prefixes, _)| prefixes.iter().any(has))
            .map(|&(_, pass)| pass.into()),
    );
    if checks {
        steps.push(format!(
            "{},convert-linalg-to-loops,{}",
            CHECK_BODIES.name, HOIST_CHECKS.name
        ));
    }
    steps.extend([to_loops(), sme::UPGRADE_ATTRIBUTES.name.into()]);
    steps.extend((own.early)(big_endian));
    steps.extend(own.has_ieee_extrema.then(|| math::KEEP_EXTREMA.name.into()));
    steps.extend([
        to_single_rows(),
        "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm".into(),
        "arith-expand".into(),
    ]);
    steps.extend((own.late)(big_endian));
    let can_fail = checks || safe_calls || names.contains("cf.assert");
    steps.extend(safe_calls.then(|| frames::BOUND_FRAMES.name.into()));
    steps.extend(can_fail.then(|| format!("{}{{checks={checks}}}", failure::KEEP_ASSERTIONS.name)));
    steps.extend([
        functions::CHOOSE_EXPORTS.name.into(),
        long_blocks::SPLIT_LONG_BLOCKS.name.into(),
        "convert-scf-to-cf".into(),
        // By default a mask's bound is cut to 32 bits, which enables lanes that lie far outside.
        format!(
            "{UPSTREAM_VECTOR_TO_LLVM}{{force-32bit-vector-indices=false {}}}",
            own.vector_options
        ),
    ]);
    steps.extend(can_fail.then(|| "finalize-memref-to-llvm{use-generic-functions}".into()));
    steps.extend([
        "convert-to-llvm,reconcile-unrealized-casts".into(),
        support::CHECK_LOWERED.name.into(),
        FINISH_WRAPPERS.name.into(),
    ]);
    if can_fail {
        // A buffer that a call has stored may be wanted by the next call.
        let stores_buffer = |op: &Op| op.is("memref.store") && op.operand(0).ty().is_memref();
        steps.push(format!(
            "{}{{safe-calls={safe_calls} serialise={} buffers-escape={}}}",
            failure::RETURN_FAILURES.name,
            flag("serialise")?,
            ops.iter().any(stores_buffer),
        ));
    }
    if own.bf16 != Bf16::Native {
        let (soften, has_bf16_abi) = (
            bf16::SOFTEN_BF16.name,
            own.bf16 == Bf16::IntegersPassedAsF16,
        );
        steps.push(format!("{soften}{{pass-as-f16={has_bf16_abi}}}"));
    }
    steps.extend(own.last.iter().map(|pass| pass.name.into()));
    steps.push(sme::EXPORT.name.into());
    Ok(steps.join(","))
}
