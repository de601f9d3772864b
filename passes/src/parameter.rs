//! The types that can be passed to and from compiled code.

use matrix_dialects::Type;
use matrix_runtime::{ElementType, Layout, Parameter, ParameterKind};

pub fn parameter(ty: Type) -> Option<Parameter> {
    let shape = ty.shape();
    let kind = match ty {
        _ if !ty.is_shaped() => ParameterKind::Scalar,
        _ if ty.is_vector() && !ty.is_scalable() => ParameterKind::Vector,
        _ if ty.is_plain_tensor() => ParameterKind::Tensor,
        _ if ty.is_memref() && ty.base_buffer() == ty.element().memref(&[]) => {
            ParameterKind::Memref
        }
        _ => return None,
    };
    let sizes = shape.iter().map(|size| size.map(|size| size as usize));
    let mut parameter = Parameter::new(kind, element(ty.element())?, sizes.collect());
    if ty.is_memref() && ty != ty.element().memref(&shape) {
        let matrix_dialects::Layout { offset, strides } = ty.layout()?;
        parameter.layout = Some(Layout { offset, strides });
    }
    Some(parameter)
}

fn element(ty: Type) -> Option<ElementType> {
    Some(match ty {
        _ if ty.is_index() => ElementType::Index,
        _ if ty.is_f16() => ElementType::F16,
        _ if ty.is_bf16() => ElementType::BF16,
        _ if ty.is_f32() => ElementType::F32,
        _ if ty.is_f64() => ElementType::F64,
        _ => ElementType::ALL.into_iter().find(|element| {
            ty.is_integer() && !element.is_float() && Some(element.bits()) == ty.bits()
        })?,
    })
}
