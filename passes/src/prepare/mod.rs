//! Brings every spelling of a contraction to one: a linalg op on buffers with plain factors.

mod bufferize;
mod decompose;
mod packs;
mod result_sizes;
mod results;
mod shared_results;
mod temporaries;
mod tosa;
mod transfers;
mod unsigned_loops;
mod updates;
mod vectors;

pub use bufferize::{BUFFERIZE, MARK_OWNERSHIP};
pub use decompose::DECOMPOSE;
pub use packs::DECOMPOSE_PACKS;
pub use result_sizes::SPELL_RESULT_SIZES;
pub use results::{UNWRAP_RESULTS, WRAP_RESULTS};
pub use shared_results::SEPARATE_RESULTS;
pub use temporaries::{FREE_TEMPORARIES, UNMARK_TEMPORARIES};
pub use tosa::LOWER_TOSA;
pub use transfers::{HIDE_INDICES, MASK_TRANSFERS, REVEAL_INDICES, TransferOperands};
pub use unsigned_loops::COUNT_UNSIGNED_LOOPS;
pub use updates::{RETURN_UPDATES, UPDATED_ARGUMENTS, called_functions};
pub use vectors::{KEEP_OUTER_PRODUCTS, RAISE_VECTORS, is_contraction, read_whole, write_whole};

use crate::{
    checks::INSERT_CHECKS,
    contraction::{ABSORB_PRODUCERS, SEPARATE_FACTORS, SPLIT_CONTRACTIONS},
    fuse::FUSE_PRODUCERS,
    origin::RECORD_ORIGINS,
};
use matrix_dialects::{Failed, Op, Options, Pass, PassBody};

pub static PREPARE: Pass = Pass {
    name: "matrix-prepare",
    summary: "Bring every contraction to a linalg op on buffers with plain factors",
    options: &["device-memory", "checks", "fuse"],
    body: PassBody::Pipeline(pipeline),
};

/// The passes that come before any of upstream's, since each of those may fold.
pub fn before_folding(module: Op) -> String {
    let mut passes = vec![
        COUNT_UNSIGNED_LOOPS.name,
        MASK_TRANSFERS.name,
        HIDE_INDICES.name,
        LOWER_TOSA.name,
        KEEP_OUTER_PRODUCTS.name,
        crate::small_floats::LOWER_SMALL_FLOATS.name,
    ];
    // Scalable products take upstream's way to tiles, which starts from `vector.contract`.
    let is_scalable_product = |op: &Op| {
        let terms = op.operand(0);
        terms.ty().is_scalable()
            && terms.ty().rank() > 2
            && terms
                .definition()
                .is_some_and(|it| matches!(it.name(), "arith.mulf" | "arith.muli"))
    };
    if module
        .find_all("vector.multi_reduction")
        .iter()
        .any(is_scalable_product)
    {
        passes.push("upstream-reductions-to-contractions");
    }
    passes.join(",")
}

/// With `device-memory`, arguments are distinct buffers and the host can hold no vectors.
fn pipeline(module: Op, options: &Options) -> Result<String, Failed> {
    if !module.is("builtin.module") {
        return Err(
            module.error("contractions are lowered on a module, since kernels are added to it")
        );
    }
    let device_memory = options.flag("device-memory").map_err(|e| module.error(e))?;
    let checks = options.flag("checks").map_err(|e| module.error(e))?;
    let for_memory = |pass: &Pass| format!("{}{{device-memory={device_memory}}}", pass.name);
    let mut steps =
        Vec::from_iter((checks && !device_memory).then(|| RECORD_ORIGINS.name.to_owned()));
    let fuses = options.flag("fuse").map_err(|e| module.error(e))?;
    if fuses {
        steps.push(format!(
            "convert-elementwise-to-linalg,{}",
            FUSE_PRODUCERS.name
        ));
    }
    steps.extend([
        for_memory(&BUFFERIZE),
        "func.func(lower-vector-mask)".into(),
    ]);
    steps.extend(checks.then(|| for_memory(&INSERT_CHECKS)));
    // A reshape becomes a view, which the analysis of aliases can follow.
    steps.extend(fuses.then(|| "memref-expand".into()));
    steps.extend([
        format!("matrix-canonicalize,matrix-cse,{}", DECOMPOSE.name),
        for_memory(&RAISE_VECTORS),
        format!(
            "matrix-canonicalize,matrix-cse,{}{{conversions={}}}",
            ABSORB_PRODUCERS.name, !device_memory
        ),
        format!(
            "{}{{leave-one-row={device_memory}}}",
            SPLIT_CONTRACTIONS.name
        ),
        format!("{},matrix-canonicalize,matrix-cse", SEPARATE_FACTORS.name),
    ]);
    Ok(steps.join(","))
}
