//! Replaces convergence tokens with control flow that means the same.
//!
//! Structured branches reconverge where the tokens ask, with one exception. A call on the way out of
//! a loop, as in `if (found) { WaveActiveSum(x); break; }`, belongs to its iteration, but is in no cycle
//! and would run after the loop. An edge back to the header, never taken, keeps it inside.

use crate::llvm::{
    builder::IrBuilder,
    call_sites::convergence_token,
    module::{Function, LlvmModule, users_of},
};
use llvm_sys::{core::*, prelude::*};
use matrix_dialects::llvm_edit;
use std::{
    collections::{HashMap, HashSet},
    ptr::null_mut,
};

const TOKEN_PREFIX: &str = "llvm.experimental.convergence.";
const LOOP_TOKEN: &str = "llvm.experimental.convergence.loop";
/// The condition of those edges. The inliner would fold a constant.
const NEVER: &str = "matrix.never";

/// Before inlining, which can't mix functions that have tokens with those that have none.
pub(super) fn remove_tokens(module: &LlvmModule) {
    let tokens = module.function(LOOP_TOKEN).map(Function::calls);
    // SAFETY: the module verifies, so each token is used only by calls that it dominates.
    unsafe {
        let leaving = tokens.into_iter().flatten();
        let leaving: Vec<_> = leaving.flat_map(|it| calls_outside_cycle(it)).collect();
        for (call, token) in leaving {
            add_back_edge(module, call, LLVMGetInstructionParent(token));
        }
        for call in module.calls() {
            llvm_edit::remove_convergence_token(call.cast());
        }
        let mut makers = module.functions();
        makers.retain(|it| it.name().starts_with(TOKEN_PREFIX));
        for token in makers.into_iter().flat_map(Function::calls) {
            if users_of(token).is_empty() {
                LLVMInstructionEraseFromParent(token);
            }
        }
    }
}

/// After inlining.
pub(super) fn settle_back_edges(module: &LlvmModule) {
    for call in module.function(NEVER).into_iter().flat_map(Function::calls) {
        // SAFETY: the call is live, and has no uses left when it is erased.
        unsafe {
            LLVMReplaceAllUsesWith(call, LLVMConstNull(LLVMTypeOf(call)));
            LLVMInstructionEraseFromParent(call);
        }
    }
}

/// The last user of a loop's token in each block that is outside the loop's cycle, with that token.
///
/// # Safety
///
/// `token` is a call of [`LOOP_TOKEN`] in a module that verifies.
unsafe fn calls_outside_cycle(token: LLVMValueRef) -> Vec<(LLVMValueRef, LLVMValueRef)> {
    // SAFETY: as the caller promises. The instructions that use a block are the branches to it.
    unsafe {
        let header = LLVMGetInstructionParent(token);
        // A way back that passes the parent token belongs to an outer loop.
        let outer = convergence_token(token).map(|parent| LLVMGetInstructionParent(parent));
        let (mut inside, mut pending) = (HashSet::from([header]), vec![header]);
        while let Some(block) = pending.pop() {
            let branches = users_of(LLVMBasicBlockAsValue(block)).into_iter();
            let branches = branches.filter(|&it| !LLVMIsAInstruction(it).is_null());
            let predecessors = branches.map(|it| LLVMGetInstructionParent(it));
            pending.extend(predecessors.filter(|&it| Some(it) != outer && inside.insert(it)));
        }
        let (mut calls, mut last) = (users_of(token), HashMap::new());
        calls.retain(|&it| !LLVMIsACallInst(it).is_null());
        calls.retain(|&it| !inside.contains(&LLVMGetInstructionParent(it)));
        let users: HashSet<_> = calls.iter().copied().collect();
        calls.retain(|&call| {
            let block = LLVMGetInstructionParent(call);
            call == *last.entry(block).or_insert_with(|| {
                let mut instruction = LLVMGetLastInstruction(block);
                while !users.contains(&instruction) {
                    instruction = LLVMGetPreviousInstruction(instruction);
                }
                instruction
            })
        });
        calls.into_iter().map(|call| (call, token)).collect()
    }
}

/// # Safety
///
/// `call` is live and no terminator, and `header` dominates it.
unsafe fn add_back_edge(module: &LlvmModule, call: LLVMValueRef, header: LLVMBasicBlockRef) {
    // SAFETY: as the caller promises. The header's phis keep their own values along the new edge.
    unsafe {
        let mut block = LLVMGetInstructionParent(call);
        let rest = llvm_edit::split_block_before(LLVMGetNextInstruction(call).cast());
        let old = LLVMGetBasicBlockTerminator(block);
        let ty = LLVMFunctionType(LLVMInt1TypeInContext(module.context), null_mut(), 0, 0);
        let never = LLVMGetOrInsertFunction(module.raw, NEVER.as_ptr().cast(), NEVER.len(), ty);
        let builder = IrBuilder::before(old);
        LLVMBuildCondBr(builder.0, builder.call(never, &mut []), header, rest.cast());
        LLVMInstructionEraseFromParent(old);
        let mut phi = LLVMGetFirstInstruction(header);
        while !LLVMIsAPHINode(phi).is_null() {
            LLVMAddIncoming(phi, &raw mut phi, &raw mut block, 1);
            phi = LLVMGetNextInstruction(phi);
        }
    }
}
