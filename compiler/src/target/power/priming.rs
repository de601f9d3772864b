//! Keeps Power10's accumulators from being primed during a call.
//!
//! LLVM leaves the rows of a disassembled accumulator in its register, and spills that as if it were
//! primed. The reload primes it, and the VSRs that hold the rows are undefined from then on.

use crate::llvm::{builder::IrBuilder, module::LlvmModule};
use llvm_sys::{LLVMOpcode, core::*, prelude::*};
use std::{collections::HashSet, iter::successors};

/// How the names of the intrinsics start that are never calls on Power10.
const INSTRUCTIONS: &[&str] = &[
    "llvm.abs.",
    "llvm.assume",
    "llvm.ceil.",
    "llvm.copysign.",
    "llvm.experimental.noalias.",
    "llvm.fabs.",
    "llvm.floor.",
    "llvm.fma.",
    "llvm.fmuladd.",
    "llvm.fsh",
    "llvm.lifetime.",
    "llvm.masked.",
    "llvm.maximum.",
    "llvm.maxnum.",
    "llvm.minimum.",
    "llvm.minnum.",
    "llvm.ppc.",
    "llvm.prefetch.",
    "llvm.smax.",
    "llvm.smin.",
    "llvm.sqrt.",
    "llvm.trunc.",
    "llvm.umax.",
    "llvm.umin.",
    "llvm.usub.sat.",
    "llvm.vector.",
];

/// Moves the rows that may outlive a call to registers of their own.
pub(super) fn copy_rows_that_outlive_calls(module: &LlvmModule) {
    let functions = module.functions();
    let is_instruction = |name: String| INSTRUCTIONS.iter().any(|it| name.starts_with(it));
    let callees = functions.iter().filter(|it| is_instruction(it.name()));
    let instructions: HashSet<_> = callees.map(|it| it.raw).collect();
    let disassemblies = (functions.iter())
        .filter(|it| it.name() == "llvm.ppc.mma.disassemble.acc")
        .flat_map(|it| it.calls());
    for disassembly in disassemblies {
        // SAFETY: the call is live and in a block, and so are its users.
        unsafe {
            let mut reach = while_live(disassembly).into_iter();
            if reach.any(|it| is_call(it, &instructions)) {
                copy_rows(disassembly);
            }
        }
    }
}

/// # Safety
///
/// `value` is live.
unsafe fn users(value: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: as the caller promises.
    unsafe {
        let present = |it: LLVMUseRef| (!it.is_null()).then_some(it);
        let uses = successors(present(LLVMGetFirstUse(value)), |&it| {
            present(LLVMGetNextUse(it))
        });
        uses.map(|it| LLVMGetUser(it)).collect()
    }
}

/// The instructions of the blocks between a definition and all that is computed from it. The back
/// end may delay any use that far.
///
/// # Safety
///
/// `definition` is a live instruction in a block.
unsafe fn while_live(definition: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: as the caller promises. Only instructions use an instruction.
    unsafe {
        let (mut derived, mut pending) = (HashSet::new(), vec![definition]);
        while let Some(value) = pending.pop() {
            pending.extend(users(value).into_iter().filter(|&it| derived.insert(it)));
        }
        let home = LLVMGetInstructionParent(definition);
        let (mut blocks, mut pending) = (HashSet::from([home]), Vec::from_iter(derived));
        while let Some(instruction) = pending.pop() {
            let block = LLVMGetInstructionParent(instruction);
            if blocks.insert(block) {
                let branches = users(LLVMBasicBlockAsValue(block)).into_iter();
                pending.extend(branches.filter(|&it| !LLVMIsAInstruction(it).is_null()));
            }
        }
        let present = |it: LLVMValueRef| (!it.is_null()).then_some(it);
        let instructions = |block| {
            let first = if block == home {
                definition
            } else {
                LLVMGetFirstInstruction(block)
            };
            successors(present(first), move |&it| {
                present(LLVMGetNextInstruction(it))
            })
        };
        blocks.into_iter().flat_map(instructions).collect()
    }
}

/// # Safety
///
/// `instruction` is live.
unsafe fn is_call(instruction: LLVMValueRef, instructions: &HashSet<LLVMValueRef>) -> bool {
    // SAFETY: as the caller promises, and only a call is asked for its callee.
    unsafe {
        match LLVMGetInstructionOpcode(instruction) {
            LLVMOpcode::LLVMFRem | LLVMOpcode::LLVMInvoke => true,
            LLVMOpcode::LLVMCall => {
                let callee = LLVMGetCalledValue(instruction);
                LLVMIsAInlineAsm(callee).is_null() && !instructions.contains(&callee)
            }
            _ => false,
        }
    }
}

/// A plain copy would be coalesced with the accumulator again.
///
/// # Safety
///
/// `disassembly` is a live call of the intrinsic, in a block.
unsafe fn copy_rows(disassembly: LLVMValueRef) {
    // SAFETY: as the caller promises. A call is never the last of its block.
    unsafe {
        let (users, ty) = (users(disassembly), LLVMTypeOf(disassembly));
        let builder = IrBuilder::before(LLVMGetNextInstruction(disassembly));
        let rows = (0..LLVMCountStructElementTypes(ty)).fold(LLVMGetPoison(ty), |rows, i| {
            let row = LLVMBuildExtractValue(builder.0, disassembly, i, c"".as_ptr());
            let (code, constraints) = ("xxlor ${0:x}, ${1:x}, ${1:x}", "=^wa,^wa,~{memory}");
            let copy = builder.assembly(code, constraints, LLVMTypeOf(row), &mut [row]);
            LLVMBuildInsertValue(builder.0, rows, copy, i, c"".as_ptr())
        });
        for user in users {
            for i in 0..LLVMGetNumOperands(user) as u32 {
                if LLVMGetOperand(user, i) == disassembly {
                    LLVMSetOperand(user, i, rows);
                }
            }
        }
    }
}
