//! Constants whose data lies outside the IR: `dense_resource` attributes.

use crate::{
    Attribute, Builder, Op, Type, arith,
    capi::{string_ref, text},
    memref,
};
use bytes::Bytes;
use mlir_sys::*;
use std::{ffi::c_void, iter::repeat_n};

/// A constant of this size is worth keeping out of attributes, bytecode and LLVM, each of which copies it.
pub const LARGE_CONSTANT_BYTES: usize = 64 << 10;

unsafe extern "C" {
    fn matrixEmptyResourceKey(attribute: MlirAttribute) -> MlirStringRef;
    fn matrixShareResource(attribute: MlirAttribute) -> *mut c_void;
    fn matrixReleaseResource(owner: *mut c_void);
}

/// A resource's data, which stays for as long as this or its context does.
struct SharedResource {
    owner: *mut c_void,
    data: *const [u8],
}

// SAFETY: the data never changes, the owners are counted atomically, and any thread may free a resource.
unsafe impl Send for SharedResource {}

impl AsRef<[u8]> for SharedResource {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `owner` keeps it.
        unsafe { &*self.data }
    }
}

impl Drop for SharedResource {
    fn drop(&mut self) {
        capi!(matrixReleaseResource(self.owner));
    }
}

/// The same bytes, aligned for any element. They move only if they aren't yet.
fn aligned(mut bytes: Vec<u8>) -> Bytes {
    bytes.reserve_exact(align_of::<u64>());
    let padding = bytes.as_ptr().align_offset(align_of::<u64>());
    bytes.splice(..0, repeat_n(0, padding));
    Bytes::from(bytes).slice(padding..)
}

impl Attribute<'_> {
    /// The key of a `dense_resource` that has no data.
    pub fn empty_resource_key(self) -> Option<String> {
        let key = capi!(matrixEmptyResourceKey(self.raw));
        (!key.data.is_null()).then(|| text(key))
    }

    /// Its [storage](Self::dense_storage), aligned as an element, in a form that outlives the context.
    /// A resource's is shared and not copied, unless it lacks that alignment.
    pub fn shared_storage(self) -> Option<Bytes> {
        let data = self.borrowed_storage()?;
        let width = element_bytes(self.value_type());
        let is_aligned = data.as_ptr().addr().is_multiple_of(width);
        let owner = is_aligned.then(|| capi!(matrixShareResource(self.raw)));
        Some(match owner.filter(|it| !it.is_null()) {
            Some(owner) => Bytes::from_owner(SharedResource { owner, data }),
            None => aligned(data.to_vec()),
        })
    }
}

fn element_bytes(ty: Type) -> usize {
    ty.element().bits().unwrap_or(64).div_ceil(8) as usize
}

impl<'c> Builder<'c> {
    /// Like [`dense_bytes_attr`](Self::dense_bytes_attr), but a large constant that is no splat
    /// becomes a resource, which takes the bytes without a copy.
    pub fn owned_bytes_attr(self, element: Type<'c>, key: &str, bytes: Vec<u8>) -> Attribute<'c> {
        let (width, length) = (element_bytes(element), bytes.len());
        if length < LARGE_CONSTANT_BYTES || bytes[width..] == bytes[..length - width] {
            return self.dense_bytes_attr(element, &bytes);
        }
        let ty = element.tensor(&[(length / width) as i64]);
        self.resource_attr(ty, key, aligned(bytes))
    }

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
        let width = element_bytes(ty);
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
