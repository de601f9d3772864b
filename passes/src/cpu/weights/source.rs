//! The data of a constant, as it is read while compiling.

use crate::{
    cpu::plan::Known,
    element::{are_finite, element_type},
    memory::View,
};
use matrix_dialects::attr;
use matrix_runtime::{Array, ElementType};

/// The data of the constant that a view shows.
pub(super) struct Source<'c> {
    pub element: ElementType,
    /// A splat has one element here.
    pub bytes: &'c [u8],
    pub known: Known,
}

impl<'c> Source<'c> {
    pub fn of(view: &View<'c>) -> Option<Self> {
        let (value, ty) = (
            view.constant_global()?.attribute(attr::INITIAL_VALUE)?,
            view.buffer.ty(),
        );
        // MLIR keeps eight i1 to a byte.
        let element = element_type(ty).filter(|&it| it != ElementType::I1)?;
        (ty == ty.element().memref(&ty.shape())).then_some(())?;
        let (bytes, count) = (
            value.borrowed_storage()?,
            ty.shape().into_iter().product::<Option<i64>>()?,
        );
        let is_splat = bytes.len() == element.bytes();
        (is_splat || bytes.len() == count as usize * element.bytes()).then_some(Self {
            element,
            bytes,
            known: Known { count, is_splat },
        })
    }

    /// A copy of the elements that it holds.
    pub fn stored(&self) -> Array {
        let count = self.bytes.len() / self.element.bytes();
        Array::from_bytes(self.element, &[count], self.bytes).expect("the length fits")
    }

    /// Where among those the element at an offset is.
    pub fn position(&self, offset: i64) -> usize {
        if self.known.is_splat {
            0
        } else {
            offset as usize
        }
    }
}

/// Whether a view shows a constant with no infinity or NaN, so that any product with zero is zero.
pub fn is_finite(view: &View) -> bool {
    Source::of(view).is_some_and(|it| are_finite(it.element, it.bytes))
}

/// The elements of the constant that a view shows, if they can be read while compiling.
pub fn known_elements(view: &View) -> Option<Known> {
    Some(Source::of(view)?.known)
}
