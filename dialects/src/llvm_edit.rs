//! What LLVM's C API lacks for editing and compiling IR. Each pointer is the C API's handle.

use crate::capi::{bytes, text};
use mlir_sys::{MlirStringCallback, MlirStringRef};
use std::ffi::c_void;

unsafe extern "C" {
    fn matrixLLVMAttributeName(kind: u32) -> MlirStringRef;
    fn matrixLLVMAttributeFitsCall(kind: u32, has_value: bool) -> bool;

    fn matrixExtractDefinitions(
        module: *mut c_void,
        definitions: *const *mut c_void,
        count: usize,
        write: MlirStringCallback,
        output: *mut c_void,
    );

    /// Makes a function an external declaration.
    #[link_name = "matrixDeleteBody"]
    pub fn delete_body(function: *mut c_void);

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

/// The bitcode of a module with some of a module's definitions, and declarations of what they use.
///
/// # Safety
///
/// The module is live, and the definitions are its own.
pub unsafe fn extract(module: *mut c_void, definitions: &[*mut c_void]) -> Vec<u8> {
    unsafe extern "C" fn append(part: MlirStringRef, output: *mut c_void) {
        // SAFETY: this is the vector below, which outlives the call.
        unsafe { &mut *output.cast::<Vec<u8>>() }.extend(bytes(part));
    }
    let (mut bitcode, write): (_, MlirStringCallback) = (Vec::new(), Some(append));
    let (first, output) = (definitions.as_ptr(), (&raw mut bitcode).cast());
    capi!(matrixExtractDefinitions(
        module,
        first,
        definitions.len(),
        write,
        output
    ));
    bitcode
}
