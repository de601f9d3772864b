//! Steers the slice indices of SME round a fault of LLVM 22's back end.

use crate::llvm::{builder::IrBuilder, module::LlvmModule};
use llvm_sys::{core::*, prelude::*};
use std::collections::HashMap;

/// A small constant slice index is folded into the instruction, and the register that it is added
/// to is never set. `arm-sme-export` hides those that are written; the optimiser finds more.
pub(super) fn hide_constant_slices(module: &LlvmModule) {
    let mut zeros = HashMap::new();
    for intrinsic in module.functions() {
        let Some(index) = slice_operand(&intrinsic.name()) else {
            continue;
        };
        for call in intrinsic.calls() {
            // SAFETY: the call is live, and has the intrinsic's operands since it verifies.
            unsafe {
                let slice = LLVMGetOperand(call, index);
                if !LLVMIsAConstantInt(slice).is_null() && LLVMIsNull(slice) == 0 {
                    let function = LLVMGetBasicBlockParent(LLVMGetInstructionParent(call));
                    let zero = *zeros
                        .entry(function)
                        .or_insert_with(|| opaque_zero(function, LLVMTypeOf(slice)));
                    LLVMSetOperand(
                        call,
                        index,
                        LLVMBuildAdd(IrBuilder::before(call).0, zero, slice, c"".as_ptr()),
                    );
                }
            }
        }
    }
}

/// Which operand of an intrinsic is a slice index. Not every tile number is marked as an immediate.
fn slice_operand(intrinsic: &str) -> Option<u32> {
    let parts: Vec<&str> = intrinsic
        .strip_prefix("llvm.aarch64.sme.")?
        .split('.')
        .collect();
    let is_array_group = |part: &&str| part.starts_with("vg") && part.contains('x');
    match parts[..] {
        ["read" | "readq", "horiz" | "vert", ..] => Some(3),
        [access, "horiz" | "vert"] if access.starts_with("ld1") || access.starts_with("st1") => {
            Some(3)
        }
        [_, "horiz" | "vert" | "hor" | "ver", ..] | ["readz", "q", ..] => Some(1),
        ["ldr" | "str"] | ["readz", "x2" | "x4", ..] => Some(0),
        _ => parts.iter().any(is_array_group).then_some(0),
    }
}

/// # Safety
///
/// `function` is a live definition, and `word` is `i32` of its context.
unsafe fn opaque_zero(function: LLVMValueRef, word: LLVMTypeRef) -> LLVMValueRef {
    // SAFETY: as the caller promises.
    unsafe {
        let builder = IrBuilder::before(LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
        builder.assembly("mov ${0:w}, wzr", "=r", word, &mut [])
    }
}
