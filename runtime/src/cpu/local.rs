//! Code in this process, and the threads that it spreads over.

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::call::Memory;
use crate::{Error, Result};

/// The type of [`ENTRY`](super::ENTRY).
pub type Entry = unsafe extern "C" fn(function: i64, frame: *mut i64);

const CACHE_LINE: usize = 64;

unsafe extern "C" {
    fn free(allocation: *mut c_void);
}

thread_local! {
    /// The threads that help the call which this thread is making.
    static HELPERS: RefCell<Option<Arc<ThreadPool>>> = const { RefCell::new(None) };
}

/// Calls `task(context, part, parts)` once for each part, on the threads of the [`Program`](super::Program)
/// that is being called. Compiled code calls this to split a large contraction.
///
/// # Safety
///
/// `task` must be safe to call with `context` on several threads at once.
pub unsafe extern "C" fn matrix_parallel_for(
    task: unsafe extern "C" fn(context: *mut c_void, part: i64, parts: i64),
    context: *mut c_void,
    most_parts: i64,
) {
    let helpers = HELPERS.with_borrow(Clone::clone);
    let threads = helpers
        .as_ref()
        .map_or(1, |pool| pool.current_num_threads() + 1);
    let parts = most_parts.clamp(1, threads as i64);
    let context = context.expose_provenance();
    // SAFETY: the caller vouches for the task, and the scope ends before `context` does.
    let run =
        move |part| unsafe { task(std::ptr::with_exposed_provenance_mut(context), part, parts) };
    match helpers {
        Some(pool) if parts > 1 => pool.in_place_scope(|scope| {
            (1..parts).for_each(|part| scope.spawn(move |_| run(part)));
            run(0);
        }),
        _ => run(0),
    }
}

pub(super) struct Local {
    entry: Entry,
    alignment: usize,
    helpers: Option<Arc<ThreadPool>>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Local {
    pub fn new(
        entry: Entry,
        owner: Box<dyn Any + Send + Sync>,
        alignment: usize,
        threads: usize,
    ) -> Result<Self> {
        let pool = || {
            let pool = ThreadPoolBuilder::new().num_threads(threads - 1).build();
            pool.map_err(|error| {
                Error::Argument(format!("cannot start {threads} threads: {error}"))
            })
        };
        Ok(Self {
            entry,
            alignment: alignment.max(1),
            helpers: (threads > 1).then(pool).transpose()?.map(Arc::new),
            _owner: owner,
        })
    }

    pub fn session(&self) -> impl Memory {
        Session {
            code: self,
            buffers: Vec::new(),
        }
    }
}

struct Session<'a> {
    code: &'a Local,
    buffers: Vec<Vec<u8>>,
}

impl Memory for Session<'_> {
    fn shares(&self, address: usize) -> bool {
        address.is_multiple_of(self.code.alignment)
    }

    fn place(&mut self, bytes: &[u8]) -> Result<i64> {
        let alignment = self.code.alignment.max(CACHE_LINE);
        let mut buffer = vec![0; bytes.len() + alignment];
        let start = buffer.as_ptr().addr().wrapping_neg() % alignment;
        buffer[start..][..bytes.len()].copy_from_slice(bytes);
        let address = buffer.as_mut_ptr() as i64 + start as i64;
        self.buffers.push(buffer);
        Ok(address)
    }

    fn read(&mut self, address: i64, length: usize) -> Result<Cow<'_, [u8]>> {
        // SAFETY: the range is that of a descriptor which was passed to the code or came from it.
        Ok(unsafe { std::slice::from_raw_parts(address as *const u8, length) }.into())
    }

    fn run(&mut self, function: usize, frame: &mut [i64]) -> Result<Duration> {
        let outer = HELPERS.replace(self.code.helpers.clone());
        let start = Instant::now();
        // SAFETY: the frame follows the function's signature, which `Program::in_process` was promised.
        unsafe { (self.code.entry)(function as i64, frame.as_mut_ptr()) };
        let time = start.elapsed();
        HELPERS.set(outer);
        Ok(time)
    }

    fn free(&mut self, address: i64) -> Result<()> {
        // SAFETY: the caller of compiled code owns the allocations that it returns.
        unsafe { free(address as *mut c_void) };
        Ok(())
    }
}
