//! What can go wrong.

use crate::{Diagnostic, Position, Severity};

/// The result of a call into this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. Its text is a whole message, ready to show.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input does not parse or verify, or is past a limit.
    #[error("{}", lines(.0))]
    Invalid(Vec<Diagnostic>),
    /// The input is valid, but cannot be compiled for the target as was asked.
    #[error("{}", lines(.0))]
    Unsupported(Vec<Diagnostic>),
    /// The arguments of a call do not suit the function.
    #[error("{0}")]
    Arguments(Diagnostic),
    /// CPU code stopped the call: an assertion failed, an index was out of bounds or memory ran out.
    #[error("{0}")]
    Stopped(Diagnostic),
    /// The request makes no sense, such as an object file from Vulkan code.
    #[error("{0}")]
    Usage(String),
    /// The code could not be loaded or run.
    #[error(transparent)]
    Runtime(#[from] matrix_runtime::Error),
    /// A result differs from the [`Reference`](crate::Reference)'s.
    #[error("{0}")]
    WrongResult(String),
    /// A bug in this library.
    #[error("internal fault: {0}")]
    Internal(String),
}

impl Error {
    /// The messages that point into the source, if it is that kind of error.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Invalid(diagnostics) | Self::Unsupported(diagnostics) => diagnostics,
            Self::Arguments(diagnostic) | Self::Stopped(diagnostic) => {
                std::slice::from_ref(diagnostic)
            }
            _ => &[],
        }
    }

    /// Compiled code has its messages as text, the way that a [`Diagnostic`] prints.
    pub(crate) fn of_call(error: matrix_runtime::Error) -> Self {
        let matrix_runtime::Error::Assertion(text) = error else {
            return error.into();
        };
        let (place, message) = text.split_once("error: ").unwrap_or(("", &text));
        let position = || {
            let mut parts = place.strip_suffix(": ")?.rsplitn(3, ':');
            let [column, line] = [parts.next()?.parse().ok()?, parts.next()?.parse().ok()?];
            let file = parts.next()?.into();
            Some(Position { file, line, column })
        };
        Self::Stopped(Diagnostic::new(Severity::Error, position(), message.into()))
    }

    pub(crate) fn arguments(position: &Option<Position>, message: impl ToString) -> Self {
        Self::Arguments(Diagnostic::new(
            Severity::Error,
            position.clone(),
            message.to_string(),
        ))
    }
}

fn lines(diagnostics: &[Diagnostic]) -> String {
    let lines: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
    lines.join("\n")
}
