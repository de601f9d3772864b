//! What each architecture adds to the LLVM layer.

use super::{
    OptLevel,
    module::{Function, LlvmModule},
};
use matrix_dialects::{Op, Pipeline};
use matrix_passes::Subtarget;
use matrix_runtime::machine::Architecture;
use std::{ffi::CStr, fmt::Debug};

/// One architecture's steps.
pub(crate) trait Isa: Debug + Sync {
    fn architecture(&self) -> &'static Architecture;

    /// Makes LLVM IR fit for upstream's importer.
    fn before_import(&self, _: &LlvmModule) {}

    /// Raises what the importer gave to the architecture's own ops.
    fn import_passes(&self) -> Pipeline {
        Pipeline::default()
    }

    /// Lowers those ops, in a module that is otherwise fit for upstream's exporter.
    fn export_passes(&self, _module: Op) -> Pipeline {
        Pipeline::default()
    }

    /// The name by which LLVM knows an op that the exporter turns into an intrinsic.
    fn intrinsic_name(&self, op: Op) -> String {
        op.instruction_name().into_owned()
    }

    /// The ABI of a module that states this data layout or none, unless the triple settles it.
    fn abi(&self, _data_layout: Option<&str>) -> Option<&'static CStr> {
        None
    }

    /// The level at which the back end runs when the user asks for this one.
    fn back_end_level(&self, asked: OptLevel) -> OptLevel {
        asked
    }

    /// Asks for landing pads and a shadow stack.
    fn protect(&self, _: &LlvmModule) {}

    /// Whether a function keeps the CPU and features that a front end gave it.
    fn keeps_own_features(&self, _: &Subtarget) -> bool {
        false
    }

    /// Whether its attributes give a function a mode or registers that its parts must share.
    fn has_engine_state(&self, _: Function) -> bool {
        false
    }

    fn before_optimising(&self, _: &LlvmModule, _: &Subtarget) {}

    fn after_optimising(&self, module: &LlvmModule, target: &Subtarget);
}
