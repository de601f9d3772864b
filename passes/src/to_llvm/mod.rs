//! The last part of the way on a CPU: from whatever is left to the LLVM dialect alone.

mod allocas;
mod bf16;
mod bytes;
mod failure;
mod frames;
mod long_blocks;
mod math;
mod schedule;
mod support;
mod vectors;

pub use failure::{STATUS_IN_FRAME, STATUS_PREFIX};
pub(crate) use schedule::ERASE_SCHEDULE;
pub(crate) use vectors::chooses_row_at_run_time;

use crate::{
    byte_order::is_big_endian,
    checks::{CHECK_BODIES, HOIST_CHECKS},
    cpu::{Bf16, Subtarget},
    exports::{CHOOSE_EXPORTS, FINISH_WRAPPERS},
    memory::EXPAND_VIEWS,
    option,
    prepare::{BUFFERIZE, DECOMPOSE, before_folding},
    sme,
};
use matrix_dialects::{
    Failed, Op, OpName, Options, Pass, PassBody, Pipeline, arith, builtin, cf, memref, pipeline,
    scf, tensor, upstream_vector_to_llvm,
};
use std::collections::HashSet;

pub(crate) static PASSES: &[&Pass] = &[
    &allocas::HOIST_ALLOCAS,
    &bf16::SOFTEN_BF16,
    &bytes::WIDEN_TO_BYTES,
    &failure::KEEP_ASSERTIONS,
    &failure::RETURN_FAILURES,
    &frames::BOUND_FRAMES,
    &long_blocks::SPLIT_LONG_BLOCKS,
    &math::KEEP_EXTREMA,
    &math::REPAIR_MATH,
    &schedule::ERASE_SCHEDULE,
    &support::CHECK_LOWERED,
    &vectors::LEGALIZE_VECTORS,
];

pub static LOWER_TO_LLVM: Pass = Pass {
    name: "matrix-lower-to-llvm",
    summary: "Lower everything to the LLVM dialect for a CPU target, with C wrappers",
    options: &[
        &option::TARGET,
        &option::TRIPLE,
        &option::CPU,
        &option::FEATURES,
        &option::BIG_ENDIAN,
        &option::CHECKS,
        &option::SAFE_CALLS,
        &option::SERIALISE,
    ],
    body: PassBody::Pipeline(pipeline),
};

/// Leaves loops round accesses to strided buffers, and vector ops of few kinds.
pub(crate) fn to_loops() -> Pipeline {
    pipeline![
        "convert-linalg-to-loops",
        "affine-expand-index-ops",
        "lower-affine",
        "func.func(lower-vector-mask)",
        &vectors::LEGALIZE_VECTORS,
        &bytes::WIDEN_TO_BYTES,
        "func.func(lower-vector-multi-reduction)",
        "upstream-simplify-vectors"
    ]
}

/// Leaves transfers of one dimension, and no views of buffers.
pub(crate) fn to_single_rows() -> Pipeline {
    pipeline![
        "convert-vector-to-scf{lower-scalable}",
        &EXPAND_VIEWS,
        "lower-affine",
        &allocas::HOIST_ALLOCAS
    ]
}

/// Passes for ops that few modules have, and that no earlier step makes.
fn rarely_needed(names: &HashSet<OpName>) -> Pipeline {
    use matrix_dialects::math::{EXPM1, FPOWI, IPOWI};
    let has = |ops: &[OpName]| ops.iter().any(|it| names.contains(it));
    let has_dialect = |dialect| names.iter().any(|it| it.dialect() == dialect);
    let needs_repair = has_dialect("complex")
        || has(&[arith::MULSI_EXTENDED, arith::MULUI_EXTENDED, EXPM1, FPOWI]);
    pipeline![
        has_dialect("arm_neon").then_some("arm-neon-2d-to-intr"),
        // A named op must keep its own body.
        has_dialect("complex")
            .then(|| pipeline!["linalg-generalize-named-ops", "convert-complex-to-standard"]),
        needs_repair.then_some(&math::REPAIR_MATH),
        has(&[FPOWI, IPOWI]).then_some("convert-math-to-funcs{min-width-of-fpowi-exponent=33}"),
        has(&[memref::ATOMIC_RMW, memref::RESHAPE, tensor::RESHAPE]).then_some("memref-expand"),
        has(&[memref::REALLOC]).then_some("expand-realloc"),
        has(&[scf::FORALL]).then_some("scf-forall-to-for"),
        has_dialect("transform").then_some("test-transform-dialect-erase-schedule"),
    ]
}

fn pipeline(module: Op, options: &Options) -> Result<Pipeline, Failed> {
    if !module.is(builtin::MODULE) {
        return Err(module.error("only a whole module can be lowered to LLVM"));
    }
    let target = Subtarget::from_options(options).map_err(|e| module.error(e))?;
    let own = &target.description.to_llvm;
    let big_endian = is_big_endian(module, options);
    let (checks, safe_calls) = (
        options.flag(option::CHECKS),
        options.flag(option::SAFE_CALLS),
    );
    let ops = module.walk();
    support::check_supports(&target, &ops)?;
    let names: HashSet<_> = ops.iter().map(|op| op.name()).collect();
    let can_fail = checks || safe_calls || names.contains(&cf::ASSERT);
    // A buffer that a call has stored may be wanted by the next call.
    let stores_buffer = |op: &Op| op.is(memref::STORE) && op.operand(0).ty().is_memref();
    let return_failures = (failure::RETURN_FAILURES.with(option::SAFE_CALLS, safe_calls))
        .with(option::SERIALISE, options.flag(option::SERIALISE))
        .with(option::BUFFERS_ESCAPE, ops.iter().any(stores_buffer));
    let bf16_form = (own.bf16)(&target);
    let soften_bf16 =
        bf16::SOFTEN_BF16.with(option::PASS_AS_F16, bf16_form == Bf16::IntegersPassedAsF16);
    // By default a mask's bound is cut to 32 bits, which enables lanes that lie far outside.
    let vector_options = format!("force-32bit-vector-indices=false {}", own.vector_options);
    Ok(pipeline![
        before_folding(module),
        &BUFFERIZE,
        &DECOMPOSE,
        rarely_needed(&names),
        checks.then(|| pipeline![&CHECK_BODIES, "convert-linalg-to-loops", &HOIST_CHECKS]),
        to_loops(),
        (ops.iter().copied().any(math::rounds_twice)).then_some(&math::REPAIR_MATH),
        &sme::UPGRADE_ATTRIBUTES,
        (own.early)(big_endian),
        own.has_ieee_extrema.then_some(&math::KEEP_EXTREMA),
        to_single_rows(),
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        "arith-expand",
        (own.late)(big_endian),
        safe_calls.then_some(&frames::BOUND_FRAMES),
        can_fail.then(|| failure::KEEP_ASSERTIONS.with(option::CHECKS, checks)),
        &CHOOSE_EXPORTS,
        &long_blocks::SPLIT_LONG_BLOCKS,
        "convert-scf-to-cf",
        upstream_vector_to_llvm(&vector_options),
        can_fail.then_some("finalize-memref-to-llvm{use-generic-functions}"),
        "convert-to-llvm",
        "reconcile-unrealized-casts",
        &support::CHECK_LOWERED,
        &FINISH_WRAPPERS,
        can_fail.then_some(return_failures),
        (bf16_form != Bf16::Native).then(|| pipeline![soften_bf16, "convert-arith-to-llvm"]),
        (own.last)(),
        &sme::EXPORT
    ])
}
