//! Loaded code and its functions.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::call::{Call, Memory};
use super::local::Local;
use super::process::Process;
use super::{Contract, Entry, Exports, LoadOptions, ProcessOptions};
use crate::machine::Requirements;
use crate::{Array, Error, Result, Signature, Timing, View};

const TIMED: Duration = Duration::from_millis(500);
const TIMED_RUNS: [usize; 2] = [3, 10_000];

/// CPU code that is ready to call. Any thread may call it.
pub struct Program {
    functions: Vec<Contract>,
    place: Place,
}

enum Place {
    Here(Local),
    Apart(Box<Mutex<Process>>),
}

/// A function of a [`Program`], looked up once.
#[derive(Clone, Copy)]
pub struct Function<'p> {
    place: &'p Place,
    number: usize,
    contract: &'p Contract,
}

impl Program {
    /// Takes code that is loaded in this process, and which `owner` keeps alive.
    ///
    /// # Safety
    ///
    /// `entry` and `callbacks` must be its [`ENTRY`](super::ENTRY) and [`CALLBACKS`](super::CALLBACKS),
    /// and `exports` must be true of it. It must check its own sizes and indices.
    #[doc(hidden)]
    pub unsafe fn in_process(
        exports: Exports,
        entry: Entry,
        callbacks: *mut c_void,
        owner: Box<dyn Any + Send + Sync>,
        options: &LoadOptions,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        let place = Place::Here(unsafe { Local::new(&exports, entry, callbacks, owner, options) }?);
        let functions = exports.functions;
        Ok(Self { functions, place })
    }

    /// Links an object into a program that runs as a child process, with each buffer against an
    /// inaccessible page. It can call the C library and the printing functions of `mlir-runner`.
    /// `modelled` names the CPU whose instructions the code only models.
    #[doc(hidden)]
    pub fn link(
        functions: Vec<Contract>,
        object: &[u8],
        code: &Requirements,
        modelled: Option<&str>,
        options: &ProcessOptions,
    ) -> Result<Self> {
        let place = Place::Apart(Box::new(
            Process::link(object, code, modelled, options)?.into(),
        ));
        Ok(Self { functions, place })
    }

    /// The emulator's name and version, if the code runs under one.
    #[doc(hidden)]
    pub fn emulator(&self) -> Option<String> {
        match &self.place {
            Place::Here(_) => None,
            Place::Apart(process) => process.lock().ok()?.emulator(),
        }
    }

    /// The functions that can be called.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        self.functions.iter().map(|it| &it.signature)
    }

    /// Looks a function up.
    pub fn function(&self, name: &str) -> Result<Function<'_>> {
        let number = self
            .signatures()
            .position(|it| it.name == name)
            .ok_or_else(|| {
                let names = Vec::from_iter(self.signatures().map(|it| format!("@{}", it.name)));
                Error::Argument(format!(
                    "there is no function @{name}, only {}",
                    names.join(", ")
                ))
            })?;
        Ok(Function {
            place: &self.place,
            number,
            contract: &self.functions[number],
        })
    }
}

/// Runs `$work` with `$memory` as the address space of one call. A macro keeps this process's free of
/// indirect calls.
macro_rules! in_session {
    ($function:expr, |$memory:ident| $work:expr) => {
        match $function.place {
            Place::Here(local) => {
                let $memory = &mut local.session()?;
                $work
            }
            Place::Apart(process) => {
                let mut process = process.lock().unwrap_or_else(PoisonError::into_inner);
                process.session(&$function.signature().name, |$memory| $work)
            }
        }
    };
}

impl<'p> Function<'p> {
    /// Its name and types.
    pub fn signature(&self) -> &'p Signature {
        &self.contract.signature
    }

    /// The writable tensor argument that a result is, if the function updates one in place.
    pub fn updated_argument(&self, result: usize) -> Option<usize> {
        *self.contract.updates.get(result)?
    }

    /// Calls it, and returns its results. An argument that it may write needs a mutable view.
    pub fn call(&self, arguments: &mut [View]) -> Result<Vec<Array>> {
        self.check(arguments)?;
        in_session!(self, |memory| Call::new(
            memory,
            self.number,
            self.contract,
            arguments,
            &[]
        )?
        .returning(arguments))
    }

    /// Calls it with a mutable view for each result, which must have that result's shape.
    /// [`View::none`] drops a result.
    ///
    /// In this process nothing is allocated or copied for views whose layout the function takes.
    pub fn call_into(&self, arguments: &mut [View], results: &mut [View]) -> Result<()> {
        self.check(arguments)?;
        self.signature().check_results(results)?;
        in_session!(self, |memory| Call::new(
            memory,
            self.number,
            self.contract,
            arguments,
            results
        )?
        .filling(arguments, results))
    }

    /// Times it on copies of `arguments`: a warm-up, and then runs back to back. In this process,
    /// the wall time is that of [`call_into`](Self::call_into).
    pub fn bench(&self, arguments: &[Array]) -> Result<Timing> {
        let mut copies = arguments.to_vec();
        let mut views: Vec<View> = copies.iter_mut().map(View::from).collect();
        self.check(&views)?;
        let times = in_session!(self, |memory| self.times(memory, &views))?;
        let median = times[times.len() / 2];
        let is_here = matches!(self.place, Place::Here(_));
        Ok(Timing {
            median,
            fastest: times[0],
            runs: times.len(),
            wall: is_here
                .then(|| self.wall_time(&mut views, median))
                .transpose()?,
        })
    }

    fn times(
        &self,
        memory: &mut (impl Memory + ?Sized),
        arguments: &[View],
    ) -> Result<Vec<Duration>> {
        let mut call = Call::new(memory, self.number, self.contract, arguments, &[])?;
        sorted_times(|| call.time())
    }

    fn wall_time(&self, arguments: &mut [View], estimate: Duration) -> Result<Duration> {
        let mut results = self.call(arguments)?;
        let place = |(i, array)| {
            self.updated_argument(i)
                .map_or_else(|| View::from(array), |_| View::none())
        };
        let mut results: Vec<View> = results.iter_mut().enumerate().map(place).collect();
        // Reading the clock takes as long as a small call does.
        let batch = (20_000 / estimate.as_nanos().max(20)).max(1) as u32;
        let times = sorted_times(|| {
            let start = Instant::now();
            (0..batch).try_for_each(|_| self.call_into(arguments, &mut results))?;
            Ok(start.elapsed() / batch)
        })?;
        Ok(times[times.len() / 2])
    }

    fn check(&self, arguments: &[View]) -> Result<()> {
        let Contract {
            signature, writes, ..
        } = self.contract;
        signature.check_count(arguments.len())?;
        for (i, (view, &is_written)) in arguments.iter().zip(writes).enumerate() {
            signature.check_argument(i, view.element(), view.shape())?;
            if is_written && !view.is_mutable() {
                return Err(Error::Argument(format!(
                    "@{} may write to argument {i}, which needs a mutable view",
                    signature.name
                )));
            }
        }
        Ok(())
    }
}

fn sorted_times(mut time: impl FnMut() -> Result<Duration>) -> Result<Vec<Duration>> {
    let ([fewest, most], start) = (TIMED_RUNS, time().map(|_| Instant::now())?);
    let mut times = Vec::new();
    while times.len() < fewest || (start.elapsed() < TIMED && times.len() < most) {
        times.push(time()?);
    }
    times.sort();
    Ok(times)
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signatures = Vec::from_iter(self.signatures());
        f.debug_struct("Program")
            .field("signatures", &signatures)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(self.signature()).finish()
    }
}
