//! Keeps LLVM 22 from dividing again in an innermost loop.

use crate::llvm::{builder::IrBuilder, module::LlvmModule};
use llvm_sys::{LLVMOpcode, core::*};

/// Strength reduction won't hoist an address that holds a division by a variable, which might trap.
/// It would work the whole address out again in the innermost loop, so it gets a plain value.
pub(super) fn hide_divisions_from_loops(module: &LlvmModule) {
    let instructions = module
        .functions()
        .into_iter()
        .flat_map(|it| it.instructions());
    for it in instructions {
        // SAFETY: the instruction is live, and a division has two operands and isn't a block's last.
        unsafe {
            let opcode = LLVMGetInstructionOpcode(it);
            if matches!(opcode, LLVMOpcode::LLVMUDiv | LLVMOpcode::LLVMURem)
                && LLVMIsConstant(LLVMGetOperand(it, 1)) == 0
            {
                let builder = IrBuilder::before(LLVMGetNextInstruction(it));
                let hidden = LLVMBuildFreeze(builder.0, it, c"".as_ptr());
                LLVMReplaceAllUsesWith(it, hidden);
                LLVMSetOperand(hidden, 0, it);
            }
        }
    }
}
