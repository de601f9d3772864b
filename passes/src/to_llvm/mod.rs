//! The last part of the way on a CPU: from whatever is left to the LLVM dialect alone.

mod allocas;
mod bf16;
mod bytes;
mod functions;
mod support;
mod vector_to_llvm;

pub use functions::C_WRAPPER_PREFIX;

use crate::{
    ppc_mma,
    prepare::{BUFFERIZE, DECOMPOSE},
    sme,
};
use matrix_dialects::{Failed, Op, Options, Pass, PassBody, UPSTREAM_VECTOR_TO_LLVM};
use std::collections::HashSet;
use support::Engine;

pub(crate) static PASSES: &[&Pass] = &[
    &LOWER_TO_LLVM,
    &allocas::HOIST_ALLOCAS,
    &bf16::SOFTEN_BF16,
    &bytes::WIDEN_TO_BYTES,
    &functions::CHOOSE_EXPORTS,
    &functions::FINISH_WRAPPERS,
    &support::CHECK_LOWERED,
    &vector_to_llvm::VECTOR_TO_LLVM,
];

pub static LOWER_TO_LLVM: Pass = Pass {
    name: "matrix-lower-to-llvm",
    summary: "Lower everything to the LLVM dialect for a CPU target, with C wrappers",
    options: &["target", "big-endian"],
    body: PassBody::Pipeline(pipeline),
};

/// Gathers a pipeline, leaving out the passes that the input has no work for.
struct Steps<'c> {
    op_names: HashSet<&'c str>,
    passes: Vec<String>,
}

impl<'c> Steps<'c> {
    fn new(ops: &[Op<'c>]) -> Self {
        let op_names = ops.iter().map(|op| op.name()).collect();
        Self {
            op_names,
            passes: Vec::new(),
        }
    }

    fn add(&mut self, pass: impl Into<String>) {
        self.passes.push(pass.into());
    }

    /// Adds a pass if the name of some op starts with one of the prefixes.
    fn add_for(&mut self, prefixes: &[&str], pass: impl Into<String>) {
        let matches = |name: &&str| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if self.op_names.iter().any(matches) {
            self.add(pass);
        }
    }

    /// Leaves loops round accesses to strided buffers, and vector ops that upstream converts.
    fn add_lowering_to_loops(&mut self) {
        self.add("convert-linalg-to-loops");
        self.add_for(&["affine."], "lower-affine");
        self.add_for(&["vector.mask"], "func.func(lower-vector-mask)");
        self.add(bytes::WIDEN_TO_BYTES.name);
        self.add_for(
            &["vector.multi_reduction"],
            "func.func(lower-vector-multi-reduction)",
        );
        self.add_for(
            &["vector.contract", "vector.scan", "vector.transfer_"],
            "upstream-simplify-vectors",
        );
    }

    fn finish(self) -> String {
        self.passes.join(",")
    }
}

fn pipeline(module: Op, options: &Options) -> Result<String, Failed> {
    if !module.is("builtin.module") {
        return Err(module.error("only a whole module can be lowered to LLVM"));
    }
    let engine = Engine::of_target(options.value("target").unwrap_or("native"))
        .map_err(|e| module.error(e))?;
    let big_endian = options.flag("big-endian").map_err(|e| module.error(e))?;
    let ops = module.walk();
    engine.check_supports(&ops)?;

    let mut steps = Steps::new(&ops);
    steps.add(BUFFERIZE.name);
    steps.add(DECOMPOSE.name);
    steps.add_for(&["memref.realloc"], "expand-realloc");
    steps.add_lowering_to_loops();
    steps.add(sme::UPGRADE_ATTRIBUTES.name);
    match engine {
        Engine::Sme { .. } => {
            steps.add(sme::IMPORT.name);
            steps.add(sme::INSERT_ZA.name);
            steps.add(format!("{}{{whole-program}}", sme::ASSIGN_STATE.name));
            steps.add(sme::LOWER_TILES.name);
        }
        Engine::Mma => {
            steps.add(format!(
                "{}{{big-endian={big_endian}}}",
                ppc_mma::IMPORT.name
            ));
            steps.add(ppc_mma::LEGALIZE.name);
        }
        Engine::None => {}
    }
    steps.add_for(
        &["vector.transfer_", "vector.print"],
        "convert-vector-to-scf{lower-scalable}",
    );
    steps.add_for(&["scf.forall"], "scf-forall-to-for");
    steps.add_for(&["memref.reshape", "memref.atomic_rmw"], "memref-expand");
    steps.add("expand-strided-metadata");
    steps.add_for(&["affine."], "affine-expand-index-ops");
    steps.add("lower-affine");
    steps.add_for(&["complex."], "convert-complex-to-standard");
    steps.add_for(
        &["math.ipowi", "math.fpowi"],
        "convert-math-to-funcs{min-width-of-fpowi-exponent=33}",
    );
    steps.add_for(&["math.clampf"], "math-expand-ops{ops=clampf}");
    steps.add_for(
        &["math."],
        "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm",
    );
    steps.add("arith-expand{include-f4e2m1 include-f8e8m0}");
    steps.add(allocas::HOIST_ALLOCAS.name);
    if engine == Engine::Mma {
        steps.add(format!(
            "{}{{big-endian={big_endian}}}",
            ppc_mma::EXPORT.name
        ));
    }
    steps.add(functions::CHOOSE_EXPORTS.name);
    steps.add_for(&["arm_neon.2d"], "arm-neon-2d-to-intr");
    steps.add("convert-scf-to-cf");
    steps.add(format!(
        "{UPSTREAM_VECTOR_TO_LLVM}{{{}}}",
        engine.upstream_vector_options()
    ));
    steps.add("convert-to-llvm,reconcile-unrealized-casts");
    steps.add(functions::FINISH_WRAPPERS.name);
    if engine.architecture() != "aarch64" {
        let has_bf16_abi = engine.architecture() == "x86_64";
        steps.add(format!(
            "{}{{keep-signatures={has_bf16_abi}}},convert-arith-to-llvm",
            bf16::SOFTEN_BF16.name
        ));
    }
    steps.add(sme::EXPORT.name);
    steps.add(support::CHECK_LOWERED.name);
    Ok(steps.finish())
}
