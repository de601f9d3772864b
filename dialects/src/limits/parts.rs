//! How deep attributes and types nest in IR that didn't come from text.

use super::MAX_NESTING;
use crate::{Attribute, Type};
use mlir_sys::{MlirAttribute, MlirType};
use std::{collections::HashMap, ffi::c_void, ptr::null};

type Visit = extern "C" fn(*mut c_void, MlirAttribute, MlirType);

unsafe extern "C" {
    fn matrixVisitParts(attribute: MlirAttribute, ty: MlirType, visit: Visit, state: *mut c_void);
}

/// An attribute or a type. The other pointer is null.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Part {
    attribute: *const c_void,
    ty: *const c_void,
}

impl From<Attribute<'_>> for Part {
    fn from(attribute: Attribute) -> Self {
        Self {
            attribute: attribute.raw.ptr,
            ty: null(),
        }
    }
}

impl From<Type<'_>> for Part {
    fn from(ty: Type) -> Self {
        Self {
            attribute: null(),
            ty: ty.raw.ptr,
        }
    }
}

impl Part {
    fn parts(self) -> Vec<Self> {
        extern "C" fn record(parts: *mut c_void, attribute: MlirAttribute, ty: MlirType) {
            if !attribute.ptr.is_null() || !ty.ptr.is_null() {
                // SAFETY: this is the vector below, which outlives the call.
                unsafe { &mut *parts.cast::<Vec<Part>>() }.push(Part {
                    attribute: attribute.ptr,
                    ty: ty.ptr,
                });
            }
        }
        let mut parts = Vec::new();
        let (attribute, ty) = (
            MlirAttribute {
                ptr: self.attribute,
            },
            MlirType { ptr: self.ty },
        );
        capi!(matrixVisitParts(
            attribute,
            ty,
            record as Visit,
            (&raw mut parts).cast()
        ));
        parts
    }
}

/// The number of levels inside each part that has been seen.
#[derive(Default)]
pub(super) struct Depths(HashMap<Part, usize>);

impl Depths {
    pub fn fits(&mut self, part: impl Into<Part>) -> bool {
        self.measure(part.into(), MAX_NESTING).is_some()
    }

    fn measure(&mut self, part: Part, room: usize) -> Option<usize> {
        if let Some(&depth) = self.0.get(&part) {
            return (depth <= room).then_some(depth);
        }
        // A named struct may hold itself.
        self.0.insert(part, 0);
        let mut depth = 0;
        for inner in part.parts() {
            depth = depth.max(1 + self.measure(inner, room.checked_sub(1)?)?);
        }
        self.0.insert(part, depth);
        Some(depth)
    }
}
