//! Inlines every helper. Vulkan has no recursion, and only after inlining is it known what a pointer points into.

use super::sites::Sites;
use crate::llvm::module::{Function, LlvmModule, attribute_kind};
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMLinkage, core::*, prelude::*, transforms::pass_builder::*,
};
use matrix_dialects::Diagnostic;
use matrix_passes::llvm_to_spirv::SHADER_ATTRIBUTE;
use std::{collections::HashMap, ptr::null_mut};

/// The most instructions in all functions together, each with its callees inlined.
const MOST_INSTRUCTIONS: u64 = 1 << 18;

fn definitions(module: &LlvmModule) -> impl Iterator<Item = Function<'_>> {
    module
        .functions()
        .into_iter()
        .filter(|function| function.is_definition())
}

/// Keeps the entry points, or without any the functions that are not local, and what those use.
pub(super) fn drop_unreachable(module: &LlvmModule) -> Result<(), String> {
    use LLVMLinkage::{LLVMExternalLinkage, LLVMInternalLinkage, LLVMPrivateLinkage};
    let has_entries = definitions(module).any(|function| function.has_attribute(SHADER_ATTRIBUTE));
    for function in definitions(module) {
        // SAFETY: the function is live.
        unsafe {
            let is_kept = match has_entries {
                true => function.has_attribute(SHADER_ATTRIBUTE),
                false => !matches!(
                    LLVMGetLinkage(function.raw),
                    LLVMInternalLinkage | LLVMPrivateLinkage
                ),
            };
            LLVMSetLinkage(
                function.raw,
                if is_kept {
                    LLVMExternalLinkage
                } else {
                    LLVMInternalLinkage
                },
            );
        }
    }
    run(module, "globaldce")
}

/// Refuses calls whose inlining would never end, or take too long.
pub(super) fn check_calls(module: &LlvmModule, sites: &Sites) -> Result<(), Diagnostic> {
    let functions = definitions(module)
        .map(|function| (function.raw, function))
        .collect();
    let mut sizes = Sizes {
        functions,
        sites,
        known: HashMap::new(),
        total: 0,
    };
    definitions(module).try_for_each(|function| sizes.of(function).map(drop))
}

struct Sizes<'m> {
    functions: HashMap<LLVMValueRef, Function<'m>>,
    sites: &'m Sites,
    /// `None` while a function's callees are being measured.
    known: HashMap<LLVMValueRef, Option<u64>>,
    total: u64,
}

impl<'m> Sizes<'m> {
    /// A function's instructions after inlining, or `None` if it is among its own callers.
    fn of(&mut self, function: Function<'m>) -> Result<Option<u64>, Diagnostic> {
        if let Some(&size) = self.known.get(&function.raw) {
            return Ok(size);
        }
        self.known.insert(function.raw, None);
        let mut size = 0;
        for instruction in function.instructions() {
            self.total += 1;
            // SAFETY: the instruction is live, and only a call is asked for its callee.
            let callee = unsafe {
                let is_call = !LLVMIsACallInst(instruction).is_null()
                    || !LLVMIsAInvokeInst(instruction).is_null();
                is_call.then(|| LLVMGetCalledValue(instruction))
            };
            let callee = callee.and_then(|callee| self.functions.get(&callee).copied());
            let inlined = match callee.filter(|_| self.total <= MOST_INSTRUCTIONS) {
                Some(callee) => self.of(callee)?,
                None => Some(0),
            };
            let refuse = |message| self.sites.error(instruction, message);
            let inlined = inlined.ok_or_else(|| refuse("Vulkan has no recursion".into()))?;
            (size, self.total) = (size + 1 + inlined, self.total + inlined);
            if self.total > MOST_INSTRUCTIONS {
                return Err(refuse(format!(
                    "a module may have at most {MOST_INSTRUCTIONS} instructions, with its helpers inlined"
                )));
            }
        }
        self.known.insert(function.raw, Some(size));
        Ok(Some(size))
    }
}

/// Leaves functions without calls, switches, or local variables that registers can hold.
pub(super) fn flatten(module: &LlvmModule) -> Result<(), String> {
    for function in definitions(module) {
        for kind in ["noinline", "optnone"].map(attribute_kind) {
            // SAFETY: the function and its calls are live.
            unsafe {
                LLVMRemoveEnumAttributeAtIndex(function.raw, LLVMAttributeFunctionIndex, kind);
                for call in function.calls() {
                    LLVMRemoveCallSiteEnumAttribute(call, LLVMAttributeFunctionIndex, kind);
                }
            }
        }
        function.set_flag("alwaysinline");
    }
    run(
        module,
        "always-inline,globaldce,function(unreachableblockelim,sroa,lower-switch)",
    )
}

pub(super) fn run(module: &LlvmModule, pipeline: &str) -> Result<(), String> {
    // SAFETY: these passes need no machine, and the options are ours to free.
    unsafe {
        let options = LLVMCreatePassBuilderOptions();
        let outcome = module.run_passes(pipeline, null_mut(), options);
        LLVMDisposePassBuilderOptions(options);
        outcome
    }
}
