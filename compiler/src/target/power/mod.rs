//! The LLVM-level steps of Power10.

mod priming;
mod workarounds;

use super::divisions::hide_divisions_from_loops;
use crate::llvm::{OptLevel, c_string, isa::Isa, module::LlvmModule};
use llvm_sys::core::*;
use matrix_dialects::{Op, Pipeline, pipeline};
use matrix_passes::{Subtarget, isa::power::dialect};
use matrix_runtime::machine::{Architecture, POWER};
use std::ffi::CStr;

#[derive(Debug)]
pub(super) struct Power;

impl Isa for Power {
    fn architecture(&self) -> &'static Architecture {
        &POWER
    }

    fn before_import(&self, module: &LlvmModule) {
        rename_intrinsics(module);
    }

    fn import_passes(&self) -> Pipeline {
        pipeline![&dialect::IMPORT]
    }

    fn export_passes(&self, module: Op) -> Pipeline {
        let has_mma = module.walk().iter().any(|op| op.dialect() == "ppc_mma");
        // A branch that carries an accumulator can become LLVM's only once that is a vector.
        has_mma
            .then(|| pipeline![&dialect::EXPORT, "convert-cf-to-llvm"])
            .into()
    }

    fn abi(&self, data_layout: Option<&str>) -> Option<&'static CStr> {
        // Only the older, big-endian ABI has function descriptors, which are aligned so.
        let is_elf_v1 = data_layout.is_some_and(|layout| layout.split('-').any(|it| it == "Fi64"));
        Some(if is_elf_v1 { c"elfv1" } else { c"elfv2" })
    }

    fn back_end_level(&self, asked: OptLevel) -> OptLevel {
        match asked {
            // The fast register allocator reuses the VSRs of an accumulator that it has left primed.
            OptLevel::O0 => OptLevel::O1,
            _ => asked,
        }
    }

    fn before_optimising(&self, module: &LlvmModule, _: &Subtarget) {
        workarounds::keep_masks_out_of_mma_registers(module);
    }

    fn after_optimising(&self, module: &LlvmModule, _: &Subtarget) {
        hide_divisions_from_loops(module);
        workarounds::hide_constant_pair_addresses(module);
        workarounds::hide_lanes_from_conversions(module);
        priming::copy_rows_that_outlive_calls(module);
    }
}

fn rename_intrinsics(module: &LlvmModule) {
    for function in module
        .functions()
        .into_iter()
        .filter(|function| !function.is_definition())
    {
        let name = function.name();
        let Some((_, new)) = dialect::RENAMED_INTRINSICS
            .iter()
            .find(|(old, _)| *old == name)
        else {
            continue;
        };
        // SAFETY: both are functions of this module, and the old one isn't looked at once it is deleted.
        unsafe {
            let existing = LLVMGetNamedFunction(module.raw, c_string(new).as_ptr());
            if existing.is_null() {
                LLVMSetValueName2(function.raw, new.as_ptr().cast(), new.len());
            } else {
                LLVMReplaceAllUsesWith(function.raw, existing);
                LLVMDeleteFunction(function.raw);
            }
        }
    }
}
