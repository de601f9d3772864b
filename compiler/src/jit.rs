//! Loads an object into this process with LLVM's ORC.

use std::{
    ffi::{CStr, CString},
    ptr,
};

use llvm_sys::{
    core::LLVMCreateMemoryBufferWithMemoryRangeCopy,
    error::{LLVMConsumeError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage},
    orc2::{lljit::*, *},
};
use matrix_runtime::cpu::{self, CALLBACKS, ENTRY, Entry, Exports, LoadOptions};

use crate::{Error, Result, llvm};

/// Owns the loaded code.
struct Jit {
    raw: LLVMOrcLLJITRef,
    /// What the linker reported, which it would otherwise print.
    complaints: *mut std::sync::Mutex<Vec<String>>,
}

// SAFETY: an LLJIT locks its own state, and this one is only disposed of once it is shared.
unsafe impl Send for Jit {}
// SAFETY: as above.
unsafe impl Sync for Jit {}

/// Loads an object that was generated for this CPU with the runtime's entry point.
pub(crate) fn load(object: &[u8], exports: Exports, options: &LoadOptions) -> Result<cpu::Program> {
    let refused =
        |reason| Error::Usage(format!("cannot load the code into this process: {reason}"));
    let jit = Jit::new().map_err(refused)?;
    let addresses = jit
        .add(object)
        .and_then(|()| Ok((jit.look_up(ENTRY)?, jit.look_up(CALLBACKS)?)));
    let (entry, callbacks) =
        addresses.map_err(|reason| refused(jit.first_complaint().unwrap_or(reason)))?;
    // SAFETY: the object was generated with these symbols, for these exports, and with its checks.
    Ok(unsafe {
        let entry = std::mem::transmute::<usize, Entry>(entry);
        cpu::Program::in_process(exports, entry, callbacks as *mut _, Box::new(jit), options)
    }?)
}

impl Jit {
    fn new() -> std::result::Result<Self, String> {
        extern "C" fn record(complaints: *mut std::ffi::c_void, error: LLVMErrorRef) {
            // SAFETY: this is `Jit::complaints`, which outlives the LLJIT.
            let complaints = unsafe { &*complaints.cast::<std::sync::Mutex<Vec<String>>>() };
            if let Ok(mut complaints) = complaints.lock() {
                complaints.extend(checked(error).err());
            }
        }
        llvm::initialize();
        let mut raw = ptr::null_mut();
        // SAFETY: a null builder asks for the defaults, which resolve symbols in this process.
        checked(unsafe { LLVMOrcCreateLLJIT(&raw mut raw, ptr::null_mut()) })?;
        let complaints = Box::into_raw(Box::default());
        let jit = Self { raw, complaints };
        // SAFETY: the LLJIT is alive, and `record` gets the pointer that it expects.
        unsafe {
            LLVMOrcExecutionSessionSetErrorReporter(
                LLVMOrcLLJITGetExecutionSession(raw),
                record,
                jit.complaints.cast(),
            )
        };
        Ok(jit)
    }

    fn first_complaint(&self) -> Option<String> {
        // SAFETY: the box is freed only by `drop`.
        unsafe { &*self.complaints }.lock().ok()?.first().cloned()
    }

    fn add(&self, object: &[u8]) -> std::result::Result<(), String> {
        // SAFETY: the LLJIT is alive and takes over the buffer, which is a copy.
        checked(unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                object.as_ptr().cast(),
                object.len(),
                c"code".as_ptr(),
            );
            LLVMOrcLLJITAddObjectFile(self.raw, LLVMOrcLLJITGetMainJITDylib(self.raw), buffer)
        })
    }

    fn look_up(&self, name: &str) -> std::result::Result<usize, String> {
        let (name, mut address) = (CString::new(name).expect("the name has no NUL"), 0);
        // SAFETY: the LLJIT is alive.
        checked(unsafe { LLVMOrcLLJITLookup(self.raw, &raw mut address, name.as_ptr()) })?;
        Ok(address as usize)
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the program that called the code is gone, and nothing reports after the LLJIT is.
        unsafe {
            LLVMConsumeError(LLVMOrcDisposeLLJIT(self.raw));
            drop(Box::from_raw(self.complaints));
        }
    }
}

fn checked(error: LLVMErrorRef) -> std::result::Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: taking the message consumes the error, and the message is freed after it is copied.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}
