//! Keeps LLVM's fatal errors from ending the process.
//!
//! LLVM exits as soon as its handler returns, and can't be unwound. So it works on a thread of its
//! own, and after a fatal error that thread reports it and sleeps for good, with what it holds.

use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use std::{
    cell::RefCell,
    ffi::{CStr, c_char},
    sync::{Once, mpsc},
    thread,
};

/// LLVM recurses along chains of instructions, and the caller's stack may be small.
const STACK_BYTES: usize = 256 << 20;

type Report = Box<dyn FnOnce(String)>;

thread_local! {
    static REPORT: RefCell<Option<Report>> = const { RefCell::new(None) };
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }
        .to_string_lossy()
        .into_owned();
    let Some(report) = REPORT.take() else {
        return matrix_runtime::tell!("LLVM ERROR: {reason}");
    };
    report(reason);
    loop {
        thread::park();
    }
}

/// Runs `work`, and gives the reason for a fatal error inside it as its error.
pub(super) fn contain<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: the handler is a plain function.
        unsafe { LLVMInstallFatalErrorHandler(Some(on_fatal_error)) };
        matrix_dialects::llvm_text::make_failed_allocations_fatal_errors();
    });
    let (sender, outcome) = mpsc::channel();
    let worker = move || {
        let fatal = sender.clone();
        REPORT.set(Some(Box::new(move |reason| drop(fatal.send(Err(reason))))));
        drop(sender.send(work()));
    };
    let thread = thread::Builder::new()
        .name("llvm".into())
        .stack_size(STACK_BYTES);
    thread
        .spawn(worker)
        .map_err(|error| format!("cannot start a thread: {error}"))?;
    outcome
        .recv()
        .unwrap_or_else(|_| Err("an internal fault".into()))
}
