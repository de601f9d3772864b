//! The linker and the emulators.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::ProcessOptions;
use crate::interrupt::uninterrupted;
use crate::machine::{Qemu, Requirements, Variant};
use crate::{Error, Result};

const HARNESS: &[(&str, &str)] = &[
    ("amx.c", include_str!("harness/amx.c")),
    ("main.c", include_str!("harness/main.c")),
    ("freestanding.c", include_str!("harness/freestanding.c")),
    ("hosted.c", include_str!("harness/hosted.c")),
    ("runner.c", include_str!("harness/runner.c")),
];

const VECTOR_LENGTHS: [u32; 5] = [128, 256, 512, 1024, 2048];

fn variant(code: &Requirements) -> Result<&'static Variant> {
    let unknown = || Error::Argument(format!("no target has the triple {}", code.triple));
    Ok(code.architecture().ok_or_else(unknown)?.1)
}

/// Clang's flags for Linux on the code's architecture.
fn system_flags(code: &Requirements) -> Result<Vec<String>> {
    let variant = variant(code)?;
    let own = (!code.is_native()).then(|| format!("--target={}-linux-gnu", variant.spellings[0]));
    let libraries = variant.libraries.err().unwrap_or(&["-lm"]);
    Ok(own
        .into_iter()
        .chain(libraries.iter().map(|&it| it.into()))
        .collect())
}

/// Links an object with the harness in `folder`, and returns the program.
pub(super) fn link(
    folder: &Path,
    object: &[u8],
    code: &Requirements,
    is_modelled: bool,
    options: &ProcessOptions,
) -> Result<PathBuf> {
    let sources = HARNESS.iter().map(|(name, text)| (*name, text.as_bytes()));
    for (name, bytes) in sources.chain([("code.o", object)]) {
        let path = folder.join(name);
        fs::write(&path, bytes).map_err(Error::io(&path))?;
    }
    let mut flags = vec![
        "-w".into(),
        "main.c".into(),
        format!("-DTHREADS={}", options.threads.max(1)),
    ];
    let guards = [
        "-DGUARD_HEAP",
        "-Wl,--wrap=malloc,--wrap=calloc,--wrap=free",
    ];
    flags.extend(
        guards
            .into_iter()
            .filter(|_| options.guard_heap)
            .map(String::from),
    );
    flags.extend(system_flags(code)?);
    flags.extend((!code.is_native()).then(|| "-static".into()));
    flags.extend(
        ["-DMODEL", "-O1", "-fno-strict-aliasing"]
            .into_iter()
            .filter(|_| is_modelled)
            .map(String::from),
    );
    run_clang(folder, code, &flags)
}

/// Makes a shared library of an object. What it doesn't define is looked up when it is loaded.
pub fn link_shared(object: &[u8], code: &Requirements) -> Result<Vec<u8>> {
    uninterrupted(|| link_in_new_folder(object, code))
}

fn link_in_new_folder(object: &[u8], code: &Requirements) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
    let path = folder.path().join("code.o");
    fs::write(&path, object).map_err(Error::io(&path))?;
    let without_libraries = [format!("--target={}", code.triple), "-nostdlib".into()];
    let mut flags = match code.triple.contains("linux-gnu") {
        true => system_flags(code)?,
        false => without_libraries.into(),
    };
    let shared = match code.is_darwin() {
        true => [
            "-dynamiclib",
            "-Wl,-undefined,dynamic_lookup,-install_name,@rpath/libmatrix.dylib",
        ],
        false => ["-shared", "-Wl,-Bsymbolic-functions"],
    };
    flags.extend(shared.map(String::from));
    let library = run_clang(folder.path(), code, &flags)?;
    fs::read(&library).map_err(Error::io(&library))
}

