//! `mlir-opt`, with the matrix dialects and passes.

use matrix_dialects::{OptDriver, check_source, without_byte_order_mark};
use matrix_runtime::tell;
use matrix_tools::io::{read_input, write_output};
use std::{env, fmt::Write, process::ExitCode};

const HELP: &str = include_str!("matrix-opt-help.txt");

fn main() -> ExitCode {
    matrix_runtime::interrupt::clean_up_on_signals();
    let asks = |flags: &[&str]| {
        env::args_os()
            .skip(1)
            .any(|word| flags.iter().any(|flag| word == *flag))
    };
    let outcome = if asks(&["-h", "-help", "--help"]) {
        print(&help())
    } else if asks(&["-V", "-version", "--version"]) {
        print(concat!("matrix-opt ", env!("CARGO_PKG_VERSION"), "\n"))
    } else {
        run()
    };
    outcome.unwrap_or_else(|message| {
        tell!("matrix-opt: error: {message}");
        ExitCode::FAILURE
    })
}

fn print(text: &str) -> Result<ExitCode, String> {
    write_output("-".as_ref(), text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

fn help() -> String {
    let mut help = HELP.to_owned();
    for pass in matrix_passes::main_passes() {
        let _ = writeln!(help, "  --{:<30} {}", pass.name, pass.summary);
    }
    help
}

fn run() -> Result<ExitCode, String> {
    matrix_passes::register_passes();
    let driver = OptDriver::from_command_line();
    let (source, name) = driver
        .input
        .as_deref()
        .map(read_input)
        .transpose()?
        .unwrap_or_default();
    let source = without_byte_order_mark(&source);
    if let Err(refusal) = check_source(source, &name) {
        tell!("{refusal}");
        return Ok(ExitCode::FAILURE);
    }
    match driver.run(source, &name) {
        Ok(output) => write_output(&driver.output, &output).map(|()| ExitCode::SUCCESS),
        Err(_) => Ok(ExitCode::FAILURE),
    }
}
