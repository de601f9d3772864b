//! Spares the back end's optimisers the long functions that do little but call others.
//!
//! Several of them take time with the square of a function's calls or arguments: on a deep model,
//! far more than all its kernels take. Such code runs once for each kernel, so it gains nothing.

use super::{
    isa::Isa,
    module::{Function, LlvmModule, name_of},
    target_machine::TargetMachine,
};
use llvm_sys::core::*;
use matrix_runtime::machine::Architecture;
use std::collections::HashSet;

/// The fewest calls, and arguments of the widest signature, at which the time is felt.
const LEAST_CALLS_AND_ARGUMENTS: usize = 256;

/// A function with more instructions for each of those has work of its own.
const MOST_INSTRUCTIONS_EACH: usize = 32;

/// Marks each such function `optnone`, once its loops are in functions of their own.
pub(super) fn exempt(
    module: &LlvmModule,
    target: &TargetMachine,
    isa: &dyn Isa,
) -> Result<(), String> {
    let mut others = module.functions();
    others.retain(|it| it.is_definition() && !it.has_flag("optnone"));
    let dispatchers = Vec::from_iter(others.extract_if(.., |it| is_dispatcher(*it, isa)));
    if dispatchers.is_empty() {
        return Ok(());
    }
    // That pass takes the loops of every function that isn't so marked.
    others.iter().for_each(|it| it.set_flag("optnone"));
    target.run_passes(
        module,
        "function(break-crit-edges,loop-simplify),loop-extract",
    )?;
    others.iter().for_each(|it| it.remove_flag("optnone"));
    for function in dispatchers {
        function.set_flag("noinline");
        function.set_flag("optnone");
    }
    Ok(())
}

fn is_dispatcher(function: Function, isa: &dyn Isa) -> bool {
    let (instructions, mut callees) = (function.instructions(), HashSet::new());
    // SAFETY: the function and its instructions are live, and only a call is asked for its callee.
    let size = unsafe {
        let (mut calls, mut widest) = (0, LLVMCountParams(function.raw));
        for &call in instructions
            .iter()
            .filter(|&&it| !LLVMIsACallInst(it).is_null())
        {
            let callee = LLVMIsAFunction(LLVMGetCalledValue(call));
            if !callee.is_null() {
                calls += usize::from(LLVMIsDeclaration(callee) == 0);
                widest = widest.max(LLVMGetNumArgOperands(call));
                callees.insert(callee);
            }
        }
        calls + widest as usize
    };
    // SAFETY: the callee is live.
    let names = callees.into_iter().map(|it| unsafe { name_of(it) });
    // An engine's registers and modes must not cross into another function.
    let uses_engine = |name: String| {
        let mut prefixes = Architecture::all().flat_map(|it| it.ops);
        name.starts_with("llvm.") && prefixes.any(|it| name.starts_with(it))
    };
    size >= LEAST_CALLS_AND_ARGUMENTS
        && instructions.len() <= MOST_INSTRUCTIONS_EACH * size
        && !names.into_iter().any(uses_engine)
        && !isa.has_engine_state(function)
        && !["alwaysinline", "minsize", "optsize"]
            .iter()
            .any(|it| function.has_flag(it))
}
