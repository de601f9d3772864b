//! Compiles MLIR contractions for Arm SME, Power10 MMA, Vulkan cooperative matrices and the host CPU.
//!
//! A [`Compiler`] turns MLIR into an [`Artifact`], which gives objects, SPIR-V or a [`Program`] to call:
//!
//! ```
//! use matrix_compiler::{Compiler, Target, View};
//!
//! let source = "
//!   func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
//!     linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
//!     return
//!   }";
//! let program = Compiler::new(Target::Native).compile(source)?.load()?;
//! let (a, b, mut c) = ([1f32, 2., 3., 4.], [5f32, 6., 7., 8.], [0f32; 4]);
//! program.call("matmul", [View::new(&a, &[2, 2])?, View::new(&b, &[2, 2])?, View::new_mut(&mut c, &[2, 2])?])?;
//! assert_eq!(c, [19., 22., 43., 50.]);
//! # Ok::<(), matrix_compiler::Error>(())
//! ```
//!
//! All three types are `Send` and `Sync`, and any number of threads can compile at once.

#![warn(missing_debug_implementations, missing_docs)]

mod array_lengths;
mod artifact;
mod compile;
mod compiler;
mod entry;
mod error;
mod front_ends;
mod header;
mod interface;
mod jit;
mod kernels;
#[doc(hidden)]
pub mod llvm;
mod lowered;
mod profile;
mod program;
mod reference;
mod session;
#[doc(hidden)]
pub mod spirv;
mod target;
mod vulkan;
mod weights;

pub use artifact::Artifact;
pub use compiler::Compiler;
pub use error::{Error, Result};
pub use llvm::OptLevel;
pub use matrix_dialects::{Diagnostic, Position, Severity, melior, register_dialects};
pub use matrix_passes::{contraction::Outcome, register_passes};
pub use matrix_runtime::{self as runtime, Array, ElementType, Signature, View, cpu::LoadOptions};
pub use profile::{KernelTime, KernelTimes};
pub use program::{Function, Program};
pub use reference::{Agreement, Reference};
pub use target::Target;
#[doc(hidden)]
pub use target::{export_llvm_text, import_llvm};
pub use weights::Weights;

/// Compiles and runs the manual's snippets.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
