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
pub use transfers::{HIDE_INDICES, MASK_TRANSFERS, REVEAL_INDICES};
pub use unsigned_loops::COUNT_UNSIGNED_LOOPS;
pub use updates::{RETURN_UPDATES, UPDATED_ARGUMENTS, called_functions};
pub use vectors::{KEEP_OUTER_PRODUCTS, RAISE_VECTORS, is_contraction, read_whole, write_whole};

use crate::{
    canonicalize::CANONICALIZE,
    checks::INSERT_CHECKS,
    contraction::{ABSORB_PRODUCERS, SEPARATE_FACTORS, SPLIT_CONTRACTIONS},
    cse::CSE,
    fuse::FUSE_PRODUCERS,
    option,
    origin::RECORD_ORIGINS,
    small_floats::LOWER_SMALL_FLOATS,
};
use matrix_dialects::{
    Failed, Op, Options, Pass, PassBody, Pipeline, arith, builtin, pipeline, vector,
};

pub static PREPARE: Pass = Pass {
    name: "matrix-prepare",
    summary: "Bring every contraction to a linalg op on buffers with plain factors",
    options: &[&option::DEVICE_MEMORY, &option::CHECKS, &option::FUSE],
    body: PassBody::Pipeline(pipeline),
};

/// The passes that come before any of upstream's, since each of those may fold.
pub fn before_folding(module: Op) -> Pipeline {
    // Scalable products take upstream's way to tiles, which starts from `vector.contract`.
    let is_scalable_product = |op: &Op| {
        let terms = op.operand(0);
        terms.ty().is_scalable()
            && terms.ty().rank() > 2
            && terms
                .definition()
                .is_some_and(|it| matches!(it.name(), arith::MULF | arith::MULI))
    };
    let reductions = module.find_all(vector::MULTI_REDUCTION);
    pipeline![
        &COUNT_UNSIGNED_LOOPS,
        &MASK_TRANSFERS,
        &HIDE_INDICES,
        &LOWER_TOSA,
        &KEEP_OUTER_PRODUCTS,
        &LOWER_SMALL_FLOATS,
        reductions
            .iter()
            .any(is_scalable_product)
            .then_some("upstream-reductions-to-contractions")
    ]
}

/// With `device-memory`, arguments are distinct buffers and the host can hold no vectors.
fn pipeline(module: Op, options: &Options) -> Result<Pipeline, Failed> {
    if !module.is(builtin::MODULE) {
        return Err(
            module.error("contractions are lowered on a module, since kernels are added to it")
        );
    }
    let [device_memory, checks, fuses] =
        [option::DEVICE_MEMORY, option::CHECKS, option::FUSE].map(|it| options.flag(it));
    let for_memory = |pass: &'static Pass| pass.with(option::DEVICE_MEMORY, device_memory);
    let tidy = || pipeline![&CANONICALIZE, &CSE];
    Ok(pipeline![
        (checks && !device_memory).then_some(&RECORD_ORIGINS),
        fuses.then(|| pipeline!["convert-elementwise-to-linalg", &FUSE_PRODUCERS]),
        for_memory(&BUFFERIZE),
        "func.func(lower-vector-mask)",
        checks.then(|| for_memory(&INSERT_CHECKS)),
        // A reshape becomes a view, which the analysis of aliases can follow.
        fuses.then_some("memref-expand"),
        tidy(),
        &DECOMPOSE,
        for_memory(&RAISE_VECTORS),
        tidy(),
        ABSORB_PRODUCERS.with(option::CONVERSIONS, !device_memory),
        SPLIT_CONTRACTIONS.with(option::LEAVE_ONE_ROW, device_memory),
        &SEPARATE_FACTORS,
        tidy()
    ])
}
