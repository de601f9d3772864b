//! Constant globals, which travel in the launch plan.

use crate::element::element_bytes;
use matrix_dialects::{Attribute, Failed, Op, attr};
use matrix_runtime::plan::Buffer;
use std::collections::HashMap;

#[derive(Default)]
pub struct Constants<'c> {
    pub values: Vec<Attribute<'c>>,
    numbers: HashMap<Attribute<'c>, usize>,
}

impl<'c> Constants<'c> {
    pub fn buffer(&mut self, global: Op<'c>) -> Result<Buffer, Failed> {
        let value = constant_value(global).filter(|&value| bytes(value).is_some());
        let value = value.ok_or_else(|| {
            global.error("a global for Vulkan must be constant, and have its elements given in the source or by --weights")
        })?;
        Ok(Buffer::Constant(*self.numbers.entry(value).or_insert_with(
            || {
                self.values.push(value);
                self.values.len() - 1
            },
        )))
    }
}

pub fn constant_value(global: Op<'_>) -> Option<Attribute<'_>> {
    global.attribute(attr::CONSTANT)?;
    global.attribute(attr::INITIAL_VALUE)
}

/// The elements as they lie in a buffer.
pub fn bytes(value: Attribute) -> Option<Vec<u8>> {
    let (mut bytes, ty) = (value.dense_storage()?, value.value_type());
    let count = ty.vector_shape().iter().product::<i64>() as usize;
    if ty.element().bits() == Some(1) && bytes.len() < count {
        let bit = |i: usize| Some(bytes.get(i / 8)? >> (i % 8) & 1);
        bytes = (0..count).map(bit).collect::<Option<_>>()?;
    }
    (bytes.len() == count * element_bytes(ty) as usize).then_some(bytes)
}
