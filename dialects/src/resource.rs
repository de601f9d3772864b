//! Constants whose data lies outside the IR: `dense_resource` attributes.

use crate::{
    Attribute, Builder, Op, Type, arith,
    capi::{string_ref, text},
    memref,
};
use mlir_sys::*;
use std::ffi::c_void;

unsafe extern "C" {
    fn matrixEmptyResourceKey(attribute: MlirAttribute) -> MlirStringRef;
}

impl Attribute<'_> {
    /// The key of a `dense_resource` that has no data.
    pub fn empty_resource_key(self) -> Option<String> {
        let key = capi!(matrixEmptyResourceKey(self.raw));
        (!key.data.is_null()).then(|| text(key))
    }
}

impl<'c> Builder<'c> {
    /// A `dense_resource` that borrows its elements from `data`, which the context keeps.
    ///
    /// The type must have a static shape, and `data` all its elements, aligned as one of them.
    pub fn resource_attr<T>(self, ty: Type<'c>, key: &str, data: T) -> Attribute<'c>
    where
        T: AsRef<[u8]> + Send + 'static,
    {
        unsafe extern "C" fn release<T>(owner: *mut c_void, _: *const c_void, _: usize, _: usize) {
            // SAFETY: it is the box below, and MLIR calls this once.
            drop(unsafe { Box::from_raw(owner.cast::<T>()) });
        }
        let width = ty.element().bits().unwrap_or(64).div_ceil(8) as usize;
        let count = ty.shape().into_iter().product::<Option<i64>>();
        let owner = Box::into_raw(Box::new(data));
        // SAFETY: the box is new, and lives until `release`.
        let bytes = unsafe { &*owner }.as_ref();
        assert!(ty.is_shaped() && count.map(|count| count as usize * width) == Some(bytes.len()));
        assert!(bytes.as_ptr().addr().is_multiple_of(width));
        // SAFETY: MLIR only reads the bytes, which are as many and as aligned as the type needs.
        Attribute::new(unsafe {
            mlirUnmanagedDenseResourceElementsAttrGet(
                ty.raw,
                string_ref(key),
                bytes.as_ptr().cast_mut().cast(),
                bytes.len(),
                width,
                false,
                Some(release::<T>),
                owner.cast(),
            )
        })
    }
}

/// Gives constants without dimensions their one element directly. Upstream's lowering to LLVM aborts
/// if it is in a resource.
pub fn inline_scalar_resources(root: Op) {
    for op in root.walk() {
        let name = match op.name() {
            memref::GLOBAL => "initial_value",
            arith::CONSTANT => "value",
            _ => continue,
        };
        if let Some(value) = op.attribute(name)
            && capi!(mlirAttributeIsADenseResourceElements(value.raw))
            && value.value_type().rank() == 0
            && let Some(bytes) = value.dense_storage()
        {
            let (ty, data) = (value.value_type().raw, bytes.as_ptr().cast());
            let dense = capi!(mlirDenseElementsAttrRawBufferGet(ty, bytes.len(), data));
            if let Some(dense) = Attribute::or_none(dense) {
                op.set_attribute(name, dense);
            }
        }
    }
}
