//! Constant buffers and push constants. Every device can read those as 32-bit words, so any cell is cut from one.

use super::Offset;
use crate::spirv::{emit::Emit, integer::Int};
use matrix_dialects::{Builder, Type, Value, spirv::Storage};

pub(super) const WORD_BYTES: u64 = 4;
/// The elements of an array in a constant buffer are at least 16 bytes apart.
const ROW_WORDS: u32 = 4;

#[derive(Clone, Copy)]
pub(super) struct Block {
    storage: Storage,
    words: u32,
}

impl Block {
    /// `None` for other kinds of memory.
    pub fn new(storage: Storage, bytes: u64) -> Option<Self> {
        let words = bytes.div_ceil(WORD_BYTES).max(1) as u32;
        matches!(storage, Storage::Uniform | Storage::PushConstant)
            .then_some(Self { storage, words })
    }

    pub fn bytes(self) -> u64 {
        u64::from(self.words) * WORD_BYTES
    }

    pub fn spirv_type(self, b: Builder<'_>) -> Type<'_> {
        let per_element = if self.storage == Storage::Uniform {
            ROW_WORDS
        } else {
            1
        };
        let element = match per_element {
            1 => b.int_type(32),
            lanes => b.int_type(32).vector(&[lanes.into()]),
        };
        let stride = per_element * WORD_BYTES as u32;
        (element.spirv_array(Some(self.words.div_ceil(per_element)), stride)).spirv_block()
    }

    /// The word that holds the byte at an offset, shifted so that the byte is its lowest.
    pub fn load<'c>(
        self,
        b: Builder<'c>,
        base: Value<'c>,
        offset: Offset<'c>,
        cell_bytes: u64,
    ) -> Int<'c> {
        let word = b.int_type(32);
        let load = |indices: &[Value<'c>]| {
            let indices = [&[b.word(0)], indices].concat();
            b.spirv_load(
                b.access_chain(base, &indices, word.spirv_pointer(self.storage)),
                word,
            )
        };
        let computed = || Int::new(b, offset.in_units(b, WORD_BYTES), 32);
        let known = offset.known().map(|bytes| bytes / WORD_BYTES as i64);
        let row = i64::from(ROW_WORDS);
        let loaded = match (self.storage, known) {
            (Storage::Uniform, Some(index)) => {
                load(&[index / row, index % row].map(|it| b.word(it)))
            }
            (Storage::Uniform, None) => {
                let index = computed();
                load(&[index / index.like(row), index % index.like(row)].map(Int::lane))
            }
            (_, Some(index)) => load(&[b.word(index)]),
            // Vulkan wants an index into push constants to be the same in all invocations, and LLVM
            // turns a choice between two fields into one between their addresses.
            (_, None) => {
                let index = computed();
                (1..self.words.into()).fold(load(&[b.word(0)]), |other, i| {
                    b.pick(index.equals(index.like(i)), load(&[b.word(i)]), other)
                })
            }
        };
        let loaded = Int::new(b, loaded, 32);
        match offset.known() {
            _ if cell_bytes == WORD_BYTES => loaded,
            Some(bytes) => loaded.shifted_down(8 * bytes.rem_euclid(WORD_BYTES as i64) as u32),
            None => {
                loaded >> (Int::new(b, offset.in_units(b, 1), 32) & loaded.like(3)).shifted_up(3)
            }
        }
    }
}
