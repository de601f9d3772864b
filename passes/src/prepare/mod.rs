//! Brings every spelling of a contraction to one: a linalg op on buffers with plain factors.

mod bufferize;
mod decompose;
mod packs;
mod result_sizes;
mod results;
mod shared_results;
mod transfers;
mod unsigned_loops;
mod vectors;

pub use bufferize::{BUFFERIZE, MARK_OWNERSHIP};
pub use decompose::DECOMPOSE;
pub use packs::DECOMPOSE_PACKS;
pub use result_sizes::SPELL_RESULT_SIZES;
pub use results::{UNWRAP_RESULTS, WRAP_RESULTS};
pub use shared_results::SEPARATE_RESULTS;
pub use transfers::{HIDE_INDICES, MASK_TRANSFERS, REVEAL_INDICES};
pub use unsigned_loops::COUNT_UNSIGNED_LOOPS;
pub use vectors::{KEEP_OUTER_PRODUCTS, RAISE_VECTORS, is_contraction, read_whole, write_whole};

use matrix_dialects::{Failed, Op, Options, Pass, PassBody};

pub static PREPARE: Pass = Pass {
    name: "matrix-prepare",
    summary: "Bring every contraction to a linalg op on buffers with plain factors",
    options: &["device-memory"],
    body: PassBody::Pipeline(pipeline),
};

/// The passes that come before any of upstream's, since each of those may fold.
pub fn before_folding(module: Op) -> String {
    let mut passes = vec![
        COUNT_UNSIGNED_LOOPS.name,
        MASK_TRANSFERS.name,
        HIDE_INDICES.name,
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
    Ok(format!(
        "{}{{device-memory={device_memory}}},func.func(lower-vector-mask),canonicalize,cse,{},{}{{device-memory={device_memory}}},canonicalize,cse,{},{}{{leave-one-row={device_memory}}},canonicalize,cse",
        BUFFERIZE.name,
        DECOMPOSE.name,
        RAISE_VECTORS.name,
        crate::contraction::ABSORB_PRODUCERS.name,
        crate::contraction::SPLIT_CONTRACTIONS.name,
    ))
}
