//! Where a tensor lies in a mapped file, whatever the file's format.

use std::{io, ops::Range, sync::Arc};

use memmap2::{Mmap, MmapMut};
use safetensors::Dtype;

pub struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Its bytes in the file, with any that are interleaved with them.
    pub range: Range<usize>,
    /// `None` if it has all of those bytes.
    pub field: Option<Field>,
}

/// The same bytes of each block.
pub struct Field {
    pub block_bytes: usize,
    pub range: Range<usize>,
}

/// A tensor's elements, contiguous and aligned.
pub struct Elements {
    bytes: Arc<Mmap>,
    range: Range<usize>,
}

impl Tensor {
    /// Borrows them from the file if it can. Neither format promises alignment.
    pub fn elements(&self, file: &Arc<Mmap>) -> io::Result<Elements> {
        let (stored, width) = (&file[self.range.clone()], self.dtype.bitsize() / 8);
        match &self.field {
            Some(Field { block_bytes, range }) => {
                let blocks = stored.chunks_exact(*block_bytes);
                Elements::copied(blocks.len() * range.len(), |copy| {
                    for (field, block) in copy.chunks_exact_mut(range.len()).zip(blocks) {
                        field.copy_from_slice(&block[range.clone()]);
                    }
                })
            }
            None if stored.as_ptr().addr().is_multiple_of(width) => Ok(Elements {
                bytes: file.clone(),
                range: self.range.clone(),
            }),
            None => Elements::copied(stored.len(), |copy| copy.copy_from_slice(stored)),
        }
    }
}

impl Elements {
    fn copied(length: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Self> {
        let mut copy = MmapMut::map_anon(length)?;
        fill(&mut copy);
        Ok(Self {
            bytes: copy.make_read_only()?.into(),
            range: 0..length,
        })
    }
}

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }
}
