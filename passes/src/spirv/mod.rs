//! What the two ways to SPIR-V share: the Vulkan target, and the conversion from LLVM IR.

pub mod emit;
pub mod float;
pub mod integer;
mod requirements;

pub use requirements::{DEDUCE_REQUIREMENTS, KEEP_MEMORY_MODEL};
