//! Code in a child process, which obeys the commands of `harness/main.c` over a socket.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tempfile::TempDir;

use super::call::Memory;
use super::tools::{Emulator, link};
use super::{Guard, ProcessOptions};
use crate::interrupt::{CleanUp, uninterrupted};
use crate::machine::Requirements;
use crate::{Error, Result};

/// In the order of `enum command` in the harness.
#[derive(Clone, Copy)]
enum Request {
    Place,
    Read,
    Run,
    Free,
    Release,
}

pub(super) struct Process {
    running: Option<Running>,
    program: PathBuf,
    emulator: Option<Emulator>,
    modelled: Option<String>,
    big_endian: bool,
    options: ProcessOptions,
    _folder: TempDir,
    _clean_up: CleanUp,
}

struct Running {
    child: Arc<Mutex<Child>>,
    _clean_up: CleanUp,
    socket: UnixStream,
    big_endian: bool,
    guard: Guard,
    function: String,
    /// Whether an exchange broke off, so that the child is gone.
    ended: bool,
}

impl Process {
    pub fn link(
        object: &[u8],
        code: &Requirements,
        modelled: Option<&str>,
        options: &ProcessOptions,
    ) -> Result<Self> {
        let emulator = Emulator::find(code, options.vector_length)?;
        // The linker is left to finish, since it has children and files of its own.
        uninterrupted(|| {
            let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
            let path = folder.path().to_owned();
            Ok(Self {
                running: None,
                program: link(folder.path(), object, code, modelled.is_some(), options)?,
                modelled: modelled.map(|cpu| format!("a model of the instructions of {cpu}")),
                emulator,
                big_endian: code.architecture().is_some_and(|(_, it)| it.is_big_endian),
                options: options.clone(),
                _folder: folder,
                _clean_up: CleanUp::new(move || drop(std::fs::remove_dir_all(&path))),
            })
        })
    }

    pub fn emulator(&self) -> Option<String> {
        (self.modelled.clone()).or_else(|| Some(self.emulator.as_ref()?.description.clone()))
    }

    /// Lends the child's memory for one call. After a crash, the next call starts a new child.
    pub fn session<T>(
        &mut self,
        function: &str,
        work: impl FnOnce(&mut dyn Memory) -> Result<T>,
    ) -> Result<T> {
        let mut running = match self.running.take() {
            Some(running) => running,
            None => self.start().map_err(Error::io(&self.program))?,
        };
        running.function = function.into();
        let result = work(&mut running);
        if !running.ended && running.exchange(Request::Release, [0, 0], &[], 0).is_ok() {
            self.running = Some(running);
        }
        result
    }

    fn start(&self) -> io::Result<Running> {
        let mut command = Command::new(
            self.emulator
                .as_ref()
                .map_or(&self.program, |qemu| &qemu.path),
        );
        if let Some(qemu) = &self.emulator {
            command.args(["-cpu", &qemu.model]).arg(&self.program);
        }
        if self.options.quiet {
            command.stdout(Stdio::null());
        }
        let (socket, theirs) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(theirs));
        let (child, _clean_up) = uninterrupted(|| {
            let child = Arc::new(Mutex::new(command.spawn()?));
            let shared = child.clone();
            io::Result::Ok((child, CleanUp::new(move || end(&shared))))
        })?;
        Ok(Running {
            child,
            _clean_up,
            socket,
            big_endian: self.big_endian,
            guard: self.options.guard,
            function: String::new(),
            ended: false,
        })
    }
}

impl Running {
    fn encode(&self, words: &[i64]) -> Vec<u8> {
        let bytes = if self.big_endian {
            i64::to_be_bytes
        } else {
            i64::to_le_bytes
        };
        words.iter().copied().flat_map(bytes).collect()
    }

    fn decode(&self, bytes: &[u8]) -> Vec<i64> {
        let word = if self.big_endian {
            i64::from_be_bytes
        } else {
            i64::from_le_bytes
        };
        bytes.as_chunks().0.iter().copied().map(word).collect()
    }

    /// Sends a request with its two numbers and its data, and reads a reply of `length` bytes.
    fn exchange(
        &mut self,
        request: Request,
        [first, second]: [i64; 2],
        data: &[u8],
        length: usize,
    ) -> Result<Vec<u8>> {
        let (head, mut reply) = (
            self.encode(&[request as i64, first, second]),
            vec![0; length],
        );
        let sent = [&head, data]
            .iter()
            .try_for_each(|bytes| self.socket.write_all(bytes));
        if sent
            .and_then(|()| self.socket.read_exact(&mut reply))
            .is_ok()
        {
            return Ok(reply);
        }
        self.ended = true;
        let how = self
            .child
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .wait()
            .map_or_else(|error| format!("was lost: {error}"), ending);
        Err(Error::Crash(format!("@{} {how}", self.function)))
    }
}

fn ending(status: ExitStatus) -> String {
    const SIGILL: i32 = 4;
    const SIGABRT: i32 = 6;
    const SIGBUS: i32 = 7;
    const SIGSEGV: i32 = 11;
    let how = match status.signal() {
        Some(SIGSEGV | SIGBUS) => "went outside its buffers or its stack",
        Some(SIGILL) => "ran an instruction that is illegal there",
        Some(SIGABRT) => "aborted",
        _ => "ended its process",
    };
    format!("{how} ({status})")
}

impl Memory for Running {
    fn is_big_endian(&self) -> bool {
        self.big_endian
    }

    fn place(&mut self, bytes: &[u8]) -> Result<i64> {
        let numbers = [bytes.len() as i64, (self.guard == Guard::After).into()];
        let reply = self.exchange(Request::Place, numbers, bytes, 8)?;
        Ok(self.decode(&reply)[0])
    }

    fn read(&mut self, address: i64, length: usize) -> Result<Cow<'_, [u8]>> {
        let bytes = self.exchange(Request::Read, [address, length as i64], &[], length)?;
        Ok(bytes.into())
    }

    fn run(&mut self, function: usize, frame: &mut [i64]) -> Result<Option<String>> {
        self.time(function, frame).map(|_| None)
    }

    fn time(&mut self, function: usize, frame: &mut [i64]) -> Result<Duration> {
        let (numbers, bytes) = ([function as i64, frame.len() as i64], self.encode(frame));
        let reply = self.exchange(Request::Run, numbers, &bytes, bytes.len() + 8)?;
        let words = self.decode(&reply);
        frame.copy_from_slice(&words[..frame.len()]);
        Ok(Duration::from_nanos(words[frame.len()] as u64))
    }

    fn free(&mut self, address: i64) -> Result<()> {
        self.exchange(Request::Free, [address, 0], &[], 0).map(drop)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        end(&self.child);
    }
}

fn end(child: &Mutex<Child>) {
    let mut child = child.lock().unwrap_or_else(PoisonError::into_inner);
    // It may have ended already.
    let _ = child.kill();
    let _ = child.wait();
}
