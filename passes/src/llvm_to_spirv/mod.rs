//! Converts compute kernels from the `llvm` dialect to the `spirv` dialect.
//!
//! Helpers must have been inlined and switches lowered. The steps are:
//!
//! 1. [`memory`] finds what each pointer can point into, and declares one variable for each.
//! 2. [`function`] converts each instruction, and keeps the branches as they are.
//! 3. Upstream's `lift-cf-to-scf` structures the branches.
//! 4. [`structure`] turns the result into SPIR-V's selections and loops.
//! 5. [`module`] gathers it all in a `spirv.module`, with the entry points.

mod branches;
mod builtins;
mod calls;
mod entry;
mod function;
mod interface;
pub mod intrinsics;
mod matrix;
mod memory;
mod module;
mod structure;
mod types;
mod values;
mod waves;

pub use entry::{EntryPoint, SHADER_ATTRIBUTE};
pub use interface::{BoundBuffer, PushConstant};
pub use memory::{ARRAY_LENGTH, GET_POINTER, HANDLE_FROM_BINDING};
pub use module::MemoryModel;
pub use types::{BUFFER, MOST_LANES, PADDING};

use crate::{option, spirv::DEDUCE_REQUIREMENTS};
use matrix_dialects::{Builder, Failed, Op, llvm, melior::ir::Module, run_pipeline};
use std::{collections::HashSet, fmt::Display};

/// What the `llvm` dialect doesn't say of a module.
pub struct Settings<'s> {
    pub memory_model: Option<MemoryModel>,
    /// Those that the module may use. `None` allows any.
    pub extensions: Option<&'s [String]>,
    /// Whether its data layout aligns `i64` as SPIR-V's does.
    pub aligns_i64: bool,
}

/// Replaces the module's contents with one `spirv.module`, and describes its entry points.
pub fn convert(module: &mut Module, settings: &Settings) -> Result<Vec<EntryPoint>, Failed> {
    crate::register_passes();
    check_contents(Op::of_module(module), settings)?;
    let entries = Builder::edit(module, convert_functions)?;
    run_pipeline(module, "lift-cf-to-scf")?;
    Builder::edit(module, |b, root| {
        structure::lower(b, root)?;
        module::gather(b, root, &entries, settings.memory_model);
        Ok(())
    })?;
    let extensions = settings.extensions.map(|names| names.join(","));
    run_pipeline(
        module,
        DEDUCE_REQUIREMENTS.with(option::EXTENSIONS, extensions),
    )?;
    Builder::edit(module, module::make_buffers_coherent);
    Ok(entries)
}

fn check_contents(root: Op, settings: &Settings) -> Result<(), Failed> {
    root.walk().into_iter().try_for_each(|op| match op.name() {
        llvm::MLIR_GLOBAL_CTORS | llvm::MLIR_GLOBAL_DTORS => Err(op.error("global constructors and destructors are not supported")),
        _ if !settings.aligns_i64 && types::has_ambiguous_padding(op) => {
            Err(refuse(op, "the padding round an i64 in a struct depends on the data layout; give the module SPIR-V's target triple"))
        }
        _ => Ok(()),
    })
}

fn convert_functions<'c>(b: Builder<'c>, root: Op<'c>) -> Result<Vec<EntryPoint>, Failed> {
    let old = root.body().map(|body| body.ops()).unwrap_or_default();
    let functions = entry::functions_to_keep(&old);
    let mut entries = Vec::new();
    let mut shared = function::Shared::new(b, root, &functions)?;
    for &function in &functions {
        let entry =
            EntryPoint::of(function, &shared.memories).map_err(|why| refuse(function, why))?;
        function::convert(b, function, entry.as_ref(), &mut shared)?;
        entries.extend(entry);
    }
    old.into_iter().for_each(|op| b.erase(op));
    Ok(entries)
}

/// Reports an error at an op. Constants have no place, so theirs goes to a user that has one.
fn refuse(op: Op, reason: impl Display) -> Failed {
    let is_placed = |op: &Op| op.location().position().is_some_and(|at| at.line > 0);
    let (mut pending, mut seen) = (vec![op], HashSet::new());
    while let Some(op) = pending.pop() {
        if is_placed(&op) {
            return op.error(reason);
        }
        let users = op.results().into_iter().flat_map(|result| result.uses());
        pending.extend(users.map(|user| user.op).filter(|&user| seen.insert(user)));
    }
    op.ancestors().find(is_placed).unwrap_or(op).error(reason)
}
