//! Recognises contractions in MLIR and lowers them to matrix engines.
//!
//! This crate is internal, and any release may change it. Depend on `matrix-compiler`, which
//! re-exports the parts that stay compatible.

#![forbid(unsafe_code)]

mod attention;
mod bf16;
mod byte_order;
pub mod call_sites;
mod canonicalize;
mod checks;
pub mod contraction;
mod cpu;
mod cse;
pub mod element;
mod exports;
mod fast_math;
mod fuse;
pub mod llvm_to_spirv;
pub mod memory;
mod narrow_factors;
pub mod option;
mod origin;
pub mod parameter;
mod pipelines;
mod plan_printer;
mod polynomials;
mod prepare;
pub mod profile;
mod small_floats;
pub mod sme;
mod spirv;
mod structured;
#[cfg(test)]
mod support_table;
mod target;
pub mod to_llvm;
pub mod vulkan;

pub use cpu::{Choices, KERNEL_STEM, MODEL_X86, PACKED_SUFFIX, PARALLEL_FOR, Subtarget, isa};
pub use exports::{C_WRAPPER_PREFIX, FINISH_WRAPPERS};
pub use narrow_factors::NARROW_FACTORS;
pub use pipelines::{LOWER_CONTRACTIONS, TO_COOP_MATRIX};
pub use prepare::{UPDATED_ARGUMENTS, called_functions};

use matrix_dialects::Pass;
use std::sync::Once;

static PASSES: &[&Pass] = &[
    &checks::CHECK_BODIES,
    &checks::HOIST_CHECKS,
    &checks::INSERT_CHECKS,
    &memory::EXPAND_VIEWS,
    &memory::SPELL_SPLITS,
    &origin::RECORD_ORIGINS,
    &canonicalize::CANONICALIZE,
    &canonicalize::FOLD_ADDENDS,
    &cse::CSE,
    &cse::MARK_MASKED,
    &contraction::ABSORB_PRODUCERS,
    &prepare::UNWRAP_RESULTS,
    &prepare::WRAP_RESULTS,
    &prepare::RETURN_UPDATES,
    &contraction::SEPARATE_FACTORS,
    &contraction::SPLIT_CONTRACTIONS,
    &prepare::BUFFERIZE,
    &prepare::COUNT_UNSIGNED_LOOPS,
    &prepare::DECOMPOSE,
    &prepare::DECOMPOSE_PACKS,
    &prepare::FREE_TEMPORARIES,
    &prepare::HIDE_INDICES,
    &prepare::KEEP_OUTER_PRODUCTS,
    &prepare::LOWER_TOSA,
    &prepare::MARK_OWNERSHIP,
    &prepare::MASK_TRANSFERS,
    &prepare::PREPARE,
    &prepare::RAISE_VECTORS,
    &prepare::REVEAL_INDICES,
    &prepare::SEPARATE_RESULTS,
    &prepare::SPELL_RESULT_SIZES,
    &prepare::UNMARK_TEMPORARIES,
    &cpu::BLOCK_ATTENTION,
    &cpu::FIND_ATTENTION,
    &cpu::PLAN_WORKSPACE,
    &NARROW_FACTORS,
    &small_floats::LOWER_SMALL_FLOATS,
    &small_floats::SMALL_FLOATS_TO_BITS,
    &exports::CHOOSE_EXPORTS,
    &FINISH_WRAPPERS,
    &pipelines::EMIT_KERNELS,
    &vulkan::ASSEMBLE,
    &vulkan::DECODE_BIT_FIELDS,
    &vulkan::DISPATCH_NESTS,
    &fuse::FUSE_PRODUCERS,
    &polynomials::EXPAND_MATH,
    &vulkan::PLAN_LAUNCHES,
    &vulkan::FIND_ATTENTION,
    &vulkan::SETTLE_INTERFACE,
];

/// The passes that keep their names and options. The others are their steps.
pub fn main_passes() -> impl Iterator<Item = &'static Pass> {
    let shared = [
        &pipelines::VECTOR_TO_LLVM,
        &TO_COOP_MATRIX,
        &LOWER_CONTRACTIONS,
        &to_llvm::LOWER_TO_LLVM,
        &spirv::DEDUCE_REQUIREMENTS,
    ];
    let of_cpus = cpu::CPUS.iter().flat_map(|it| it.passes.main);
    shared.into_iter().chain(of_cpus.copied())
}

/// Every pass of this crate.
pub fn passes() -> impl Iterator<Item = &'static Pass> {
    let of_cpus = cpu::CPUS.iter().flat_map(|it| it.passes.steps);
    let steps = PASSES.iter().chain(to_llvm::PASSES).chain(of_cpus);
    main_passes().chain(steps.copied())
}

/// Makes this crate's passes, and upstream's, known to pipelines. Later calls do nothing.
pub fn register_passes() {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| matrix_dialects::register_passes(passes()));
}
