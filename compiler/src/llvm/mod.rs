//! LLVM IR in and out, and machine code for the CPU targets.

pub(crate) mod builder;
mod call_sites;
mod codegen;
mod constant_buffers;
mod dispatchers;
mod fatal;
pub(crate) mod isa;
mod join;
mod kernels;
mod large_constants;
mod machine;
pub(crate) mod module;
mod parts;
pub(crate) mod protection;
mod read;
mod target_machine;
mod translate;
mod upgrade;

pub use codegen::Output;
pub use kernels::{Extensions, Kernels};
pub use machine::{Machine, Safety};
pub use target_machine::{OptLevel, initialize};
pub(crate) use translate::{export_text, import};

use llvm_sys::core::LLVMDisposeMessage;
use std::ffi::{CStr, CString, c_char};

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Copies and frees a string that LLVM allocated for its caller.
///
/// # Safety
///
/// `message` is null, or such a string and not used again.
unsafe fn take_message(message: *mut c_char) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: as the caller promises.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}
