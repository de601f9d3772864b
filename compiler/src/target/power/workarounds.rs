//! Steers IR round faults of LLVM 22's PowerPC back end.

use crate::llvm::{builder::IrBuilder, module::LlvmModule};
use llvm_sys::{LLVMOpcode, LLVMTypeKind, core::*};
use matrix_dialects::ppc_mma::OPS;
use std::collections::HashSet;

/// On Power10 LLVM takes every vector of 256 or 512 bits of `i1` for an MMA register, on which it
/// can do no logic. A function in which they are masks is compiled without those registers.
pub(super) fn keep_masks_out_of_mma_registers(module: &LlvmModule) {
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

/// LLVM can't select a paired load or store whose address is a global's, so that goes through a register.
pub(super) fn hide_constant_pair_addresses(module: &LlvmModule) {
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

/// A byte that goes from a vector's lane to `float` or `half` loses its sign, or in big-endian code
/// may come from the wrong lane. The back end looks through extensions to find one, so every such
/// conversion gets an integer that it can't see into.
pub(super) fn hide_lanes_from_conversions(module: &LlvmModule) {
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
