//! Loads and launches kernels compiled by matrix-opt, without MLIR or LLVM.

#![warn(missing_debug_implementations)]

mod aligned;
mod array;
pub mod cpu;
mod element;
mod error;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod interrupt;
mod json;
#[doc(hidden)]
pub mod machine;
pub mod npy;
#[doc(hidden)]
pub mod outputs;
pub mod plan;
pub mod profile;
mod signature;
#[doc(hidden)]
pub mod stderr;
mod strides;
mod view;
pub mod vulkan;

pub use array::Array;
pub use element::ElementType;
pub use error::{Error, Result};
pub use signature::{Parameter, ParameterKind, Signature};
pub use strides::Layout;
pub use view::{Element, View};
pub use vulkan::Timing;
pub use {half, ndarray};
