//! A safe layer over MLIR, with the ops and the LLVM back end of each folder in `isa/`.
//!
//! This crate is internal, and any release may change it. Depend on `matrix-compiler`, which
//! re-exports the parts that stay compatible.
//!
//! [`Op`], [`Value`] and the other handles are `Copy` and borrow the IR that they point into, for
//! the length of one pass or one [`Builder::edit`]. Erased ops are freed only when that ends.

#[macro_use]
mod capi;

/// Declares modules that hold only what ODS says: each op's name and builder.
macro_rules! from_ods {
    ($($module:ident)*) => {$(
        pub mod $module {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($module), ".rs"));
        }
    )*};
}

// `attr` has the names of the ops' attributes.
from_ods!(affine arm_sme attr bufferization builtin cf complex func gpu index llvm memref ml_program scf tensor ub vector);

// A module for each ODS file of `isa/`.
include!(concat!(env!("OUT_DIR"), "/own_modules.rs"));

pub mod arith;
mod builder;
mod context;
mod diagnostics;
mod driver;
mod ir;
pub mod limits;
pub mod linalg;
pub mod llvm_edit;
pub mod llvm_text;
pub mod math;
pub mod op_info;
mod options;
mod pass;
mod pipeline;
pub mod resource;
pub mod spirv;
pub mod stages;
pub mod subtarget;

pub use builder::{Builder, Condition, Index, IntoIndex, NewOp, Point};
pub use context::{
    check_source, export_llvm_module, import_llvm_module, new_context, parse_module, print_module,
    register_dialects, without_byte_order_mark,
};
pub use diagnostics::{Diagnostic, Severity, collect_diagnostics};
pub use driver::OptDriver;
pub use ir::{
    AffineMap, Attribute, Block, DYNAMIC, Effect, Failed, Layout, LinearForm, LlvmType, Location,
    Op, OpName, Position, Subscript, Type, Use, Value,
};
pub use melior;
pub use options::{AnyKey, Key, OptionValue, Options};
pub use pass::{
    PASS_PANICKED, Pass, PassBody, register_passes, run_pipeline, run_pipeline_unverified,
    upstream_vector_to_llvm,
};
pub use pipeline::Pipeline;
