//! Steers IR round faults of LLVM 22's back ends.

use super::{
    Machine, builder::IrBuilder, module::LlvmModule, priming::copy_rows_that_outlive_calls,
};
use llvm_sys::{LLVMOpcode, LLVMTypeKind, core::*, prelude::*};
use matrix_dialects::ppc_mma::OPS;
use std::collections::{HashMap, HashSet};

pub(super) fn before_optimising(module: &LlvmModule, machine: &Machine) {
    if machine.is_power() {
        keep_masks_out_of_mma_registers(module);
    }
}

pub(super) fn after_optimising(module: &LlvmModule, machine: &Machine) {
    match machine.streams() {
        true => hide_constant_slices(module),
        // SME's loops along K read packed panels, and its others gain from seeing such divisions.
        false => hide_divisions_from_loops(module),
    }
    if machine.is_power() {
        hide_constant_pair_addresses(module);
        hide_lanes_from_conversions(module);
        copy_rows_that_outlive_calls(module);
    }
    if machine.has("avx512f") {
        hide_constant_store_masks(module);
    }
}

/// Strength reduction won't hoist an address that holds a division by a variable, which might trap.
/// It would work the whole address out again in the innermost loop, so it gets a plain value.
fn hide_divisions_from_loops(module: &LlvmModule) {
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

/// A byte that goes from a vector's lane to `float` or `half` loses its sign, or in big-endian code
/// may come from the wrong lane. The back end looks through extensions to find one, so every such
/// conversion gets an integer that it can't see into.
fn hide_lanes_from_conversions(module: &LlvmModule) {
    for it in module
        .functions()
        .into_iter()
        .flat_map(|it| it.instructions())
    {
        // SAFETY: the instruction is live, and a conversion has one operand of its own shape.
        unsafe {
            let extension = match LLVMGetInstructionOpcode(it) {
                LLVMOpcode::LLVMSIToFP => LLVMBuildSExtOrBitCast,
                LLVMOpcode::LLVMUIToFP => LLVMBuildZExtOrBitCast,
                _ => continue,
            };
            let (number, word) = (
                LLVMGetOperand(it, 0),
                LLVMInt32TypeInContext(module.context),
            );
            let is_vector = LLVMGetTypeKind(LLVMTypeOf(it)) == LLVMTypeKind::LLVMVectorTypeKind;
            let element = |value| match is_vector {
                true => LLVMGetElementType(LLVMTypeOf(value)),
                false => LLVMTypeOf(value),
            };
            let (builder, bits) = (IrBuilder::before(it), LLVMGetIntTypeWidth(element(number)));
            if LLVMGetTypeKind(element(it)) == LLVMTypeKind::LLVMDoubleTypeKind || bits > 64 {
                continue;
            }
            let ty = match (bits, is_vector) {
                (32.., _) => LLVMTypeOf(number),
                (_, true) => LLVMVectorType(word, LLVMGetVectorSize(LLVMTypeOf(it))),
                (_, false) => word,
            };
            let wide = extension(builder.0, number, ty, c"".as_ptr());
            let hidden = match is_vector {
                true => LLVMBuildFreeze(builder.0, wide, c"".as_ptr()),
                false => builder.assembly("", "=r,0", ty, &mut [wide]),
            };
            LLVMSetOperand(it, 0, hidden);
        }
    }
}

/// LLVM can't select a paired load or store whose address is a global's, so that goes through a register.
fn hide_constant_pair_addresses(module: &LlvmModule) {
    for intrinsic in module.functions() {
        let index = match &*intrinsic.name() {
            "llvm.ppc.vsx.lxvp" => 0,
            "llvm.ppc.vsx.stxvp" => 1,
            _ => continue,
        };
        for call in intrinsic.calls() {
            // SAFETY: the call is live, and has the intrinsic's operands since it verifies.
            unsafe {
                let address = LLVMGetOperand(call, index);
                if LLVMIsConstant(address) != 0 {
                    let copy = IrBuilder::before(call).assembly(
                        "",
                        "=r,0",
                        LLVMTypeOf(address),
                        &mut [address],
                    );
                    LLVMSetOperand(call, index, copy);
                }
            }
        }
    }
}

/// On Power10 LLVM takes every vector of 256 or 512 bits of `i1` for an MMA register, on which it
/// can do no logic. A function in which they are masks is compiled without those registers.
fn keep_masks_out_of_mma_registers(module: &LlvmModule) {
    let functions = module.functions();
    let is_mma = |name: String| OPS.iter().any(|op| op.intrinsic == name);
    let calls = functions
        .iter()
        .filter(|it| is_mma(it.name()))
        .flat_map(|it| it.calls());
    // SAFETY: each call is live, and in a function.
    let using_mma: HashSet<_> = calls
        .map(|call| unsafe { LLVMGetBasicBlockParent(LLVMGetInstructionParent(call)) })
        .collect();
    // SAFETY: the instruction is live, and only a vector is asked for its size.
    let is_wide_mask = |instruction| unsafe {
        let ty = LLVMTypeOf(instruction);
        LLVMGetTypeKind(ty) == LLVMTypeKind::LLVMVectorTypeKind
            && LLVMGetElementType(ty) == LLVMInt1TypeInContext(module.context)
            && LLVMGetVectorSize(ty) > 128
    };
    for function in functions
        .into_iter()
        .filter(|it| !using_mma.contains(&it.raw))
    {
        if function.instructions().into_iter().any(is_wide_mask) {
            function.set_attribute("target-features", "-mma,-paired-vector-memops");
            function.set_flag("noinline");
        }
    }
}

/// A small constant slice index is folded into the instruction, and the register that it is added
/// to is never set. `arm-sme-export` hides those that are written; the optimiser finds more.
fn hide_constant_slices(module: &LlvmModule) {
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
