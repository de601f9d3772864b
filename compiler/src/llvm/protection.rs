//! Landing pads and shadow stacks. A linker turns each off for a whole program if one object lacks its note.

use super::{Machine, module::LlvmModule};
use llvm_sys::{LLVMModuleFlagBehavior, core::*};
use matrix_runtime::machine::{AARCH64, X86_64};

/// BTI and GCS on Arm, and CET on x86. Their instructions do nothing on a CPU that lacks them.
pub(super) fn mark(module: &LlvmModule, machine: &Machine) {
    let flags: &[&str] = match () {
        // A front end that gives features has chosen, and its assembly may rely on that.
        () if machine.is_darwin()
            || module
                .functions()
                .iter()
                .any(|it| it.has_attribute("target-features")) =>
        {
            &[]
        }
        () if machine.is_for(&AARCH64) => &["branch-target-enforcement", "guarded-control-stack"],
        () if machine.is_for(&X86_64) => &["cf-protection-branch", "cf-protection-return"],
        () => &[],
    };
    for flag in flags {
        let (key, length) = (flag.as_ptr().cast(), flag.len());
        // SAFETY: the module is live, and LLVM copies the key.
        unsafe {
            if LLVMGetModuleFlag(module.raw, key, length).is_null() {
                let on =
                    LLVMValueAsMetadata(LLVMConstInt(LLVMInt32TypeInContext(module.context), 1, 0));
                LLVMAddModuleFlag(
                    module.raw,
                    LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorWarning,
                    key,
                    length,
                    on,
                );
            }
        }
        let functions = module
            .functions()
            .into_iter()
            .filter(|_| machine.is_for(&AARCH64));
        functions
            .filter(|it| it.is_definition())
            .for_each(|it| it.set_attribute(flag, ""));
    }
}
