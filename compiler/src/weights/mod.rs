//! Files of weights, whose tensors a module refers to by name.

mod bind;

use std::{
    fmt,
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use memmap2::{Mmap, MmapMut};
use safetensors::{Dtype, SafeTensors, tensor::Metadata};

use crate::{Result, runtime};

/// A safetensors file starts with the length of its header.
const LENGTH_BYTES: usize = 8;

/// A safetensors file, for [`Compiler::weights`](crate::Compiler::weights). Clones share it.
///
/// The file is mapped into memory, so it must not change while this or a compiler that has it exists.
#[derive(Clone)]
pub struct Weights(Arc<Mapped>);

struct Mapped {
    path: PathBuf,
    bytes: Arc<Mmap>,
    data_start: usize,
    header: Metadata,
}

/// One of a file's tensors.
struct Tensor<'w> {
    dtype: Dtype,
    shape: &'w [usize],
    elements: Elements,
}

struct Elements {
    bytes: Arc<Mmap>,
    range: Range<usize>,
}

impl Weights {
    /// Maps a file, and checks its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        // SAFETY: the caller is told to leave the file as it is.
        let bytes = File::open(&path).and_then(|file| unsafe { Mmap::map(&file) });
        let bytes = bytes.map_err(|cause| runtime::Error::Io {
            path: path.clone(),
            cause,
        })?;
        let (header_bytes, header) =
            SafeTensors::read_metadata(&bytes).map_err(|error| runtime::Error::File {
                path: path.clone(),
                reason: format!("not a safetensors file: {error}"),
            })?;
        Ok(Self(Arc::new(Mapped {
            path,
            bytes: bytes.into(),
            data_start: LENGTH_BYTES + header_bytes,
            header,
        })))
    }

    fn tensor(&self, name: &str) -> Option<Tensor<'_>> {
        let (file, info) = (&self.0, self.0.header.info(name)?);
        let (start, end) = info.data_offsets;
        Some(Tensor {
            dtype: info.dtype,
            shape: &info.shape,
            elements: Elements {
                bytes: file.bytes.clone(),
                range: file.data_start + start..file.data_start + end,
            },
        })
    }
}

impl Tensor<'_> {
    /// The format doesn't promise alignment, so some files' elements have to be copied.
    fn aligned_elements(self) -> std::io::Result<Elements> {
        let (bytes, width) = (self.elements.as_ref(), self.dtype.bitsize() / 8);
        if bytes.as_ptr().addr().is_multiple_of(width) {
            return Ok(self.elements);
        }
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(Elements {
            bytes: copy.make_read_only()?.into(),
            range: 0..bytes.len(),
        })
    }
}

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Weights").field(&self.0.path).finish()
    }
}
