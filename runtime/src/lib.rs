//! Loads and launches kernels compiled by matrix-opt, without MLIR or LLVM.

mod array;
mod element;
mod error;
pub mod files;
mod json;
pub mod npy;
pub mod plan;
pub mod profile;
mod signature;
pub mod vulkan;

pub use array::Array;
pub use element::ElementType;
pub use error::{Error, Result};
pub use signature::{Layout, Parameter, ParameterKind, Signature};
