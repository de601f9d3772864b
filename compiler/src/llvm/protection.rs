//! Landing pads and shadow stacks. A linker turns each off for a whole program if one object lacks its note.
//! Their instructions do nothing on a CPU that lacks them.

use super::module::LlvmModule;
use llvm_sys::{LLVMModuleFlagBehavior, core::*};
use matrix_passes::Subtarget;

/// A front end that gives features has chosen, and its assembly may rely on that.
pub(crate) fn is_wanted(module: &LlvmModule, target: &Subtarget) -> bool {
    let mut functions = module.functions().into_iter();
    !target.is_darwin() && !functions.any(|it| it.has_attribute("target-features"))
}

/// Turns a flag of the module on, unless the module has it already.
pub(crate) fn add_flag(module: &LlvmModule, flag: &str) {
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
}
