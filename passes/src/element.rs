//! MLIR's scalar types as the plain values that plans and signatures hold.

use half::{bf16, f16};
use matrix_dialects::{Builder, Type};
use matrix_runtime::ElementType;

/// The element type of a scalar or shaped type, if it is one that arrays can have.
pub fn element_type(ty: Type) -> Option<ElementType> {
    let ty = ty.element();
    let is = |element: &ElementType| match element {
        ElementType::Index => ty.is_index(),
        ElementType::F16 => ty.is_f16(),
        ElementType::BF16 => ty.is_bf16(),
        ElementType::F32 => ty.is_f32(),
        ElementType::F64 => ty.is_f64(),
        integer => ty.is_signless_integer() && ty.bits() == Some(integer.bits()),
    };
    ElementType::ALL.into_iter().find(is)
}

/// The MLIR type of an element.
pub fn mlir_type(b: Builder<'_>, element: ElementType) -> Type<'_> {
    match element {
        ElementType::Index => b.index_type(),
        ElementType::F16 => b.f16_type(),
        ElementType::BF16 => b.bf16_type(),
        ElementType::F32 => b.f32_type(),
        ElementType::F64 => b.f64_type(),
        integer => b.int_type(integer.bits()),
    }
}

/// How far apart the elements of a scalar or shaped type lie in a CPU's memory.
pub fn element_bytes(ty: Type) -> i64 {
    let bits = ty.element().bits().unwrap_or(64);
    bits.div_ceil(8).next_power_of_two().into()
}

/// Whether elements in the host's byte order have no infinity or NaN, so that any product with zero is zero.
pub fn are_finite(element: ElementType, bytes: &[u8]) -> bool {
    fn all<const WIDTH: usize>(bytes: &[u8], holds: impl Fn([u8; WIDTH]) -> bool) -> bool {
        bytes.as_chunks().0.iter().copied().all(holds)
    }
    match element {
        ElementType::F16 => all(bytes, |it| f16::from_ne_bytes(it).is_finite()),
        ElementType::BF16 => all(bytes, |it| bf16::from_ne_bytes(it).is_finite()),
        ElementType::F32 => all(bytes, |it| f32::from_ne_bytes(it).is_finite()),
        ElementType::F64 => all(bytes, |it| f64::from_ne_bytes(it).is_finite()),
        _ => true,
    }
}
