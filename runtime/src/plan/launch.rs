//! The dispatches of one call, with their numbers worked out, and the buffers that they bind.

/// What expressions can ask about an argument.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ArgumentView {
    pub shape: Vec<usize>,
    pub strides: Vec<i64>,
    pub offset: i64,
    pub scalar: Option<i64>,
    pub buffer_bytes: u64,
    /// The first argument that lies in the same buffer.
    pub buffer: usize,
}

/// A dispatch with its numbers worked out.
#[derive(Debug)]
pub(crate) struct Launch {
    pub kernel: usize,
    pub grid: [u32; 3],
    /// One for each of the kernel's slots.
    pub buffers: Vec<Storage>,
    pub push_constants: Vec<u8>,
    /// Whether a barrier stands before it.
    pub waits: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Storage {
    Argument(usize),
    Result(usize),
    Scratch(usize),
    Constant(usize),
    Words { offset: u64, bytes: u64 },
    Flags { offset: u64, bytes: u64 },
}
