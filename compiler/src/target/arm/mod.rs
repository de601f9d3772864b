//! The LLVM-level steps of AArch64, with SME or without.

mod slices;
mod support;

use super::divisions::hide_divisions_from_loops;
use crate::llvm::{
    isa::Isa,
    module::{Function, LlvmModule},
    protection,
};
use matrix_dialects::{Op, Pipeline, pipeline};
use matrix_passes::{FINISH_WRAPPERS, Subtarget, sme};
use matrix_runtime::machine::{AARCH64, Architecture};

#[derive(Debug)]
pub(super) struct Arm;

impl Isa for Arm {
    fn architecture(&self) -> &'static Architecture {
        &AARCH64
    }

    fn before_import(&self, module: &LlvmModule) {
        pass_sme_attributes_through(module);
    }

    fn import_passes(&self) -> Pipeline {
        pipeline![&sme::IMPORT]
    }

    fn export_passes(&self, _: Op) -> Pipeline {
        pipeline![
            &sme::IMPORT,
            &FINISH_WRAPPERS,
            &sme::INSERT_ZA,
            &sme::EXPORT
        ]
    }

    fn intrinsic_name(&self, op: Op) -> String {
        (op.instruction_name()).replace("arm_sme.intr.", "llvm.aarch64.sme.")
    }

    /// BTI and GCS, which each function has to ask for too.
    fn protect(&self, module: &LlvmModule) {
        for flag in ["branch-target-enforcement", "guarded-control-stack"] {
            protection::add_flag(module, flag);
            module
                .definitions()
                .for_each(|it| it.set_attribute(flag, ""));
        }
    }

    /// With SME they decide what a function's code means: whether it has SVE, for one.
    fn keeps_own_features(&self, target: &Subtarget) -> bool {
        target.streams()
    }

    fn has_engine_state(&self, function: Function) -> bool {
        let keys = function.attribute_keys();
        keys.iter().any(|it| it.starts_with("aarch64_"))
    }

    fn after_optimising(&self, module: &LlvmModule, target: &Subtarget) {
        if target.streams() {
            // Divisions stay in view: SME's loops along K read packed panels, and its others gain from them.
            slices::hide_constant_slices(module);
            support::add_routines(module, target);
        } else {
            hide_divisions_from_loops(module);
        }
    }
}

/// Upstream's importer keeps only one attribute for the mode and one for ZA. Under names that it
/// doesn't know they all reach `passthrough`, where `arm-sme-import` finds them.
fn pass_sme_attributes_through(module: &LlvmModule) {
    for function in module.functions() {
        for (name, llvm_name) in sme::LLVM_NAMES
            .iter()
            .filter(|(_, llvm_name)| function.has_attribute(llvm_name))
        {
            function.remove_attribute(llvm_name);
            function.set_attribute(name, "");
        }
    }
}
