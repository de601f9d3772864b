//! The driver behind `mlir-opt`, without its file handling.

use crate::{
    Failed,
    capi::{printed, string_ref},
    register_dialects,
};
use melior::dialect::DialectRegistry;
use mlir_sys::{MlirDialectRegistry, MlirStringCallback, MlirStringRef};
use std::{
    ffi::{CString, OsString, c_char, c_int, c_void},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

unsafe extern "C" {
    fn matrixOptParseFlags(
        argc: c_int,
        argv: *const *const c_char,
        registry: MlirDialectRegistry,
        path: MlirStringCallback,
        input: *mut c_void,
        output: *mut c_void,
    ) -> bool;
    fn matrixOptRun(
        source: MlirStringRef,
        name: MlirStringRef,
        registry: MlirDialectRegistry,
        write: MlirStringCallback,
        output: *mut c_void,
    ) -> bool;
}

/// Upstream's `MlirOptMain`, set up by this process's command line.
pub struct OptDriver {
    registry: DialectRegistry,
    /// `-` for standard input, or `None` where the flags ask for a listing.
    pub input: Option<PathBuf>,
    /// `-` for standard output.
    pub output: PathBuf,
}

impl OptDriver {
    /// Reads `mlir-opt`'s flags, with one for each pass registered so far. Bad usage ends the process.
    ///
    /// # Panics
    ///
    /// On a second call: LLVM keeps flags in globals.
    pub fn from_command_line() -> Self {
        static PARSED: AtomicBool = AtomicBool::new(false);
        assert!(
            !PARSED.swap(true, Ordering::Relaxed),
            "the command line is parsed once"
        );
        // LLVM keeps pointers into the arguments.
        let argv: Vec<*const c_char> = std::env::args_os()
            .map(|word| {
                CString::new(word.into_vec())
                    .unwrap_or_default()
                    .into_raw()
                    .cast_const()
            })
            .collect();
        let registry = DialectRegistry::new();
        register_dialects(&registry);
        let (mut needs_input, mut output) = (false, Vec::new());
        let input = printed(|append, input| {
            output = printed(|_, output| {
                let (argc, registry) = (argv.len() as c_int, registry.to_raw());
                needs_input = capi!(matrixOptParseFlags(
                    argc,
                    argv.as_ptr(),
                    registry,
                    append,
                    input,
                    output
                ));
            });
        });
        Self {
            registry,
            input: needs_input.then(|| OsString::from_vec(input).into()),
            output: OsString::from_vec(output).into(),
        }
    }

    /// Does what the flags ask, and returns the output. Diagnostics go to standard error.
    pub fn run(&self, source: &[u8], name: &str) -> Result<Vec<u8>, Failed> {
        let mut succeeded = false;
        let output = printed(|append, output| {
            let (source, name) = (string_ref(source), string_ref(name));
            succeeded = capi!(matrixOptRun(
                source,
                name,
                self.registry.to_raw(),
                append,
                output
            ));
        });
        succeeded.then_some(output).ok_or(Failed)
    }
}
