//! Calling CPU code: in this process, or in one of its own, under an emulator if need be.

mod call;
mod host;
mod local;
mod process;
mod tools;

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

#[doc(hidden)]
pub use host::Cpu;
#[doc(hidden)]
pub use local::{Entry, matrix_parallel_for};
pub use process::{Guard, ProcessOptions};

use crate::{Array, Error, Result, Signature, Timing, View};
use call::{Call, Memory};
use local::Local;
use process::Process;

/// The code's one entry point, of type `void (int64_t function, int64_t *frame)`. The frame holds a
/// memref descriptor for each argument and then for each result. The descriptor of a scalar or a
/// vector points to its elements.
#[doc(hidden)]
pub const ENTRY: &str = "__matrix_call";

const TIMED: Duration = Duration::from_millis(500);
const TIMED_RUNS: [usize; 2] = [3, 10_000];

/// Code that is ready to call. Any thread may call it.
#[doc(hidden)]
pub struct Program {
    functions: Vec<Signature>,
    place: Place,
}

enum Place {
    Here(Local),
    Apart(Box<Mutex<Process>>),
}

impl Program {
    /// Takes code that is loaded in this process, and which `owner` keeps alive. Its buffers start
    /// at multiples of `alignment`, and its [`matrix_parallel_for`] gets `threads` threads.
    ///
    /// # Safety
    ///
    /// `entry` must call `functions` as [`ENTRY`] describes. Whoever calls them must pass
    /// sizes for which they stay within their buffers, and mutable views of what they write.
    pub unsafe fn in_process(
        functions: Vec<Signature>,
        entry: Entry,
        owner: Box<dyn Any + Send + Sync>,
        alignment: usize,
        threads: usize,
    ) -> Result<Self> {
        let place = Place::Here(Local::new(entry, owner, alignment, threads)?);
        Ok(Self { functions, place })
    }

    /// Links an object into a program that runs as a child process, with each buffer against an
    /// inaccessible page. It can call the C library and the printing functions of `mlir-runner`.
    pub fn link(
        functions: Vec<Signature>,
        object: &[u8],
        cpu: Cpu,
        options: &ProcessOptions,
    ) -> Result<Self> {
        let place = Place::Apart(Box::new(Process::link(object, cpu, options)?.into()));
        Ok(Self { functions, place })
    }

    /// The emulator's name and version, if the code runs under one.
    pub fn emulator(&self) -> Option<String> {
        match &self.place {
            Place::Here(_) => None,
            Place::Apart(process) => process.lock().ok()?.emulator(),
        }
    }

    /// Calls a function. Mutable views of memref arguments are updated.
    pub fn call(&self, function: &str, arguments: &mut [View]) -> Result<Vec<Array>> {
        self.with_call(function, arguments, |call, arguments| {
            call.run()?;
            call.finish(arguments)
        })
    }

    /// Times a function on copies of `arguments`: a warm-up, and then runs back to back.
    pub fn bench(&self, function: &str, arguments: &[Array]) -> Result<Timing> {
        let mut copies = arguments.to_vec();
        let mut views: Vec<View> = copies.iter_mut().map(View::from).collect();
        let mut times = self.with_call(function, &mut views, |call, _| {
            let [fewest, most] = TIMED_RUNS;
            let (mut times, mut total) = (Vec::new(), Duration::ZERO);
            call.time()?;
            while times.len() < fewest || (total < TIMED && times.len() < most) {
                times.push(call.time()?);
                total += times[times.len() - 1];
            }
            Ok(times)
        })?;
        times.sort();
        Ok(Timing {
            median: times[times.len() / 2],
            fastest: times[0],
            runs: times.len(),
            wall: None,
        })
    }

    fn with_call<T>(
        &self,
        function: &str,
        arguments: &mut [View],
        work: impl FnOnce(&mut Call, &mut [View]) -> Result<T>,
    ) -> Result<T> {
        let number = (self
            .functions
            .iter()
            .position(|signature| signature.name == function))
        .ok_or_else(|| Error::Argument(format!("there is no function @{function}")))?;
        let signature = &self.functions[number];
        signature.check_count(arguments.len())?;
        for (i, view) in arguments.iter().enumerate() {
            signature.check_argument(i, view.element(), view.shape())?;
        }
        let within = |memory: &mut dyn Memory| {
            work(
                &mut Call::new(memory, number, signature, arguments)?,
                arguments,
            )
        };
        match &self.place {
            Place::Here(local) => within(&mut local.session()),
            Place::Apart(process) => {
                let mut process = process.lock().unwrap_or_else(PoisonError::into_inner);
                process.session(function, within)
            }
        }
    }
}
