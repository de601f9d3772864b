//! Loads and launches kernels compiled by matrix-opt, without MLIR or LLVM.

mod array;
mod element;
mod error;
pub mod files;
pub mod npy;
mod signature;

pub use array::Array;
pub use element::ElementType;
pub use error::{Error, Result};
pub use signature::{Layout, Parameter, ParameterKind, Signature};
