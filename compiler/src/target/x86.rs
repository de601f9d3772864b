//! The LLVM-level steps of x86-64.

use super::divisions::hide_divisions_from_loops;
use crate::llvm::{builder::IrBuilder, isa::Isa, module::LlvmModule, protection};
use llvm_sys::{LLVMTypeKind, core::*};
use matrix_passes::Subtarget;
use matrix_runtime::machine::{Architecture, X86_64};

#[derive(Debug)]
pub(super) struct X86;

impl Isa for X86 {
    fn architecture(&self) -> &'static Architecture {
        &X86_64
    }

    /// CET.
    fn protect(&self, module: &LlvmModule) {
        protection::add_flag(module, "cf-protection-branch");
        protection::add_flag(module, "cf-protection-return");
    }

    fn before_optimising(&self, module: &LlvmModule, target: &Subtarget) {
        if target.has("avx512f") {
            allow_widest_vectors(module);
        }
    }

    fn after_optimising(&self, module: &LlvmModule, target: &Subtarget) {
        hide_divisions_from_loops(module);
        if target.has("avx512f") {
            hide_constant_store_masks(module);
        }
    }
}

/// On a CPU that prefers 256 bits, LLVM would split a kernel's vectors in two.
fn allow_widest_vectors(module: &LlvmModule) {
    for function in module.definitions() {
        function.set_attribute("min-legal-vector-width", "512");
    }
}

/// A truncation and a store whose mask has one lane set become a store of the wide element.
/// All constant masks are hidden, since the back end may still divide one.
fn hide_constant_store_masks(module: &LlvmModule) {
    let mut stores = module.functions();
    stores.retain(|it| it.name().starts_with("llvm.masked.store."));
    for call in stores.into_iter().flat_map(|it| it.calls()) {
        // SAFETY: the call is live, and has the intrinsic's operands since it verifies.
        unsafe {
            let [value, mask] = [0, 2].map(|index| LLVMGetOperand(call, index));
            let element = LLVMGetTypeKind(LLVMGetElementType(LLVMTypeOf(value)));
            if element == LLVMTypeKind::LLVMIntegerTypeKind && LLVMIsConstant(mask) != 0 {
                let (builder, word) = (
                    IrBuilder::before(call),
                    LLVMInt32TypeInContext(module.context),
                );
                let one = builder.assembly("", "=r,0", word, &mut [LLVMConstInt(word, 1, 0)]);
                let yes = LLVMBuildIsNotNull(builder.0, one, c"".as_ptr());
                let none = LLVMConstNull(LLVMTypeOf(mask));
                LLVMSetOperand(
                    call,
                    2,
                    LLVMBuildSelect(builder.0, yes, mask, none, c"".as_ptr()),
                );
            }
        }
    }
}
