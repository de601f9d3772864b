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
use matrix_runtime::cpu::{self, ENTRY, Entry, matrix_parallel_for};

use crate::{Error, Result, interface::Interface, llvm};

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
pub(crate) fn load(object: &[u8], interface: &Interface, threads: usize) -> Result<cpu::Program> {
    let refused =
        |reason| Error::Usage(format!("cannot load the code into this process: {reason}"));
    let jit = Jit::new().map_err(refused)?;
    let entry = jit
        .link(object)
        .map_err(|reason| refused(jit.first_complaint().unwrap_or(reason)))?;
    let (functions, alignment) = (interface.signatures(), interface.alignment);
    // SAFETY: the entry point was generated from this interface, against which `Program` checks each call.
    Ok(unsafe { cpu::Program::in_process(functions, entry, Box::new(jit), alignment, threads) }?)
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

    fn link(&self, object: &[u8]) -> std::result::Result<Entry, String> {
        let entry = CString::new(ENTRY).expect("the name has no NUL");
        let mut address = 0;
        // SAFETY: the LLJIT is alive and takes over the symbol and the buffer, which is a copy.
        // The symbol that is looked up has the type `Entry`.
        unsafe {
            let library = LLVMOrcLLJITGetMainJITDylib(self.raw);
            // This takes the place of the object's own weak, serial definition.
            let mut pool = LLVMOrcCSymbolMapPair {
                Name: LLVMOrcLLJITMangleAndIntern(self.raw, c"matrix_parallel_for".as_ptr()),
                Sym: LLVMJITEvaluatedSymbol {
                    Address: matrix_parallel_for as *const () as u64,
                    Flags: LLVMJITSymbolFlags {
                        GenericFlags: LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported
                            as u8,
                        TargetFlags: 0,
                    },
                },
            };
            checked(LLVMOrcJITDylibDefine(
                library,
                LLVMOrcAbsoluteSymbols(&raw mut pool, 1),
            ))?;
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                object.as_ptr().cast(),
                object.len(),
                c"code".as_ptr(),
            );
            checked(LLVMOrcLLJITAddObjectFile(self.raw, library, buffer))?;
            checked(LLVMOrcLLJITLookup(
                self.raw,
                &raw mut address,
                entry.as_ptr(),
            ))?;
            Ok(std::mem::transmute::<usize, Entry>(address as usize))
        }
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
