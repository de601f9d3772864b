//! What LLVM's C API lacks for editing and compiling IR. Each pointer is the C API's handle.

use crate::capi::text;
use mlir_sys::MlirStringRef;
use std::ffi::c_void;

unsafe extern "C" {
    fn matrixLLVMAttributeName(kind: u32) -> MlirStringRef;
    fn matrixLLVMAttributeFitsCall(kind: u32, has_value: bool) -> bool;

    /// Replaces a call that has a `convergencectrl` bundle with one that has none.
    #[link_name = "matrixRemoveConvergenceToken"]
    pub fn remove_convergence_token(call: *mut c_void);

    /// Moves an instruction and those after it to a new block, to which the old one branches.
    #[link_name = "matrixSplitBlockBefore"]
    pub fn split_block_before(instruction: *mut c_void) -> *mut c_void;

    /// Turns the constant expressions through which instructions use a constant into instructions.
    #[link_name = "matrixExpandConstantUsers"]
    pub fn expand_constant_users(constant: *mut c_void);

    /// Makes a target machine list constructors in `.init_array`. Its default is `.ctors`, which `lld` leaves unrun.
    #[link_name = "matrixUseInitArray"]
    pub fn use_init_array(machine: *mut c_void);
}

/// The name of one of LLVM's own attributes.
///
/// # Safety
///
/// `kind` is that of an attribute.
pub unsafe fn attribute_name(kind: u32) -> String {
    text(capi!(matrixLLVMAttributeName(kind)))
}

/// Whether a call can have an attribute of this kind, with a number or without.
pub fn fits_call(kind: u32, has_value: bool) -> bool {
    capi!(matrixLLVMAttributeFitsCall(kind, has_value))
}
