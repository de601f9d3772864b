//! Brings the handles of HLSL's buffers into the one form that the conversion takes: a value with an explicit binding.

use super::{inline, sites::Sites};
use crate::llvm::{
    builder::IrBuilder,
    module::{Function, LlvmModule, borrowed_text, users_of},
};
use llvm_sys::{LLVMTypeKind::*, core::*, prelude::*};
use matrix_dialects::{Diagnostic, llvm_edit};
use matrix_passes::llvm_to_spirv::{BUFFER, HANDLE_FROM_BINDING};
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::CStr,
    ptr::null_mut,
};

const IMPLICIT: &str = "llvm.spv.resource.handlefromimplicitbinding";
const COUNTERS: [&str; 2] = [
    "llvm.spv.resource.counterhandlefrombinding",
    "llvm.spv.resource.counterhandlefromimplicitbinding",
];

/// Unoptimised IR keeps each resource in a global, which an entry point fills as it starts. Made
/// local, those become registers, and what is never used goes as it would under the optimiser.
pub(super) fn take_out_of_globals(module: &LlvmModule) -> Result<(), String> {
    let mut has_changed = false;
    for global in module.globals() {
        // SAFETY: the global is live, and no instruction refers to it once it is replaced.
        unsafe {
            let (ty, start) = (LLVMGlobalGetValueType(global), LLVMGetInitializer(global));
            let is_private = LLVMGetLinkage(global) == llvm_sys::LLVMLinkage::LLVMInternalLinkage
                && LLVMGetPointerAddressSpace(LLVMTypeOf(global)) == 0;
            if is_private && !start.is_null() && LLVMIsUndef(start) != 0 && holds_handle(ty) {
                replace_in_functions(global, |builder, _| {
                    LLVMBuildAlloca(builder.0, ty, c"".as_ptr())
                });
                has_changed = true;
            }
        }
    }
    match has_changed {
        true => inline::run(module, "function(sroa,adce),globaldce"),
        false => Ok(()),
    }
}

/// Clang gives every `RWStructuredBuffer` a counter, and can't drop it if a helper might use it.
pub(super) fn drop_unused_counters(module: &LlvmModule) {
    for call in COUNTERS.into_iter().flat_map(|name| calls_of(module, name)) {
        // SAFETY: the call is live, and is erased only if nothing uses it.
        unsafe {
            if users_of(call).is_empty() {
                LLVMInstructionEraseFromParent(call);
            }
        }
    }
}

/// Gives each resource without a register the lowest free binding of its set, in the order of their
/// declarations, as `llc` does.
pub(super) fn bind_implicit(module: &LlvmModule, sites: &Sites) -> Result<(), Diagnostic> {
    let explicit = calls_of(module, HANDLE_FROM_BINDING).into_iter();
    // SAFETY: the module verifies, so each call has the intrinsic's five arguments.
    unsafe {
        let mut taken: HashSet<_> = explicit.filter_map(|it| first_numbers(it)).collect();
        let mut by_order = BTreeMap::<_, Vec<_>>::new();
        for call in calls_of(module, IMPLICIT) {
            let refuse = || sites.error(call, "the order and the set must be constants".into());
            let order_and_set = first_numbers(call).ok_or_else(refuse)?;
            by_order.entry(order_and_set).or_default().push(call);
        }
        for ([_, set], calls) in by_order {
            let binding = (0..).find(|&binding| taken.insert([set, binding]));
            let slot = [set, binding.expect("the bindings are finite")];
            for call in calls {
                for (i, number) in (0..).zip(slot) {
                    let word = LLVMInt32TypeInContext(module.context);
                    LLVMSetOperand(call, i, LLVMConstInt(word, number, 0));
                }
                let callee = intrinsic(module, HANDLE_FROM_BINDING, &mut [LLVMTypeOf(call)]);
                LLVMSetOperand(call, LLVMGetNumOperands(call) as u32 - 1, callee);
            }
        }
    }
    Ok(())
}

/// HLSL numbers `t` and `u` registers apart and Vulkan doesn't, so two resources can be one by mistake.
pub(super) fn shared_bindings(module: &LlvmModule, sites: &Sites) -> Vec<Diagnostic> {
    let (mut first_names, mut warnings) = (HashMap::new(), Vec::new());
    for call in calls_of(module, HANDLE_FROM_BINDING) {
        // SAFETY: the module verifies, so the call has the intrinsic's five arguments.
        let (Some(slot @ [set, binding]), Some(name), function) =
            (unsafe { (first_numbers(call), resource_name(call), function_of(call)) })
        else {
            continue;
        };
        let first = first_names.entry((function, slot)).or_insert(name.clone());
        if *first != name {
            let message = format!(
                "'{first}' and '{name}' are one buffer, since both have set {set} and binding {binding}"
            );
            warnings.push(sites.warning(call, message));
        }
    }
    warnings
}

