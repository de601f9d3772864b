//! Work on a module, apart from the caller's context, stack and panics.

use std::thread;

use matrix_dialects::{
    Failed, PASS_PANICKED, collect_diagnostics, new_context, parse_module, stages::stage,
};
use melior::ir::{Module, operation::OperationLike};

use crate::{Diagnostic, Error, Result, front_ends::advise, melior};

/// MLIR and LLVM recurse over their input. Only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Parses `source` in a new context, and returns what `work` makes of it with the remarks and warnings.
pub(crate) fn with_module<T: Send>(
    source: &[u8],
    name: &str,
    work: impl FnOnce(&mut Module) -> std::result::Result<T, Failed> + Send,
) -> Result<(T, Vec<Diagnostic>)> {
    let session = || {
        matrix_passes::register_passes();
        let context = new_context();
        let (module, mut diagnostics) = collect_diagnostics(&context, || {
            stage("parse", || parse_module(&context, source, name))
        });
        let Ok(mut module) = module else {
            diagnostics.iter_mut().for_each(|it| advise(it, source));
            return Err(Error::Invalid(diagnostics));
        };
        let (result, more) = collect_diagnostics(&context, || work(&mut module));
        diagnostics.extend(more);
        match result {
            Ok(result) => Ok((result, diagnostics)),
            Err(Failed) => Err(
                match diagnostics
                    .iter()
                    .find_map(|it| it.message.strip_prefix(PASS_PANICKED))
                {
                    Some(fault) => Error::Internal(fault.into()),
                    None => Error::Unsupported(diagnostics),
                },
            ),
        }
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || stage("between stages", session));
        let thread =
            thread.map_err(|error| Error::Internal(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str);
            let message = message.or(panic.downcast_ref::<&str>().copied());
            Err(Error::Internal(message.unwrap_or("a panic").into()))
        })
    })
}

pub(crate) fn bytecode(module: &Module) -> Vec<u8> {
    stage("write bytecode", || module.as_operation().write_bytecode())
}
