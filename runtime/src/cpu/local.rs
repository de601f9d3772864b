//! Code in this process, and its calls back to the host.

use std::any::Any;
use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::call::{Descriptor, Memory};
use super::options::HostFunction;
use super::threads::for_each_part;
use super::{Exports, LoadOptions, Threads, thread_pool};
use crate::aligned::AlignedBytes;
use crate::{Error, Parameter, ParameterKind, Result, Signature, View};

/// The type of [`ENTRY`](super::ENTRY).
pub type Entry = unsafe extern "C" fn(function: i64, frame: *mut i64);

const CACHE_LINE: usize = 64;

/// A call that a thread is making.
struct Running<'a> {
    code: &'a Local,
    /// The call whose host function made this one.
    outer: *const Running<'static>,
    /// Why a host function failed.
    complaint: Cell<Option<String>>,
}

thread_local! {
    static RUNNING: Cell<*const Running<'static>> = const { Cell::new(ptr::null()) };
}

pub(super) struct Local {
    entry: Entry,
    alignment: usize,
    threads: Arc<dyn Threads>,
    host_functions: Vec<(Signature, HostFunction)>,
    /// Held for the whole of a call, if the code has globals that it changes.
    turn: Option<Mutex<()>>,
    _owner: Box<dyn Any + Send + Sync>,
}

impl Local {
    /// # Safety
    ///
    /// `callbacks` must be the code's [`CALLBACKS`](super::CALLBACKS).
    pub unsafe fn new(
        exports: &Exports,
        entry: Entry,
        callbacks: *mut c_void,
        owner: Box<dyn Any + Send + Sync>,
        options: &LoadOptions,
    ) -> Result<Self> {
        let bind = |signature: &Signature| match options.host_functions.get(&signature.name) {
            Some(function) => Ok((signature.clone(), function.clone())),
            None => Err(Error::Argument(format!(
                "the code needs the host function @{}, which `LoadOptions::host_function` gives",
                signature.name
            ))),
        };
        let addresses = [parallel_for as *mut c_void, call_host as *mut c_void];
        for (i, address) in addresses.into_iter().enumerate() {
            // SAFETY: there are two pointers there. Only another load of the same file writes them.
            unsafe {
                std::sync::atomic::AtomicPtr::from_ptr(callbacks.cast::<*mut c_void>().add(i))
            }
            .store(address, std::sync::atomic::Ordering::Relaxed);
        }
        Ok(Self {
            entry,
            alignment: exports.alignment.next_power_of_two(),
            threads: (options.threads.clone()).map_or_else(|| thread_pool(exports.threads), Ok)?,
            host_functions: exports
                .host_functions
                .iter()
                .map(bind)
                .collect::<Result<_>>()?,
            turn: exports.has_state.then(Mutex::default),
            _owner: owner,
        })
    }

    pub fn session(&self) -> Result<Session<'_>> {
        let turn = self
            .turn
            .as_ref()
            .map(|turn| match self.is_running_on_this_thread() {
                true => Err(Error::Argument(
                    "a host function cannot call its own program, which has mutable globals".into(),
                )),
                false => Ok(turn.lock().unwrap_or_else(PoisonError::into_inner)),
            });
        Ok(Session {
            code: self,
            buffers: Vec::new(),
            _turn: turn.transpose()?,
        })
    }

    fn is_running_on_this_thread(&self) -> bool {
        // SAFETY: each of these is on this thread's stack, in a call that hasn't returned.
        let follow = |call: *const Running<'static>| unsafe { call.as_ref() };
        std::iter::successors(follow(RUNNING.get()), |call| follow(call.outer))
            .any(|call| ptr::eq(call.code, self))
    }
}

type Task = unsafe extern "C" fn(context: *mut c_void, part: i64, parts: i64);

