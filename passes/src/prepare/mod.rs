//! Brings every spelling of a contraction to one: a linalg op on buffers with plain factors.

mod bufferize;
mod decompose;
mod packs;
mod results;
mod vectors;

pub use bufferize::{BUFFERIZE, MARK_OWNERSHIP};
pub use decompose::DECOMPOSE;
pub use packs::DECOMPOSE_PACKS;
pub use results::{UNWRAP_RESULTS, WRAP_RESULTS};
pub use vectors::{RAISE_VECTORS, read_whole, write_whole};

use matrix_dialects::{Failed, Op, Options, Pass, PassBody};

pub static PREPARE: Pass = Pass {
    name: "matrix-prepare",
    summary: "Bring every contraction to a linalg op on buffers with plain factors",
    options: &["device-memory"],
    body: PassBody::Pipeline(pipeline),
};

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
