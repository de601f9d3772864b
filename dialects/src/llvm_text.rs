//! LLVM's parser for text, with the place of each thing that it reads.

use crate::capi::{string_ref, text};
use mlir_sys::MlirStringRef;
use std::ffi::c_void;

/// A stretch of text. Lines and columns count from 0.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Span {
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

/// An `LLVMModuleRef`, and each function and instruction in it as an `LLVMValueRef` with its place.
pub type Parsed = (*mut c_void, Vec<(*mut c_void, Span)>);

#[derive(Default)]
struct Reports {
    spans: Vec<(*mut c_void, Span)>,
    error: (String, Span),
}

unsafe extern "C" {
    fn matrixMakeFailedAllocationsFatalErrors();
    fn matrixParseLocatedLLVMIR(
        context: *mut c_void,
        source: MlirStringRef,
        name: MlirStringRef,
        located: extern "C" fn(*mut c_void, *mut c_void, Span),
        failed: extern "C" fn(*mut c_void, MlirStringRef, Span),
        reports: *mut c_void,
    ) -> *mut c_void;
}

/// Parses a module, and neither verifies it nor upgrades its debug information.
///
/// # Safety
///
/// `context` is a live `LLVMContextRef`.
pub unsafe fn parse(
    context: *mut c_void,
    source: &[u8],
    name: &str,
) -> Result<Parsed, (String, Span)> {
    extern "C" fn located(reports: *mut c_void, value: *mut c_void, span: Span) {
        // SAFETY: these are the reports below, which outlive the call.
        unsafe { &mut *reports.cast::<Reports>() }
            .spans
            .push((value, span));
    }
    extern "C" fn failed(reports: *mut c_void, message: MlirStringRef, span: Span) {
        // SAFETY: as above.
        unsafe { &mut *reports.cast::<Reports>() }.error = (text(message), span);
    }
    let mut reports = Reports::default();
    let (source, name, state) = (
        string_ref(source),
        string_ref(name),
        (&raw mut reports).cast(),
    );
    let module = capi!(matrixParseLocatedLLVMIR(
        context, source, name, located, failed, state
    ));
    if module.is_null() {
        Err(reports.error)
    } else {
        Ok((module, reports.spans))
    }
}

/// Sends LLVM's failed allocations to its handler of fatal errors, instead of aborting.
pub fn make_failed_allocations_fatal_errors() {
    capi!(matrixMakeFailedAllocationsFatalErrors());
}
