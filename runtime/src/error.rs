//! What can go wrong while loading data or launching a kernel.

use std::io;
use std::path::{Path, PathBuf};

/// The result of a runtime call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the runtime. Its text is a whole message, ready to show.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file does not hold what it should.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The arguments do not suit the function.
    #[error("{0}")]
    Argument(String),
    /// The code stopped the call: an assertion failed, an index was out of bounds or memory ran out.
    #[error("{0}")]
    Assertion(String),
    /// A launch plan, its SPIR-V or a device profile is damaged or too new.
    #[error("{0}")]
    Format(String),
    /// The device or the CPU lacks something that the code needs.
    #[error("{device} cannot run this: {reason}")]
    Unsuited {
        /// The device's name.
        device: String,
        /// What it lacks.
        reason: String,
    },
    /// There is no usable Vulkan driver. The text says how to get one.
    #[error("{0}")]
    NoDevice(String),
    /// A linker or an emulator is missing, too old or failed. The text says how to get it.
    #[error("{0}")]
    Tool(String),
    /// The process that ran the code ended during a call.
    #[error("{0}")]
    Crash(String),
    /// A call to the driver failed.
    #[error("Vulkan: {0}")]
    Vulkan(#[from] ash::vk::Result),
    /// The validation layer was asked for, and objected.
    #[error("the Vulkan validation layer reports: {0}")]
    Validation(String),
    /// A kernel's result differs from its reference's.
    #[error("{0}")]
    WrongResult(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io {
            path: path.into(),
            cause,
        }
    }

    pub(crate) fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}
