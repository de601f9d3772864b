//! Upstream's reader trusts bytecode, and damage can make it crash, hang or use up all memory.
//! So a tool first has a copy of itself read the bytecode, within limits.

use std::{
    env,
    io::{self, Read, Write},
    process::{self, Command, Stdio},
    thread,
};

use matrix_dialects::melior::ir::operation::{OperationLike, OperationPrintingFlags};
use matrix_dialects::{collect_diagnostics, new_context, parse_module};
use rustix::process::{Resource, Rlimit, setrlimit};

const MAGIC: &[u8] = b"ML\xefR";

/// Tells the copy what it is for.
const TRIAL: &str = "MATRIX_BYTECODE_TRIAL";

/// As much as the library reads with.
const STACK_BYTES: usize = 256 << 20;

/// Fails if the input is bytecode that the reader doesn't survive. It can report any other damage itself.
pub fn try_reading(bytes: &[u8], name: &str) -> Result<(), String> {
    if !bytes.starts_with(MAGIC) {
        return Ok(());
    }
    let trial = || {
        let mut command = Command::new(env::current_exe()?);
        command.args(env::args_os().skip(1)).env(TRIAL, "1");
        let mut copy = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let sent = copy.stdin.take().expect("it is piped").write_all(bytes);
        copy.wait().and_then(|status| sent.map(|()| status))
    };
    match trial() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(format!(
            "{name} is damaged: MLIR's bytecode reader cannot get through it"
        )),
        Err(error) => Err(format!(
            "cannot start the process that tries {name}: {error}"
        )),
    }
}

/// In the copy, reads the bytecode and ends the process.
pub fn serve_trial() -> io::Result<()> {
    if env::var_os(TRIAL).is_none() {
        return Ok(());
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let size = bytes.len() as u64;
    let limits = [
        (Resource::Core, 0),
        (Resource::Cpu, 3 + size / 500_000),
        (Resource::Data, (2 << 30) + 200 * size),
    ];
    for (resource, most) in limits {
        // A limit that is lower already stays.
        let _ = setrlimit(
            resource,
            Rlimit {
                current: Some(most),
                maximum: Some(most),
            },
        );
    }
    let read = move || {
        let context = new_context();
        context.set_allow_unregistered_dialects(true);
        collect_diagnostics(&context, || {
            if let Ok(module) = parse_module(&context, &bytes, "") {
                let flags = OperationPrintingFlags::new()
                    .elide_large_elements_attributes(64)
                    .enable_debug_info(true, false);
                drop(module.as_operation().to_string_with_flags(flags));
            }
        });
        process::exit(0)
    };
    let _: thread::Result<()> = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(read)?
        .join();
    process::exit(1)
}
