//! A safe layer over MLIR, and the `ppc_mma` and Arm ZA operations.
//!
//! [`Op`], [`Value`] and the other handles are `Copy` and borrow the IR that they point into, for
//! the length of one pass or one [`Builder::edit`]. Erased ops are freed only when that ends.

#[macro_use]
mod capi;

mod builder;
mod context;
mod diagnostics;
mod ir;
mod options;
mod pass;
pub mod spirv;

pub use builder::{Builder, Condition, Index, IntoIndex, NewOp, Point};
pub use context::{new_context, parse_module, register_dialects};
pub use diagnostics::{Diagnostic, Failed, Position, Severity, collect_diagnostics};
pub use ir::{
    AffineMap, Attribute, Block, Effect, Layout, LinearForm, Location, Op, Type, Use, Value,
};
pub use melior;
pub use options::Options;
pub use pass::{Pass, PassBody, UPSTREAM_VECTOR_TO_LLVM, register_passes, run_pipeline};
