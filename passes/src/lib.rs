//! Recognises contractions in MLIR and lowers them to matrix engines.

#![forbid(unsafe_code)]

pub mod vulkan;

use matrix_dialects::Pass;
use std::sync::Once;

/// Every pass of this crate.
pub static PASSES: &[&Pass] = &[&vulkan::DEDUCE_REQUIREMENTS];

/// Makes this crate's passes, and upstream's, known to pipelines. Later calls do nothing.
pub fn register_passes() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| matrix_dialects::register_passes(PASSES.iter().copied()));
}
