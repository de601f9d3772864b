//! The linker and the emulators.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Cpu, ProcessOptions};
use crate::interrupt::uninterrupted;
use crate::{Error, Result};

const HARNESS: &[(&str, &str)] = &[
    ("main.c", include_str!("harness/main.c")),
    ("freestanding.c", include_str!("harness/freestanding.c")),
    ("hosted.c", include_str!("harness/hosted.c")),
    ("runner.c", include_str!("harness/runner.c")),
];

const VECTOR_LENGTHS: [u32; 5] = [128, 256, 512, 1024, 2048];
const USUAL_VECTOR_LENGTH: u32 = 512;

/// What it takes to link and emulate code for another processor.
struct Foreign {
    clang_flags: &'static [&'static str],
    libraries: &'static str,
    architecture: &'static str,
    oldest_qemu: [u32; 2],
    qemu_source: &'static str,
}

fn foreign(cpu: Cpu) -> Option<Foreign> {
    // Older QEMUs run SME, but compute its integer outer products wrongly.
    let arm = |oldest_qemu| Foreign {
        clang_flags: &["--target=aarch64-linux-gnu", "-static", "-lm"],
        libraries: "libc6-dev-arm64-cross libgcc-12-dev-arm64-cross",
        architecture: "aarch64",
        oldest_qemu,
        qemu_source: "conda-forge's qemu-execve-aarch64",
    };
    let power = Foreign {
        clang_flags: &["--target=powerpc64le-linux-gnu", "-static", "-lm"],
        libraries: "libc6-dev-ppc64el-cross libgcc-12-dev-ppc64el-cross",
        architecture: "ppc64le",
        oldest_qemu: [7, 2],
        qemu_source: "Debian's qemu-user",
    };
    match cpu {
        Cpu::Host => None,
        Cpu::ArmSme => Some(arm([10, 0])),
        Cpu::ArmSme2 => Some(arm([10, 1])),
        Cpu::Power10 => Some(power),
        Cpu::Power10BigEndian => Some(Foreign {
            clang_flags: &[
                "--target=powerpc64-linux-gnu",
                "-mabi=elfv2",
                "-mcpu=pwr10",
                "-static",
                "-ffreestanding",
                "-nostdlib",
            ],
            libraries: "",
            architecture: "ppc64",
            ..power
        }),
    }
}

/// Links an object with the harness in `folder`, and returns the program.
pub(super) fn link(
    folder: &Path,
    object: &[u8],
    cpu: Cpu,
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
    let system = foreign(cpu).map_or(&["-lm"][..], |foreign| foreign.clang_flags);
    flags.extend(system.iter().map(|&it| it.into()));
    run_clang(folder, cpu, &flags)
}

/// Makes a shared library of an object. What it doesn't define is looked up when it is loaded.
pub fn link_shared(object: &[u8], cpu: Cpu) -> Result<Vec<u8>> {
    uninterrupted(|| link_in_new_folder(object, cpu))
}

fn link_in_new_folder(object: &[u8], cpu: Cpu) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().map_err(Error::io(&std::env::temp_dir()))?;
    let path = folder.path().join("code.o");
    fs::write(&path, object).map_err(Error::io(&path))?;
    let system = foreign(cpu).map_or(&["-lm"][..], |foreign| foreign.clang_flags);
    let flags = system
        .iter()
        .filter(|&&it| it != "-static")
        .chain(&["-shared", "-Wl,-Bsymbolic-functions"]);
    let library = run_clang(
        folder.path(),
        cpu,
        &Vec::from_iter(flags.map(|&it| it.into())),
    )?;
    fs::read(&library).map_err(Error::io(&library))
}

/// Links `code.o` in `folder`, and returns the output.
fn run_clang(folder: &Path, cpu: Cpu, flags: &[String]) -> Result<PathBuf> {
    let foreign = foreign(cpu);
    let libraries = foreign
        .as_ref()
        .map_or("libc6-dev", |foreign| foreign.libraries);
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
    Err(Error::Tool(match cpu {
        _ if undefined.is_empty() => format!(
            "{} cannot link the code. {advice}\n{}",
            clang.display(),
            complaint.trim()
        ),
        Cpu::Power10BigEndian => {
            format!("big-endian code runs without a C library, so it cannot call {undefined}")
        }
        _ => format!("the code uses what neither it nor the C library defines: {undefined}"),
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
    pub fn find(cpu: Cpu, vector_length: Option<u32>) -> Result<Option<Self>> {
        let is_arm = matches!(cpu, Cpu::ArmSme | Cpu::ArmSme2);
        if vector_length.is_some_and(|bits| !is_arm || !VECTOR_LENGTHS.contains(&bits)) {
            return Err(Error::Argument(format!(
                "only SME has a streaming vector length, which is one of {VECTOR_LENGTHS:?} bits"
            )));
        }
        let Some(foreign) = foreign(cpu).filter(|_| vector_length.is_some() || !cpu.is_host())
        else {
            return Ok(None);
        };
        let (path, [major, minor]) = first_qemu(&foreign)?;
        let bits = vector_length.unwrap_or(USUAL_VECTOR_LENGTH);
        let (model, machine) = if is_arm {
            let model = format!("max,sme_fa64=off,sme-default-vector-length={}", bits / 8);
            (model, format!("{bits}-bit streaming vectors"))
        } else {
            ("power10".into(), "Power10".into())
        };
        let description = format!("QEMU {major}.{minor} ({machine})");
        Ok(Some(Self {
            path,
            model,
            description,
        }))
    }
}

fn first_qemu(foreign: &Foreign) -> Result<(PathBuf, [u32; 2])> {
    let Foreign {
        architecture,
        oldest_qemu,
        qemu_source,
        ..
    } = foreign;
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
