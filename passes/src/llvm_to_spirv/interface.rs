//! What the host binds and pushes for an entry point.

use matrix_runtime::{ElementType, plan::Slot};

/// A buffer of an entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BoundBuffer {
    pub slot: Slot,
    /// The elements of the first handle to it.
    pub element: ElementType,
    pub is_written: bool,
    /// For a constant buffer, the bytes that it is read from.
    pub constant_bytes: Option<u64>,
}

/// One scalar among an entry point's push constants. None straddles a 32-bit word, unless it fills two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushConstant {
    /// In bytes.
    pub offset: u64,
    pub element: ElementType,
}
