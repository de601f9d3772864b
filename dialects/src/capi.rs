//! The few conventions that every call into MLIR's C API and the bridge shares.

use mlir_sys::{MlirStringCallback, MlirStringRef};
use std::{ffi::c_void, slice};

/// Calls a function of the C API or the bridge that takes only handles, numbers and borrowed slices.
macro_rules! capi {
    ($function:ident($($argument:expr),* $(,)?)) => {
        capi!(@bind $function [] $($argument,)*)
    };
    // The arguments are evaluated first, so that the `unsafe` block holds nothing but the call.
    // Unlike `let`, `match` keeps alive the temporaries that an argument points into.
    (@bind $function:ident [$($bound:ident)*] $first:expr, $($rest:expr,)*) => {
        match $first {
            argument => capi!(@bind $function [$($bound)* argument] $($rest,)*),
        }
    };
    (@bind $function:ident [$($bound:ident)*]) => {{
        // SAFETY: a handle is never null and its lifetime keeps its target alive. Each wrapper
        // checks the kinds and indices that the function assumes before it gets here.
        unsafe { $function($($bound),*) }
    }};
}

pub(crate) fn string_ref(bytes: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = bytes.as_ref();
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

/// The bytes behind a string that MLIR owns, or lends to a callback, for `'a`.
pub(crate) fn bytes<'a>(string: MlirStringRef) -> &'a [u8] {
    if string.length == 0 {
        return &[];
    }
    // SAFETY: MLIR's string references cover `length` initialised bytes.
    unsafe { slice::from_raw_parts(string.data.cast(), string.length) }
}

pub(crate) fn text(string: MlirStringRef) -> String {
    String::from_utf8_lossy(bytes(string)).into_owned()
}

/// Gathers what one of MLIR's printing functions writes.
pub(crate) fn printed(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> Vec<u8> {
    unsafe extern "C" fn append(part: MlirStringRef, output: *mut c_void) {
        // SAFETY: `output` is the vector below, which outlives the call.
        unsafe { &mut *output.cast::<Vec<u8>>() }.extend_from_slice(bytes(part));
    }
    let mut output = Vec::new();
    print(Some(append), (&raw mut output).cast());
    output
}
