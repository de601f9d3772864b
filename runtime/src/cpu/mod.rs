//! Calling CPU code: in this process, or in one of its own, under an emulator if need be.

mod call;
mod exports;
mod local;
mod options;
mod process;
mod program;
mod saved;
mod threads;
mod tools;

pub use options::{Guard, LoadOptions, ProcessOptions};
pub use program::{Function, Program};
pub use threads::{Threads, thread_pool};
#[doc(hidden)]
pub use {
    exports::{Contract, Exports},
    local::Entry,
    saved::Saved,
    tools::link_shared,
};

/// The code's one entry point, of type `void (int64_t function, int64_t *frame)`.
///
/// The frame's first word is 0, and becomes the address of a C string if the call fails. Then comes
/// a memref descriptor for each argument and for each result. That of a scalar or a vector points
/// to its elements. Before the call, that of a tensor result may offer a buffer, whose length in
/// bytes stands in place of the offset.
#[doc(hidden)]
pub const ENTRY: &str = "__matrix_call";

/// Two pointers that the loader fills in: to `matrix_parallel_for`, and to
/// `int64_t (int64_t function, int64_t *frame)`, which calls a host function and gives 0 if it succeeds.
#[doc(hidden)]
pub const CALLBACKS: &str = "__matrix_callbacks";
