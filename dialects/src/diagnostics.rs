//! MLIR's diagnostics as plain values.

use crate::{Failed, Location, Position};
use melior::{Context, diagnostic::DiagnosticSeverity};
use std::{
    fmt,
    sync::{Arc, Mutex},
};

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
    Remark,
    Note,
}

/// A message about the input. It prints as `file:line:column: severity: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    pub severity: Severity,
    pub position: Option<Position>,
    pub message: String,
}

impl Diagnostic {
    #[doc(hidden)]
    pub fn new(severity: Severity, position: Option<Position>, message: String) -> Self {
        Self {
            severity,
            position,
            message,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = &self.position {
            write!(f, "{position}: ")?;
        }
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Remark => "remark",
            Severity::Note => "note",
        };
        write!(f, "{severity}: {}", self.message)
    }
}

impl Diagnostic {
    /// An error that was found outside MLIR.
    pub fn error(position: Option<Position>, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            position,
            message: message.into(),
        }
    }

    /// Reports it as an error to the context's handlers.
    pub fn emit(&self, context: &Context) -> Failed {
        let location = match &self.position {
            Some(at) => melior::ir::Location::new(context, &at.file, at.line, at.column),
            None => melior::ir::Location::unknown(context),
        };
        Location::new(location.to_raw()).error(&self.message)
    }
}

/// Runs `work`, and returns its result with all that was reported on the context meanwhile.
pub fn collect_diagnostics<T>(context: &Context, work: impl FnOnce() -> T) -> (T, Vec<Diagnostic>) {
    let collected = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&collected);
    let handler = context.attach_diagnostic_handler(move |diagnostic| {
        let notes = (0..diagnostic.note_count()).filter_map(|i| diagnostic.note(i).ok());
        // MLIR attaches a dump of the whole op to most errors.
        let notes = notes
            .map(|note| plain(&note))
            .filter(|note| !note.message.starts_with("see current operation"));
        if let Ok(mut sink) = sink.lock() {
            sink.push(plain(&diagnostic));
            sink.extend(notes);
        }
        true
    });
    let result = work();
    context.detach_diagnostic_handler(handler);
    let diagnostics = collected.lock().map(|list| list.clone());
    (result, diagnostics.unwrap_or_default())
}

fn plain(diagnostic: &melior::diagnostic::Diagnostic) -> Diagnostic {
    let mut message = String::new();
    // melior's printer fails on bytes that aren't UTF-8; what it wrote until then is kept.
    let _ = fmt::write(&mut message, format_args!("{diagnostic}"));
    Diagnostic {
        severity: match diagnostic.severity() {
            DiagnosticSeverity::Error => Severity::Error,
            DiagnosticSeverity::Warning => Severity::Warning,
            DiagnosticSeverity::Remark => Severity::Remark,
            DiagnosticSeverity::Note => Severity::Note,
        },
        position: Location::new(diagnostic.location().to_raw()).position(),
        message,
    }
}
