//! Refuses types so large that LLVM's passes or MLIR's importer, which take them apart, would run out of memory.

use super::sites::Sites;
use crate::llvm::{module::LlvmModule, read};
use llvm_sys::{LLVMTypeKind::*, core::*, prelude::*};
use matrix_dialects::Diagnostic;
use matrix_passes::llvm_to_spirv::MOST_LANES;
use std::collections::HashMap;

/// The most scalars in all globals together. No device has that much workgroup or private memory.
const MOST_GLOBAL_SCALARS: u64 = 1 << 22;

pub(super) fn check(module: &LlvmModule, sites: &Sites, name: &str) -> Result<(), Diagnostic> {
    let mut known = HashMap::new();
    // SAFETY: each global is live.
    let globals = module
        .globals()
        .into_iter()
        .map(|global| unsafe { LLVMGlobalGetValueType(global) });
    if globals
        .map(|ty| scalars(ty, &mut known))
        .fold(0, u64::saturating_add)
        > MOST_GLOBAL_SCALARS
    {
        return Err(read::refusal(
            &format!("the globals may hold at most {MOST_GLOBAL_SCALARS} scalars"),
            name,
        ));
    }
    for instruction in module
        .functions()
        .into_iter()
        .flat_map(|function| function.instructions())
    {
        // SAFETY: the instruction is live, and each index is that of an operand.
        let mut types = unsafe {
            let operands =
                (0..LLVMGetNumOperands(instruction) as u32).map(|i| LLVMGetOperand(instruction, i));
            operands.chain([instruction]).map(|value| LLVMTypeOf(value))
        };
        if types.any(|ty| scalars(ty, &mut known) > MOST_LANES) {
            return Err(sites.error(
                instruction,
                format!("a value may hold at most {MOST_LANES} scalars"),
            ));
        }
    }
    Ok(())
}

/// An empty aggregate counts as one, since it too is visited.
fn scalars(ty: LLVMTypeRef, known: &mut HashMap<LLVMTypeRef, u64>) -> u64 {
    if let Some(&count) = known.get(&ty) {
        return count;
    }
    // SAFETY: the type is live, and is asked only what its kind can answer.
    let count = unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMVectorTypeKind => LLVMGetVectorSize(ty).into(),
            LLVMArrayTypeKind => {
                LLVMGetArrayLength2(ty).saturating_mul(scalars(LLVMGetElementType(ty), known))
            }
            LLVMStructTypeKind => (0..LLVMCountStructElementTypes(ty))
                .map(|i| scalars(LLVMStructGetTypeAtIndex(ty, i), known))
                .fold(0, u64::saturating_add),
            _ => 1,
        }
    };
    *known.entry(ty).or_insert(count.max(1))
}
