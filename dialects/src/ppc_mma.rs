//! The ops of the `ppc_mma` dialect, as its ODS file defines them.

use crate::{Builder, OpName, Type};

include!(concat!(env!("OUT_DIR"), "/ppc_mma.rs"));

/// Every op of the dialect.
pub static OPS: &[OpInfo] = &include!(concat!(env!("OUT_DIR"), "/PpcMma.rs"));

/// One op and the LLVM intrinsic behind it.
#[derive(Debug)]
pub struct OpInfo {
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

/// The type of an operand or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Acc,
    Pair,
    Pointer,
    /// Any 1-D vector of 128 bits.
    Row,
    I4x32,
    I8x16,
    I16x8,
    F16x8,
    Bf16x4,
    Bf16x8,
    F32x4,
    F64x2,
}

impl OpInfo {
    /// The op with this full name.
    pub fn named(name: OpName) -> Option<&'static Self> {
        let name = Some(name).filter(|name| name.dialect() == "ppc_mma")?;
        OPS.iter().find(|op| op.name == name)
    }
}

impl Slot {
    /// Its type. For a [`Row`](Self::Row), a vector of bytes.
    pub fn ty(self, b: Builder<'_>) -> Type<'_> {
        match self {
            Self::Acc => b.dialect_type("!ppc_mma.acc"),
            Self::Pair => b.dialect_type("!ppc_mma.pair"),
            Self::Pointer => b.pointer_type(),
            Self::Row | Self::I8x16 => b.int_type(8).vector(&[16]),
            Self::I4x32 => b.int_type(4).vector(&[32]),
            Self::I16x8 => b.int_type(16).vector(&[8]),
            Self::F16x8 => b.f16_type().vector(&[8]),
            Self::Bf16x4 => b.bf16_type().vector(&[4]),
            Self::Bf16x8 => b.bf16_type().vector(&[8]),
            Self::F32x4 => b.f32_type().vector(&[4]),
            Self::F64x2 => b.f64_type().vector(&[2]),
        }
    }
}
