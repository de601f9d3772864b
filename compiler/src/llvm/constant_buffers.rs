//! `!hlsl.cbs`, which says whose members the globals of HLSL's constant buffers are. Upstream's
//! import drops it, so in MLIR it is an attribute of the module.

use super::{
    c_string,
    module::{LlvmModule, name_of, node_operands},
};
use llvm_sys::{core::*, prelude::*};
use matrix_dialects::{Attribute, Builder, Op};
use std::{ffi::CStr, ptr::null_mut};

const METADATA: &CStr = c"hlsl.cbs";
const ATTRIBUTE: &str = "matrix.constant_buffers";

/// For each buffer, the global that holds its handle and then that of each member. One that has been
/// optimised away is `None`.
pub(super) fn globals(module: &LlvmModule) -> Vec<Vec<Option<LLVMValueRef>>> {
    // SAFETY: the node is live, and LLVM's test of a value's class takes null.
    let of_node = |node| unsafe {
        let global = |operand| Some(LLVMIsAGlobalVariable(operand)).filter(|it| !it.is_null());
        node_operands(node).into_iter().map(global).collect()
    };
    module
        .named_nodes(METADATA)
        .into_iter()
        .map(of_node)
        .collect()
}

pub(super) fn names(module: &LlvmModule) -> Vec<Vec<Option<String>>> {
    // SAFETY: the global is live.
    let name = |global: Option<_>| global.map(|it| unsafe { name_of(it) });
    globals(module)
        .into_iter()
        .map(|list| list.into_iter().map(name).collect())
        .collect()
}

pub(super) fn import<'c>(b: Builder<'c>, root: Op<'c>, names: &[Vec<Option<String>>]) {
    let symbol = |name: &Option<String>| {
        name.as_ref()
            .map_or(b.unit_attr(), |name| b.symbol_attr(name))
    };
    let lists = names
        .iter()
        .map(|list| b.array_attr(&list.iter().map(symbol).collect::<Vec<_>>()));
    if !names.is_empty() {
        root.set_attribute(ATTRIBUTE, b.array_attr(&lists.collect::<Vec<_>>()));
    }
}

pub(super) fn export(root: Op, module: &LlvmModule) {
    let lists = root
        .attribute(ATTRIBUTE)
        .and_then(Attribute::elements)
        .unwrap_or_default();
    for list in lists.into_iter().filter_map(Attribute::elements) {
        // SAFETY: the globals and the node are of the module's context, and a node may have null operands.
        unsafe {
            let operand = |symbol: Attribute| {
                let global = symbol
                    .string()
                    .map(|name| LLVMGetNamedGlobal(module.raw, c_string(&name).as_ptr()));
                global
                    .filter(|it| !it.is_null())
                    .map_or(null_mut(), |it| LLVMValueAsMetadata(it))
            };
            let mut operands: Vec<_> = list.into_iter().map(operand).collect();
            let node = LLVMMDNodeInContext2(module.context, operands.as_mut_ptr(), operands.len());
            LLVMAddNamedMetadataOperand(
                module.raw,
                METADATA.as_ptr(),
                LLVMMetadataAsValue(module.context, node),
            );
        }
    }
}
