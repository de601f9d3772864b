//! Where a tool reads and writes. The path `-` is standard input or output.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    path::Path,
};

use crate::bytecode;

/// The bytes of the input, and what diagnostics call it.
pub fn read_input(path: &Path) -> Result<(Vec<u8>, String), String> {
    bytecode::serve_trial().map_err(|error| error.to_string())?;
    let (bytes, name) = if path == "-" {
        let mut bytes = Vec::new();
        (
            io::stdin().read_to_end(&mut bytes).map(|_| bytes),
            "<stdin>".to_owned(),
        )
    } else {
        (fs::read(path), path.display().to_string())
    };
    let bytes = bytes.map_err(|error| format!("cannot read {name}: {error}"))?;
    bytecode::try_reading(&bytes, &name)?;
    Ok((bytes, name))
}

/// Writes the whole output, or leaves an existing file as it was.
pub fn write_output(path: &Path, bytes: &[u8]) -> Result<(), String> {
    write_parts(path, &[bytes])
}

/// The same for an output that is several parts, one after another.
pub fn write_parts(path: &Path, parts: &[impl AsRef<[u8]>]) -> Result<(), String> {
    if path != "-" {
        return matrix_runtime::files::write_parts(path, parts).map_err(|error| error.to_string());
    }
    let mut output = io::stdout().lock();
    let written = parts
        .iter()
        .try_for_each(|it| output.write_all(it.as_ref()));
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}
