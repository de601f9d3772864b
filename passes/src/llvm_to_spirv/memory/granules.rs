//! The *granule* of an access: a power of two, at most the widest cell, that divides its start and its size.
//!
//! HLSL's structs are packed, so clang's accesses to them say `align 1`. Their offsets say more.

use super::steps::{Step, steps_of};
use crate::llvm_to_spirv::values::known;
use matrix_dialects::{Op, Value, llvm};
use std::collections::HashMap;

/// The widest scalar, and so the widest cell.
pub(super) const WIDEST: u64 = 8;

/// For each pointer, the granule of its offset into whatever it points into.
#[derive(Default)]
pub(in crate::llvm_to_spirv) struct Granules<'c>(HashMap<Value<'c>, u64>);

impl<'c> Granules<'c> {
    /// Notes one more way in which a pointer is made, and tells whether that lowers its granule.
    pub(super) fn lower(&mut self, pointer: Value<'c>, source: Option<Value<'c>>) -> bool {
        let step_granule = |step: Step| match step {
            Step::Bytes(bytes) => granule_of(bytes as u64),
            Step::Scaled(index, scale) => granule_of(granule_of(scale) * known_factor(index, 4)),
        };
        // A step that can't be taken is refused when its op is converted.
        let steps = pointer.definition().and_then(|op| steps_of(op).ok());
        let start = source.map_or(WIDEST, |source| self.0[&source]);
        let granule = steps
            .into_iter()
            .flatten()
            .map(step_granule)
            .fold(start, u64::min);
        let old = self.0.entry(pointer).or_insert(u64::MAX);
        granule < std::mem::replace(old, granule.min(*old))
    }

    /// That of an access with this alignment, whose parts start and end at the multiples of `bounds`.
    pub(super) fn of_access(&self, pointer: Value<'c>, alignment: u64, bounds: u64) -> u64 {
        let start = granule_of(alignment).max(self.0.get(&pointer).copied().unwrap_or(1));
        granule_of(start | bounds)
    }

    /// The bytes that a `memset`, `memcpy` or `memmove` can move in one step.
    pub fn of_transfer(&self, op: Op<'c>) -> u64 {
        let pointers = if op.is(llvm::INTR_MEMSET) { 1 } else { 2 };
        (0..pointers).fold(known_factor(op.operand(2), 4), |granule, i| {
            let alignment = op
                .argument_attribute(i, "llvm.align")
                .and_then(|it| it.integer());
            self.of_access(op.operand(i), alignment.unwrap_or(1) as u64, granule)
        })
    }
}

fn granule_of(bytes: u64) -> u64 {
    1 << (bytes | WIDEST).trailing_zeros()
}

/// A power of two that is sure to divide an integer.
fn known_factor(value: Value, depth: u32) -> u64 {
    let Some(op) = value.definition().filter(|_| depth > 0) else {
        return 1;
    };
    let factor = |i| known_factor(op.operand(i), depth - 1);
    granule_of(match op.name() {
        llvm::MLIR_CONSTANT => known(value).unwrap_or(1) as u64,
        llvm::ZEXT | llvm::SEXT | llvm::TRUNC => factor(0),
        llvm::ADD | llvm::SUB | llvm::OR => factor(0).min(factor(1)),
        llvm::MUL => factor(0) * factor(1),
        llvm::SHL => factor(0) << known(op.operand(1)).unwrap_or(0).clamp(0, 3),
        _ => 1,
    })
}
