//! What ODS says of the ops that this project defines.

use crate::OpName;

/// One op and the LLVM intrinsic behind it. A `Slot` is the type of an operand or a result.
#[derive(Debug)]
pub struct OpInfo<Slot: 'static> {
    pub name: OpName<'static>,
    /// Its name in LLVM 22.
    pub intrinsic: &'static str,
    /// What it computes.
    pub summary: &'static str,
    pub operands: &'static [Slot],
    /// Its attributes, in the order that the intrinsic takes them after the operands.
    pub masks: &'static [Mask],
    pub results: &'static [Slot],
}

/// An `i32` attribute whose bit `i` enables row, column or product `i`.
#[derive(Debug)]
pub struct Mask {
    pub name: &'static str,
    /// The number of bits that may be set.
    pub width: u32,
}
