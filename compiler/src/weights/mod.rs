//! Files of weights, whose tensors a module refers to by name.

mod bind;
mod gguf;
mod safetensors;
mod tensor;

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use memmap2::Mmap;

use crate::{Result, runtime};
use tensor::Tensor;

/// A safetensors or GGUF file, for [`Compiler::weights`](crate::Compiler::weights). Clones share it.
///
/// A GGUF tensor `w` of type `Q4_0` or `Q8_0` binds as two constants, `w.quants` and `w.scales`.
///
/// The file is mapped into memory, so it must not change while this, a compiler that has it or
/// an artifact of that compiler exists.
#[derive(Clone)]
pub struct Weights(Arc<Mapped>);

struct Mapped {
    path: PathBuf,
    bytes: Arc<Mmap>,
    index: Index,
}

/// What each name binds to, or why it can't be bound.
type Index = HashMap<String, std::result::Result<Tensor, String>>;

impl Weights {
    /// Maps a file, and checks its header. Its first bytes tell the format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        // SAFETY: the caller is told to leave the file as it is.
        let bytes = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
        let bytes = bytes.map_err(|cause| runtime::Error::Io {
            path: path.clone(),
            cause,
        })?;
        let index = match bytes.starts_with(gguf::MAGIC) {
            true => gguf::index(&bytes),
            false => safetensors::index(&bytes),
        };
        let index = index.map_err(|reason| runtime::Error::File {
            path: path.clone(),
            reason,
        })?;
        Ok(Self(Arc::new(Mapped {
            path,
            bytes: bytes.into(),
            index,
        })))
    }

    fn tensor(&self, name: &str) -> std::result::Result<&Tensor, String> {
        let file = self.0.path.display();
        match self.0.index.get(name) {
            Some(Ok(tensor)) => Ok(tensor),
            Some(Err(reason)) => Err(format!("cannot bind '{name}' from {file}: {reason}")),
            None => Err(format!("{file} has no tensor '{name}'")),
        }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.0.path).finish()
    }
}
