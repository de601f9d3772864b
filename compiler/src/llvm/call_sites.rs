//! The LLVM half of [`matrix_passes::call_sites`]: markers made from calls, and calls from markers.

use super::{
    builder::IrBuilder,
    c_string,
    module::{LlvmModule, attribute_kind, borrowed_text},
};
use llvm_sys::{LLVMAttributeFunctionIndex, core::*, prelude::*};
use matrix_dialects::llvm_edit;
use matrix_passes::call_sites::{Attributes, CONVERGENCE_BUNDLE, MARKER};
use std::ptr::null_mut;

/// What `llvm.call` has attributes of its own for.
const IMPORTED: &[&str] = &[
    "alwaysinline",
    "convergent",
    "inlinehint",
    "memory",
    "noinline",
    "nounwind",
    "willreturn",
];

/// Before an import: puts a marker before each call that would lose something.
pub(super) fn insert_markers(module: &LlvmModule) -> Vec<Attributes> {
    let mut lists = Vec::new();
    for call in module.calls() {
        // SAFETY: the call is live and in a block, and the marker is declared with its arguments' types.
        unsafe {
            let (attributes, token) = (lost_attributes(call), convergence_token(call));
            if attributes.is_empty() && token.is_none() {
                continue;
            }
            let number = LLVMConstInt(
                LLVMInt32TypeInContext(module.context),
                lists.len() as u64,
                0,
            );
            let mut arguments: Vec<_> = [number].into_iter().chain(token).collect();
            let mut types: Vec<_> = arguments.iter().map(|&it| LLVMTypeOf(it)).collect();
            let ty = LLVMFunctionType(
                LLVMVoidTypeInContext(module.context),
                types.as_mut_ptr(),
                types.len() as u32,
                0,
            );
            let name = format!("{MARKER}.{}", types.len());
            let marker = LLVMGetOrInsertFunction(module.raw, name.as_ptr().cast(), name.len(), ty);
            IrBuilder::before(call).call(marker, &mut arguments);
            lists.push(attributes);
        }
    }
    lists
}

/// After an export: gives each call what its marker stands for.
pub(super) fn apply_markers(module: &LlvmModule, lists: &[Attributes]) -> Result<(), String> {
    if lists.is_empty() {
        return Ok(());
    }
    let markers = module.function(MARKER).expect("the markers are declared");
    // SAFETY: each marker has a number and stands before a call, and nothing else refers to one.
    unsafe {
        for marker in markers.calls() {
            let call = LLVMGetNextInstruction(marker);
            for (name, value) in
                &lists[LLVMConstIntGetZExtValue(LLVMGetOperand(marker, 0)) as usize]
            {
                LLVMAddCallSiteAttribute(
                    call,
                    LLVMAttributeFunctionIndex,
                    attribute(module, name, value.as_deref())?,
                );
            }
            LLVMInstructionEraseFromParent(marker);
        }
        LLVMDeleteFunction(markers.raw);
    }
    Ok(())
}

fn attribute(
    module: &LlvmModule,
    name: &str,
    value: Option<&str>,
) -> Result<LLVMAttributeRef, String> {
    let kind = attribute_kind(name);
    if kind == 0 {
        let [name, value] = [name, value.unwrap_or_default()].map(c_string);
        let [name_length, value_length] = [&name, &value].map(|text| text.count_bytes() as u32);
        // SAFETY: each string is given with its length.
        return Ok(unsafe {
            LLVMCreateStringAttribute(
                module.context,
                name.as_ptr(),
                name_length,
                value.as_ptr(),
                value_length,
            )
        });
    }
    let number = value.map_or(Ok(0), str::parse).ok();
    let number = number.filter(|_| llvm_edit::fits_call(kind, value.is_some()));
    let number = number.ok_or_else(|| {
        format!("the attribute '{name}' doesn't suit a call, or has the wrong kind of value")
    })?;
    // SAFETY: this kind takes a number, or none and gets 0.
    Ok(unsafe { LLVMCreateEnumAttribute(module.context, kind, number) })
}

/// # Safety
///
/// `call` is a live call.
unsafe fn lost_attributes(call: LLVMValueRef) -> Attributes {
    // SAFETY: the vector has room for every attribute, and each is asked only what its kind can answer.
    unsafe {
        let mut all = vec![
            null_mut();
            LLVMGetCallSiteAttributeCount(call, LLVMAttributeFunctionIndex) as usize
        ];
        LLVMGetCallSiteAttributes(call, LLVMAttributeFunctionIndex, all.as_mut_ptr());
        let spelled = |attribute| {
            if LLVMIsStringAttribute(attribute) != 0 {
                let [mut name_length, mut value_length] = [0; 2];
                let name = LLVMGetStringAttributeKind(attribute, &raw mut name_length);
                let value = LLVMGetStringAttributeValue(attribute, &raw mut value_length);
                let value = (value_length > 0).then(|| borrowed_text(value, value_length as usize));
                return Some((borrowed_text(name, name_length as usize), value));
            }
            (LLVMIsEnumAttribute(attribute) != 0).then(|| {
                let kind = LLVMGetEnumAttributeKind(attribute);
                let value = llvm_edit::fits_call(kind, true)
                    .then(|| LLVMGetEnumAttributeValue(attribute).to_string());
                (llvm_edit::attribute_name(kind), value)
            })
        };
        // An intrinsic's declaration says as much, and `llvm.call` keeps these itself.
        let has_own = !LLVMIsACallInst(call).is_null()
            && LLVMIsAInlineAsm(LLVMGetCalledValue(call)).is_null();
        let attributes = all.into_iter().filter_map(spelled);
        attributes
            .filter(|(name, _)| !(has_own && IMPORTED.contains(&&**name)))
            .collect()
    }
}

/// # Safety
///
/// `call` is a live call.
pub(super) unsafe fn convergence_token(call: LLVMValueRef) -> Option<LLVMValueRef> {
    // SAFETY: each bundle is a copy that is ours to free.
    unsafe {
        (0..LLVMGetNumOperandBundles(call)).find_map(|index| {
            let (bundle, mut length) = (LLVMGetOperandBundleAtIndex(call, index), 0);
            let tag = LLVMGetOperandBundleTag(bundle, &raw mut length);
            let is_token = borrowed_text(tag, length) == CONVERGENCE_BUNDLE
                && LLVMGetNumOperandBundleArgs(bundle) == 1;
            let token = is_token.then(|| LLVMGetOperandBundleArgAtIndex(bundle, 0));
            LLVMDisposeOperandBundle(bundle);
            token
        })
    }
}
