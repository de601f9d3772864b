//! A saved program: a shared library, followed by what a caller has to know of it.
//!
//! The system's loader ignores that trailer, so it links the code and maps the weights.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use libloading::Library;
use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::{CALLBACKS, ENTRY, Entry, Exports, LoadOptions, Program};
use crate::machine::Requirements;
use crate::{Error, Result, json};

/// The last bytes of the file. Before them come the description's length and a CRC-32 of all before that.
const MAGIC: &[u8; 8] = b"MATRIXPG";

/// The description in a saved program.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Saved {
    pub version: u32,
    pub requirements: Requirements,
    pub exports: Exports,
}

impl Saved {
    pub const VERSION: u32 = 1;

    /// The file's contents.
    pub fn append_to(&self, mut library: Vec<u8>) -> Vec<u8> {
        let description = serde_json::to_vec(self).expect("it is plain data");
        library.extend(&description);
        library.extend((description.len() as u32).to_le_bytes());
        library.extend(crc32fast::hash(&library).to_le_bytes());
        library.extend(MAGIC);
        library
    }

    /// Whether a file starts as a saved program does. A launch plan doesn't.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; 4];
        File::open(path).is_ok_and(|mut it| std::io::Read::read_exact(&mut it, &mut start).is_ok())
            && start == *b"\x7fELF"
    }

    fn of(file: &[u8]) -> std::result::Result<Self, String> {
        let rest = file
            .strip_suffix(MAGIC)
            .ok_or("this is no saved program, or its end is missing")?;
        let damaged = "the saved program is damaged: its checksum doesn't match";
        let (summed, sum) = rest.split_last_chunk().ok_or(damaged)?;
        let (rest, length) = (summed.split_last_chunk())
            .filter(|_| crc32fast::hash(summed) == u32::from_le_bytes(*sum))
            .ok_or(damaged)?;
        let start = rest
            .len()
            .checked_sub(u32::from_le_bytes(*length) as usize)
            .ok_or(damaged)?;
        let text = String::from_utf8_lossy(&rest[start..]);
        json::parse(&text, "saved program", Self::VERSION).map_err(|error| error.to_string())
    }

    fn check_this_cpu(&self) -> Result<()> {
        let unsuited = |reason| Error::Unsuited {
            device: "this CPU".into(),
            reason: format!("{reason}. Compile the program for this machine"),
        };
        self.requirements.unmet().map(unsuited).map_or(Ok(()), Err)
    }
}

impl Program {
    /// Loads a file that `matrix-compile --emit program` or `Artifact::saved` made.
    ///
    /// It is machine code, so open only what you would also run as a program. It is mapped into memory:
    /// replace it by renaming, and don't write to it while it is loaded.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &LoadOptions::default())
    }

    /// The same, with threads and host functions.
    pub fn open_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        let mut file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: the file doesn't change, as the documentation asks.
        let bytes = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        let saved = Saved::of(&bytes).map_err(|reason| Error::file(path, reason))?;
        saved.check_this_cpu()?;
        if saved.exports.has_state {
            // The loader would share one file's globals among all who open it.
            file = tempfile::tempfile().map_err(Error::io(&std::env::temp_dir()))?;
            file.write_all(&bytes)
                .map_err(Error::io(&std::env::temp_dir()))?;
        }
        let refused =
            |error: libloading::Error| Error::file(path, format!("cannot load the code: {error}"));
        // SAFETY: the checksum shows that this is the library that the description was made for.
        unsafe {
            let library = Library::new(unique_name(&file)).map_err(refused)?;
            let entry = *library.get::<Entry>(ENTRY.as_bytes()).map_err(refused)?;
            let callbacks = *library.get(CALLBACKS.as_bytes()).map_err(refused)?;
            Self::in_process(saved.exports, entry, callbacks, Box::new(library), options)
        }
    }
}

/// A path to the very file that was checked. The loader takes a name that it has seen for the
/// library that had it, so no two loads may spell theirs alike.
fn unique_name(file: &File) -> String {
    static LOADS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    let load = LOADS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let steps = format!("{load:b}").replace('0', "/").replace('1', "./");
    format!("/proc/self/fd/{steps}{}", file.as_raw_fd())
}
