//! The Vulkan target.

mod requirements;

pub use requirements::{DEDUCE_REQUIREMENTS, KEEP_MEMORY_MODEL};