/// Replaces a global, in each function that uses it, with what `build` makes at that function's start.
///
/// # Safety
///
/// `global` is live, and `build` gives a value of its type.
pub(super) unsafe fn replace_in_functions(
    global: LLVMValueRef,
    mut build: impl FnMut(&IrBuilder, LLVMValueRef) -> LLVMValueRef,
) {
    let mut replacements = HashMap::new();
    // SAFETY: as the caller promises.
    unsafe {
        llvm_edit::expand_constant_users(global.cast());
        for user in users_of(global) {
            if LLVMIsAInstruction(user).is_null() {
                continue;
            }
            let function = function_of(user);
            let replacement = *replacements.entry(function).or_insert_with(|| {
                let start = LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function));
                build(&IrBuilder::before(start), function)
            });
            for i in 0..LLVMGetNumOperands(user) as u32 {
                if LLVMGetOperand(user, i) == global {
                    LLVMSetOperand(user, i, replacement);
                }
            }
        }
    }
}

/// Declares one of LLVM's intrinsics.
///
/// # Safety
///
/// The types are those on which it is overloaded.
pub(super) unsafe fn intrinsic(
    module: &LlvmModule,
    name: &str,
    types: &mut [LLVMTypeRef],
) -> LLVMValueRef {
    // SAFETY: as the caller promises.
    unsafe {
        let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
        LLVMGetIntrinsicDeclaration(module.raw, id, types.as_mut_ptr(), types.len())
    }
}

/// # Safety
///
/// `instruction` is live, and in a function.
pub(super) unsafe fn function_of(instruction: LLVMValueRef) -> LLVMValueRef {
    // SAFETY: as the caller promises.
    unsafe { LLVMGetBasicBlockParent(LLVMGetInstructionParent(instruction)) }
}

/// The calls of every overload of an intrinsic.
pub(super) fn calls_of(module: &LlvmModule, name: &str) -> Vec<LLVMValueRef> {
    let mut overloads = module.functions();
    // SAFETY: the name is given with its length, and each function is live.
    unsafe {
        let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
        overloads.retain(|it| LLVMGetIntrinsicID(it.raw) == id);
    }
    overloads.into_iter().flat_map(Function::calls).collect()
}

/// # Safety
///
/// `ty` is live.
pub(super) unsafe fn is_target_type(ty: LLVMTypeRef, name: &str) -> bool {
    // SAFETY: only a target's type is asked for its name.
    unsafe {
        LLVMGetTypeKind(ty) == LLVMTargetExtTypeKind
            && CStr::from_ptr(LLVMGetTargetExtTypeName(ty)).to_bytes() == name.as_bytes()
    }
}

/// A struct's fields, or an array's element. Other types have none.
///
/// # Safety
///
/// `ty` is live.
pub(super) unsafe fn parts_of(ty: LLVMTypeRef) -> Vec<LLVMTypeRef> {
    // SAFETY: the type is asked only what its kind can answer, and the vector has room for every field.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMArrayTypeKind => vec![LLVMGetElementType(ty)],
            LLVMStructTypeKind => {
                let mut fields = vec![null_mut(); LLVMCountStructElementTypes(ty) as usize];
                LLVMGetStructElementTypes(ty, fields.as_mut_ptr());
                fields
            }
            _ => Vec::new(),
        }
    }
}

/// A type and all those inside it, each once.
///
/// # Safety
///
/// `ty` is live.
pub(super) unsafe fn types_within(ty: LLVMTypeRef) -> HashSet<LLVMTypeRef> {
    let (mut seen, mut pending) = (HashSet::from([ty]), vec![ty]);
    while let Some(ty) = pending.pop() {
        // SAFETY: as the caller promises.
        let parts = unsafe { parts_of(ty) };
        pending.extend(parts.into_iter().filter(|&part| seen.insert(part)));
    }
    seen
}

/// # Safety
///
/// `ty` is live.
unsafe fn holds_handle(ty: LLVMTypeRef) -> bool {
    // SAFETY: as the caller promises.
    unsafe { (types_within(ty).into_iter()).any(|it| is_target_type(it, BUFFER)) }
}

/// # Safety
///
/// `call` is live, and its first two arguments are `i32`.
unsafe fn first_numbers(call: LLVMValueRef) -> Option<[u64; 2]> {
    // SAFETY: only a constant is asked for its value.
    let [first, second] = [0, 1].map(|i| unsafe {
        let constant = LLVMIsAConstantInt(LLVMGetOperand(call, i));
        (!constant.is_null()).then(|| LLVMConstIntGetZExtValue(constant))
    });
    Some([first?, second?])
}

/// # Safety
///
/// `call` is a live call of [`HANDLE_FROM_BINDING`].
unsafe fn resource_name(call: LLVMValueRef) -> Option<String> {
    // SAFETY: each value is asked only what its class can answer.
    unsafe {
        let global = Some(LLVMIsAGlobalVariable(LLVMGetOperand(call, 4)));
        let text = LLVMGetInitializer(global.filter(|it| !it.is_null())?);
        if LLVMIsAConstantDataArray(text).is_null() || LLVMIsConstantString(text) == 0 {
            return None;
        }
        let mut length = 0;
        let name = borrowed_text(LLVMGetAsString(text, &raw mut length), length);
        Some(name.trim_end_matches('\0').into())
    }
}
