//! Handles to IR. Asking for an operand or a shape that isn't there panics rather than crash.

/// Declares a non-null, copyable handle that compares by identity and prints as MLIR does.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $raw:ty, $print:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name<'c> {
            pub(crate) raw: $raw,
            ir: std::marker::PhantomData<&'c ()>,
        }

        impl $name<'_> {
            pub(crate) fn or_none(raw: $raw) -> Option<Self> {
                (!raw.ptr.is_null()).then_some(Self { raw, ir: std::marker::PhantomData })
            }

            #[track_caller]
            pub(crate) fn new(raw: $raw) -> Self {
                Self::or_none(raw).expect(concat!("MLIR has no such ", stringify!($name)))
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.raw.ptr == other.raw.ptr
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.raw.ptr.hash(state);
            }
        }

        impl std::fmt::Display for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let text = crate::capi::printed(|print, output| capi!($print(self.raw, print, output)));
                f.write_str(&String::from_utf8_lossy(&text))
            }
        }

        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

mod affine;
mod attribute;
mod block;
mod function;
mod llvm;
mod location;
mod name;
mod op;
mod subscript;
mod types;
mod value;

pub use affine::{AffineMap, LinearForm};
pub use attribute::Attribute;
pub use block::Block;
pub use llvm::LlvmType;
pub use location::{Failed, Location, Position};
pub use name::OpName;
pub use op::{Effect, Op};
pub use subscript::Subscript;
pub use types::{DYNAMIC, Layout, Type};
pub use value::{Use, Value};