/// # Safety
///
/// Only compiled code calls this, with a task that can run on several threads at once.
unsafe extern "C" fn parallel_for(task: Task, context: *mut c_void, most_parts: i64) {
    // SAFETY: the code runs within `Session::run`.
    let (running, context) = (unsafe { &*RUNNING.get() }, context.expose_provenance());
    for_each_part(&*running.code.threads, most_parts, |part, parts| {
        // SAFETY: the caller vouches for the task, and this returns before `context` ends.
        unsafe { task(ptr::with_exposed_provenance_mut(context), part, parts) }
    });
}

/// # Safety
///
/// Only compiled code calls this, with a frame that follows the host function's signature.
unsafe extern "C" fn call_host(number: i64, frame: *const i64) -> i64 {
    // SAFETY: the code runs within `Session::run`.
    let running = unsafe { &*RUNNING.get() };
    let (signature, function) = &running.code.host_functions[number as usize];
    // SAFETY: the caller vouches for the frame.
    let mut words =
        &unsafe { std::slice::from_raw_parts(frame, Descriptor::frame_words(signature)) }[1..];
    let mut views = |parameters: &[Parameter], are_results: bool| {
        let view = |parameter: &Parameter| {
            let is_mutable = are_results || parameter.kind == ParameterKind::Memref;
            // SAFETY: the code lends these elements until this returns.
            unsafe { Descriptor::take(&mut words, parameter).view(parameter, is_mutable) }
        };
        parameters.iter().map(view).collect::<Vec<View>>()
    };
    let (mut arguments, mut results) = (
        views(&signature.arguments, false),
        views(&signature.results, true),
    );
    let outcome = catch_unwind(AssertUnwindSafe(|| function(&mut arguments, &mut results)));
    let complaint = outcome.unwrap_or_else(|_| Err("it panicked".into())).err();
    let status = complaint.is_some().into();
    running.complaint.set(complaint);
    status
}

pub(super) struct Session<'a> {
    code: &'a Local,
    buffers: Vec<AlignedBytes>,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Memory for Session<'_> {
    fn shares(&self, address: usize) -> bool {
        address & (self.code.alignment - 1) == 0
    }

    fn place(&mut self, bytes: &[u8]) -> Result<i64> {
        let spare = self.code.alignment.saturating_sub(CACHE_LINE);
        let mut buffer = AlignedBytes::try_zeros(bytes.len() + spare)?;
        let start = buffer.as_ptr().addr().wrapping_neg() % self.code.alignment;
        buffer[start..][..bytes.len()].copy_from_slice(bytes);
        let address = buffer.as_mut_ptr() as i64 + start as i64;
        self.buffers.push(buffer);
        Ok(address)
    }

    fn read(&mut self, address: i64, length: usize) -> Result<Cow<'_, [u8]>> {
        // SAFETY: the range is that of a descriptor which was passed to the code or came from it.
        Ok(unsafe { std::slice::from_raw_parts(address as *const u8, length) }.into())
    }

    fn run(&mut self, function: usize, frame: &mut [i64]) -> Result<Option<String>> {
        let running = Running {
            code: self.code,
            outer: RUNNING.get(),
            complaint: Cell::new(None),
        };
        RUNNING.set(ptr::from_ref(&running).cast());
        // SAFETY: the frame follows the function's signature, which `Program::in_process` was promised.
        unsafe { (self.code.entry)(function as i64, frame.as_mut_ptr()) };
        RUNNING.set(running.outer);
        Ok(running.complaint.take())
    }

    fn time(&mut self, function: usize, frame: &mut [i64]) -> Result<Duration> {
        let start = Instant::now();
        self.run(function, frame).map(|_| start.elapsed())
    }

    fn adopt(&mut self, allocation: i64, data: i64, length: usize) -> Option<AlignedBytes> {
        // SAFETY: the caller of compiled code owns the allocations that it returns.
        Some(unsafe {
            AlignedBytes::from_malloc(allocation as *mut c_void, data as *mut u8, length)
        })
    }

    fn free(&mut self, address: i64) -> Result<()> {
        drop(self.adopt(address, address, 0));
        Ok(())
    }
}
