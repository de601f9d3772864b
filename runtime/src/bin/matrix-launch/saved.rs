//! Runs a saved program on this CPU.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use matrix_runtime::{View, cpu::Program, outputs};

use crate::{Cli, Result};

pub fn launch(cli: &Cli, path: &Path) -> Result<()> {
    if cli.reference.is_some() {
        return Err("--reference is for launch plans".into());
    }
    let start = Instant::now();
    let program = Program::open(path)?;
    let load_time = start.elapsed();
    let name = match (&cli.entry, &Vec::from_iter(program.signatures())[..]) {
        (Some(name), _) => name,
        (None, [only]) => &*only.name,
        (None, _) => "main",
    };
    let (function, mut out) = (program.function(name)?, io::stdout());
    let mut arguments = cli.arguments(function.signature())?;
    cli.spare_inputs(function.signature())?;
    if cli.bench {
        writeln!(out, "loaded in {:.2} ms", load_time.as_secs_f64() * 1e3)?;
        writeln!(out, "@{name} on this CPU: {}", function.bench(&arguments)?)?;
    }
    let results = function.call(&mut Vec::from_iter(arguments.iter_mut().map(View::from)))?;
    match &cli.output_dir {
        Some(folder) => outputs::write(folder, function.signature(), &arguments, &results)?,
        None if cli.bench => {}
        None => writeln!(
            out,
            "@{name} ran on this CPU; --output-dir saves its results"
        )?,
    }
    Ok(())
}
