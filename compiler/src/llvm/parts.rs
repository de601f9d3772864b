//! Moves a large module's kernels into modules of their own, which threads can compile side by side.
//!
//! The parts depend only on the module, so the object is the same on any number of cores.

use super::module::{Function, LlvmModule, name_of};
use llvm_sys::{
    LLVMLinkage, LLVMVisibility, comdat::LLVMGetComdat, core::*, debuginfo::LLVMGetSubprogram,
    prelude::LLVMValueRef,
};
use matrix_dialects::llvm_edit;
use matrix_passes::KERNEL_STEM;
use std::{cmp::Reverse, collections::HashSet};

/// Fewer instructions than this don't repay setting LLVM up once more.
const INSTRUCTIONS_PER_PART: usize = 6_000;
const MOST_PARTS: usize = 16;

#[derive(Default)]
pub(super) struct Parts {
    /// The largest comes first.
    pub bitcode: Vec<Vec<u8>>,
    /// The kernels that the module now only declares. They are to be local in the joined object.
    pub kernels: Vec<String>,
}

/// A kernel, and the local functions and constants that it reaches. A part gets a copy of each.
struct Unit<'m> {
    kernel: Function<'m>,
    reached: HashSet<LLVMValueRef>,
    instructions: usize,
}

pub(super) fn split_off(module: &LlvmModule) -> Parts {
    let mut units = units(module);
    let count = units.iter().map(|it| it.instructions).sum::<usize>() / INSTRUCTIONS_PER_PART;
    let count = count.min(units.len()).min(MOST_PARTS);
    if count < 2 || has_groups_or_debug_information(module) {
        return Parts::default();
    }
    units.sort_by_key(|it| Reverse(it.instructions));
    let mut parts = vec![(0, Vec::new()); count];
    for unit in &units {
        let (size, definitions) = parts
            .iter_mut()
            .min_by_key(|it| it.0)
            .expect("there are some");
        *size += unit.instructions;
        definitions.extend(
            unit.reached
                .iter()
                .chain([&unit.kernel.raw])
                .map(|it| it.cast()),
        );
    }
    parts.sort_by_key(|it| Reverse(it.0));
    // SAFETY: the kernels and all that they reach are definitions of this module.
    unsafe {
        for unit in &units {
            LLVMSetLinkage(unit.kernel.raw, LLVMLinkage::LLVMExternalLinkage);
            LLVMSetVisibility(unit.kernel.raw, LLVMVisibility::LLVMHiddenVisibility);
        }
        let bitcode = Vec::from_iter(
            parts
                .iter()
                .map(|it| llvm_edit::extract(module.raw.cast(), &it.1)),
        );
        (units.iter()).for_each(|it| llvm_edit::delete_body(it.kernel.raw.cast()));
        let kernels = units.iter().map(|it| it.kernel.name()).collect();
        Parts { bitcode, kernels }
    }
}

/// Joining objects keeps neither whole.
fn has_groups_or_debug_information(module: &LlvmModule) -> bool {
    let functions = Vec::from_iter(module.functions().iter().map(|it| it.raw));
    // SAFETY: these are the module's own.
    unsafe {
        functions.iter().any(|&it| !LLVMGetSubprogram(it).is_null())
            || (functions.into_iter().chain(module.globals()))
                .any(|it| !LLVMGetComdat(it).is_null())
    }
}

/// One for each kernel that no other kernel calls.
fn units(module: &LlvmModule) -> Vec<Unit<'_>> {
    let kernels = module
        .definitions()
        .filter(|it| it.name().starts_with(KERNEL_STEM) && is_local(it.raw));
    let mut units = Vec::from_iter(kernels.filter_map(|it| Unit::of(module, it)));
    let inner = HashSet::<_>::from_iter(units.iter().flat_map(|it| it.reached.clone()));
    units.retain(|it| !inner.contains(&it.kernel.raw));
    units
}

fn is_local(global: LLVMValueRef) -> bool {
    // SAFETY: the callers pass only globals of a live module.
    let linkage = unsafe { LLVMGetLinkage(global) };
    matches!(
        linkage,
        LLVMLinkage::LLVMInternalLinkage | LLVMLinkage::LLVMPrivateLinkage
    )
}

impl<'m> Unit<'m> {
    /// `None` if it reaches a variable, of which there can be no copy.
    fn of(module: &'m LlvmModule, kernel: Function<'m>) -> Option<Self> {
        let (mut reached, mut pending) = (HashSet::new(), kernel.instructions());
        let mut instructions = pending.len();
        while let Some(user) = pending.pop() {
            // SAFETY: each is a live instruction or constant, and is asked only what its kind has.
            unsafe {
                for operand in (0..LLVMGetNumOperands(user)).map(|i| LLVMGetOperand(user, i as u32))
                {
                    if LLVMIsAGlobalValue(operand).is_null() {
                        pending.extend((LLVMIsConstant(operand) != 0).then_some(operand));
                    } else if LLVMIsAFunction(operand).is_null() {
                        let is_constant = !LLVMIsAGlobalVariable(operand).is_null()
                            && LLVMIsGlobalConstant(operand) != 0;
                        (is_constant && is_local(operand)).then_some(())?;
                        pending.extend(reached.insert(operand).then_some(operand));
                    } else if is_local(operand) && reached.insert(operand) {
                        let body = module.function(&name_of(operand))?.instructions();
                        instructions += body.len();
                        pending.extend(body);
                    }
                }
            }
        }
        Some(Self {
            kernel,
            reached,
            instructions,
        })
    }
}
