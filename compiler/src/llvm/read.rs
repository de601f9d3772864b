//! Reads LLVM IR, as text or bitcode.

use super::{module::LlvmModule, upgrade};
use llvm_sys::{
    debuginfo::{
        LLVMDebugMetadataVersion, LLVMGetModuleDebugMetadataVersion, LLVMStripModuleDebugInfo,
    },
    prelude::*,
};
use matrix_dialects::{Diagnostic, Position, limits, llvm_text, without_byte_order_mark};
use std::collections::HashMap;

/// Where each function and instruction stands in the text. Bitcode has none.
pub(super) type Spans = HashMap<LLVMValueRef, llvm_text::Span>;

pub(super) fn is_bitcode(source: &[u8]) -> bool {
    source.starts_with(b"BC\xc0\xde") || source.starts_with(b"\xde\xc0\x17\x0b")
}

/// The module is not verified yet. This can meet a fatal error, so it belongs in [`contain`](super::fatal::contain).
pub(super) fn read(source: &[u8], name: &str) -> Result<(LlvmModule, Spans), Diagnostic> {
    let source = without_byte_order_mark(source);
    let (module, spans) = match is_bitcode(source) {
        true => (
            LlvmModule::parse(source, name).map_err(|report| refusal(&report, name))?,
            Spans::new(),
        ),
        false => read_text(source, name)?,
    };
    upgrade::split_overloads(&module);
    Ok((module, spans))
}

/// An error about the file as a whole.
pub(super) fn refusal(message: &str, name: &str) -> Diagnostic {
    let message = message
        .split_once(": error: ")
        .filter(|(file, _)| *file == name)
        .map_or(message, |(_, rest)| rest);
    Diagnostic::error(None, format!("{name}: {}", message.trim_end()))
}

fn read_text(source: &[u8], name: &str) -> Result<(LlvmModule, Spans), Diagnostic> {
    limits::check_llvm_text(source, name)?;
    let text = [source, upgrade::missing_declarations(source).as_bytes()].concat();
    let mut module = LlvmModule::empty();
    // SAFETY: the context is new, and frees the module with itself.
    let parsed = unsafe { llvm_text::parse(module.context.cast(), &text, name) };
    let (raw, spans) = parsed.map_err(|(message, at)| {
        // A file that is cut short fails in the declarations after it.
        let line = (at.line as usize + 1).min(source.split(|&byte| byte == b'\n').count());
        Diagnostic::error(
            Some(Position {
                file: name.into(),
                line,
                column: at.column as usize + 1,
            }),
            message,
        )
    })?;
    module.raw = raw.cast();
    // SAFETY: the module is live. LLVM's own readers drop such debug information too.
    unsafe {
        if LLVMGetModuleDebugMetadataVersion(module.raw) != LLVMDebugMetadataVersion() {
            LLVMStripModuleDebugInfo(module.raw);
        }
    }
    Ok((
        module,
        spans
            .into_iter()
            .map(|(value, span)| (value.cast(), span))
            .collect(),
    ))
}
