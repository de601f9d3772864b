//! What a module says of itself outside its functions, and MLIR's importer would drop.

use crate::llvm::module::{LlvmModule, node_operands};
use llvm_sys::{core::*, prelude::*, target::*};
use matrix_passes::llvm_to_spirv::MemoryModel;
use std::ffi::CStr;

const SPIRV_LAYOUT: &CStr =
    c"e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024";

/// Refuses a data layout that the conversion doesn't follow, and tells whether `i64` is aligned to its size.
pub(super) fn settle_data_layout(module: &LlvmModule) -> Result<bool, String> {
    // SAFETY: the module is live, and LLVM copies the layout.
    let alignment = unsafe {
        let [triple, layout] = [LLVMGetTarget(module.raw), LLVMGetDataLayoutStr(module.raw)]
            .map(|text| CStr::from_ptr(text));
        if layout.is_empty() && triple.to_bytes().starts_with(b"spirv") {
            LLVMSetDataLayout(module.raw, SPIRV_LAYOUT.as_ptr());
        }
        LLVMABIAlignmentOfType(
            LLVMGetModuleDataLayout(module.raw),
            LLVMInt64TypeInContext(module.context),
        )
    };
    match alignment {
        4 | 8 if has_natural_layout(module) => Ok(alignment == 8),
        _ => Err("the data layout must be SPIR-V's: little-endian, with 64-bit pointers and each type aligned to its size".into()),
    }
}

/// The memory model, if one is given.
pub(super) fn memory_model(module: &LlvmModule) -> Result<Option<MemoryModel>, String> {
    if !module.named_nodes(c"spirv.ExecutionMode").is_empty() {
        return Err(
            "!spirv.ExecutionMode is not supported; \"hlsl.numthreads\" gives the workgroup's size"
                .into(),
        );
    }
    let Some(&node) = module.named_nodes(c"spirv.MemoryModel").first() else {
        return Ok(None);
    };
    let model = match numbers(node)[..] {
        [Some(addressing), Some(memory)] => MemoryModel::from_numbers(addressing, memory),
        _ => None,
    };
    let complaint = "!spirv.MemoryModel must hold SPIR-V's numbers for an addressing model and a memory model, such as !{i32 0, i32 3}";
    model.map(Some).ok_or_else(|| complaint.into())
}

/// Each operand of a metadata node, if it is an integer.
fn numbers(node: LLVMValueRef) -> Vec<Option<u64>> {
    // SAFETY: the node is live, and only an integer is asked for its value.
    unsafe {
        let is_number = |value| {
            !LLVMIsAConstantInt(value).is_null() && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64
        };
        (node_operands(node)
            .into_iter()
            .map(|value| is_number(value).then(|| LLVMConstIntGetZExtValue(value))))
        .collect()
    }
}

fn has_natural_layout(module: &LlvmModule) -> bool {
    let context = module.context;
    // SAFETY: the module is live, and the types are of its context.
    unsafe {
        let layout = LLVMGetModuleDataLayout(module.raw);
        let integers = [1, 8, 16, 32].map(|bits| LLVMIntTypeInContext(context, bits));
        let floats = [
            LLVMHalfTypeInContext(context),
            LLVMFloatTypeInContext(context),
            LLVMDoubleTypeInContext(context),
        ];
        let vectors = (1..=128).map(|bytes| LLVMVectorType(integers[1], bytes));
        let byte_in_struct = LLVMStructTypeInContext(context, [integers[1]].as_mut_ptr(), 1, 0);
        let mut probes = integers
            .into_iter()
            .chain(floats)
            .chain(vectors)
            .chain([byte_in_struct]);
        LLVMByteOrder(layout) == LLVMByteOrdering::LLVMLittleEndian
            && LLVMPointerSize(layout) == 8
            && LLVMABISizeOfType(layout, byte_in_struct) == 1
            && probes.all(|ty| {
                u64::from(LLVMABIAlignmentOfType(layout, ty))
                    == LLVMStoreSizeOfType(layout, ty).next_power_of_two()
            })
    }
}
