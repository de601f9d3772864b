//! Bytes that start on a cache line. Otherwise each wide vector that a kernel loads would straddle two.

use std::{
    ffi::c_void,
    fmt,
    ops::{Deref, DerefMut},
    slice,
};

use crate::{Error, Result};

const CACHE_LINE: usize = 64;

unsafe extern "C" {
    fn calloc(count: usize, size: usize) -> *mut c_void;
    fn free(allocation: *mut c_void);
}

/// They come from the C library, so that compiled code's results need no copy.
pub(crate) struct AlignedBytes {
    allocation: *mut c_void,
    data: *mut u8,
    length: usize,
}

// SAFETY: it owns its bytes, as a `Vec` does.
unsafe impl Send for AlignedBytes {}
// SAFETY: as above.
unsafe impl Sync for AlignedBytes {}

impl AlignedBytes {
    pub fn zeros(length: usize) -> Self {
        Self::try_zeros(length).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn try_zeros(length: usize) -> Result<Self> {
        // SAFETY: any size may be asked for.
        let allocation = unsafe { calloc(length.saturating_add(CACHE_LINE), 1) };
        if allocation.is_null() {
            return Err(Error::Argument(format!(
                "out of memory for an array of {length} bytes"
            )));
        }
        let data = allocation
            .cast::<u8>()
            .map_addr(|it| it.next_multiple_of(CACHE_LINE));
        Ok(Self {
            allocation,
            data,
            length,
        })
    }

    /// # Safety
    ///
    /// The bytes must lie in an allocation from `malloc` that nothing else uses or frees.
    pub unsafe fn from_malloc(allocation: *mut c_void, data: *mut u8, length: usize) -> Self {
        Self {
            allocation,
            data,
            length,
        }
    }
}

impl Drop for AlignedBytes {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { free(self.allocation) }
    }
}

impl From<&[u8]> for AlignedBytes {
    fn from(bytes: &[u8]) -> Self {
        let mut aligned = Self::zeros(bytes.len());
        aligned.copy_from_slice(bytes);
        aligned
    }
}

impl Clone for AlignedBytes {
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl PartialEq for AlignedBytes {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for AlignedBytes {}

impl Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: they lie in our allocation.
        unsafe { slice::from_raw_parts(self.data, self.length) }
    }
}

impl DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.data, self.length) }
    }
}

impl fmt::Debug for AlignedBytes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(formatter)
    }
}
