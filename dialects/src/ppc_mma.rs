//! The ops of the `ppc_mma` dialect, as its ODS file defines them.

pub use crate::op_info::Mask;
use crate::{Builder, OpName, Type, op_info};

include!(concat!(env!("OUT_DIR"), "/ppc_mma.rs"));

pub type OpInfo = op_info::OpInfo<Slot>;

/// Every op of the dialect.
pub static OPS: &[OpInfo] = &include!(concat!(env!("OUT_DIR"), "/PpcMma.rs"));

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