/// Links `code.o` in `folder`, and returns the output.
fn run_clang(folder: &Path, code: &Requirements, flags: &[String]) -> Result<PathBuf> {
    let packages = variant(code)?.libraries;
    let libraries = if code.is_native() {
        "libc6-dev"
    } else {
        packages.unwrap_or_default()
    };
    let advice =
        format!("`make setup` installs what is needed: on Debian, clang-22 lld-22 {libraries}");
    let clang = (["clang-22", "clang"]
        .iter()
        .find_map(|name| which::which(name).ok()))
    .ok_or_else(|| {
        Error::Tool(format!(
            "clang links the code, and is not on PATH. {advice}"
        ))
    })?;
    let output = Command::new(&clang)
        .current_dir(folder)
        .env("TMPDIR", ".")
        .args(["-fuse-ld=lld", "-o", "program", "code.o"])
        .args(flags)
        .output()
        .map_err(Error::io(&clang))?;
    if output.status.success() {
        return Ok(folder.join("program"));
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let undefined = complaint
        .lines()
        .filter_map(|line| Some(line.split_once("undefined symbol: ")?.1));
    let undefined = undefined.collect::<Vec<_>>().join(", ");
    Err(Error::Tool(match packages {
        _ if undefined.is_empty() => format!(
            "{} cannot link the code. {advice}\n{}",
            clang.display(),
            complaint.trim()
        ),
        Err(_) => {
            format!("big-endian code runs without a C library, so it cannot call {undefined}")
        }
        Ok(_) => format!("the code uses what neither it nor the C library defines: {undefined}"),
    }))
}

/// A QEMU, set up for one processor.
pub(super) struct Emulator {
    pub path: PathBuf,
    pub model: String,
    pub description: String,
}

impl Emulator {
    /// The first on PATH that is new enough, or `None` where this machine runs the code itself.
    pub fn find(code: &Requirements, vector_length: Option<u32>) -> Result<Option<Self>> {
        if vector_length.is_some_and(|bits| !code.needs("sme") || !VECTOR_LENGTHS.contains(&bits)) {
            return Err(Error::Argument(format!(
                "only SME has a streaming vector length, which is one of {VECTOR_LENGTHS:?} bits"
            )));
        }
        let Some((architecture, variant)) = code.architecture().filter(|_| !code.is_darwin())
        else {
            return Err(Error::Argument(format!(
                "code for {} can't run here; without a triple it is compiled for Linux",
                code.triple
            )));
        };
        if vector_length.is_none() && code.unmet().is_none() {
            return Ok(None);
        }
        let qemu = (architecture.emulator)(code, vector_length);
        let (path, [major, minor]) = first_qemu(variant.qemu, &qemu)?;
        Ok(Some(Self {
            path,
            description: format!("QEMU {major}.{minor} ({})", qemu.description),
            model: qemu.model,
        }))
    }
}

fn first_qemu(architecture: &str, qemu: &Qemu) -> Result<(PathBuf, [u32; 2])> {
    let (oldest_qemu, qemu_source) = (&qemu.oldest, qemu.source);
    let names = ["qemu", "qemu-execve"].map(|stem| format!("{stem}-{architecture}"));
    let mut too_old = String::new();
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        for path in names.iter().map(|name| folder.join(name)) {
            match qemu_version(&path) {
                Some(version) if version >= *oldest_qemu => return Ok((path, version)),
                Some([major, minor]) if too_old.is_empty() => {
                    too_old = format!(" ({} is {major}.{minor})", path.display())
                }
                _ => {}
            }
        }
    }
    let ([major, minor], names) = (oldest_qemu, names.join(" or "));
    Err(Error::Tool(format!(
        "this code needs QEMU {major}.{minor} or newer, and PATH has no such {names}{too_old}. \
         Install {qemu_source}; `make setup` does so, for commands run by scripts/with-tools"
    )))
}

fn qemu_version(path: &Path) -> Option<[u32; 2]> {
    let output = Command::new(path.is_file().then_some(path)?)
        .arg("--version")
        .output()
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text
        .split_once("version ")?
        .1
        .split(|c: char| !c.is_ascii_digit());
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}
