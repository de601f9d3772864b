//! The registry of targets, and the passes that take a target by name.

mod vector_to_llvm;

pub use vector_to_llvm::VECTOR_TO_LLVM;

use crate::{
    canonicalize::CANONICALIZE,
    cpu,
    cse::CSE,
    memory::EXPAND_VIEWS,
    option,
    polynomials::EXPAND_MATH,
    prepare::{PREPARE, before_folding},
    target::Target,
    to_llvm::ERASE_SCHEDULE,
    vulkan,
};
use matrix_dialects::{Failed, Op, Options, Pass, PassBody, Pipeline, pipeline};

pub static LOWER_CONTRACTIONS: Pass = Pass {
    name: "matrix-lower-contractions",
    summary: "Replace every contraction with a kernel for a target's engine",
    options: option::OF_TARGETS,
    body: PassBody::Pipeline(pipeline),
};

pub static TO_COOP_MATRIX: Pass = Pass {
    name: "convert-vector-to-coop-matrix",
    summary: "Turn functions into SPIR-V kernels on cooperative matrices, with a launch plan",
    options: &[
        &option::DEVICE,
        &option::REQUIRE_ENGINE,
        &option::REPORT,
        &option::PRINT_PLANS,
    ],
    body: PassBody::Pipeline(|_, options| {
        Ok(LOWER_CONTRACTIONS
            .given(options)
            .with(option::TARGET, vulkan::NAME.to_owned())
            .into())
    }),
};

pub static EMIT_KERNELS: Pass = Pass {
    name: "matrix-emit-kernels",
    summary: "Replace the contractions in prepared IR with kernels",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(|b, module, options| {
        chosen(module, options)?.lower(b, module, options)
    }),
};

fn chosen(module: Op, options: &Options) -> Result<&'static dyn Target, Failed> {
    let name = &*options.get(option::TARGET).unwrap_or_default();
    let mut names = Vec::from_iter(cpu::names());
    if names.contains(&name) {
        return Ok(&cpu::AnyCpu);
    } else if name == vulkan::NAME {
        return Ok(&vulkan::Vulkan);
    }
    names.push(vulkan::NAME);
    names.sort_unstable();
    Err(module.error(format!(
        "unknown target '{name}'; the targets are: {}",
        names.join(", ")
    )))
}

fn pipeline(module: Op, options: &Options) -> Result<Pipeline, Failed> {
    let target = chosen(module, options)?;
    let device_memory = target.has_device_memory();
    // On a CPU, the rest of a user's own pipeline would have to lower the assertions.
    let checks = options.get(option::CHECKS).unwrap_or(device_memory);
    let rows = options.flag(option::ROW_KERNELS);
    let blocks_attention = rows && !device_memory;
    let lowering = pipeline![
        blocks_attention.then(|| pipeline!["convert-elementwise-to-linalg", &cpu::FIND_ATTENTION]),
        PREPARE
            .with(option::DEVICE_MEMORY, device_memory)
            .with(option::CHECKS, checks)
            .with(option::FUSE, rows),
        blocks_attention.then(|| cpu::BLOCK_ATTENTION.given(options)),
        // A call to libm takes one lane at a time, and has to leave SME's streaming mode.
        (!device_memory).then(|| pipeline![&EXPAND_MATH, "upstream-approximate-tanh"]),
        EMIT_KERNELS.given(options),
        // A temporary that a row kernel has done without goes once nothing asks for its strides.
        rows.then_some(&EXPAND_VIEWS),
        &CANONICALIZE,
        &CSE,
        rows.then(|| cpu::PLAN_WORKSPACE.with(option::CHECKS, checks))
    ];
    Ok(pipeline![
        // On a CPU, a script stays until the module is lowered to LLVM, so it can still be applied.
        device_memory.then_some(&ERASE_SCHEDULE),
        before_folding(module),
        target.pipeline(lowering, options)
    ])
}
