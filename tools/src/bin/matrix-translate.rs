//! Translates between MLIR, LLVM IR and SPIR-V.

use clap::{Args, Parser};
use matrix_compiler::{export_llvm_text, import_llvm, llvm, spirv};
use matrix_dialects::{
    Failed, collect_diagnostics, melior::Context, new_context, parse_module, print_module,
};
use matrix_runtime::tell;
use matrix_tools::io::{read_input, write_output};
use std::{env, ffi::OsString, path::PathBuf, process::ExitCode};

/// Translates between MLIR, LLVM IR and SPIR-V. A flag takes one dash or two.
#[derive(Parser)]
#[command(name = "matrix-translate", version)]
struct Arguments {
    /// The file to read, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    /// Write here instead of to standard output
    #[arg(
        short,
        value_name = "FILE",
        default_value = "-",
        hide_default_value = true
    )]
    output: PathBuf,
    #[command(flatten)]
    translation: Translation,
    /// The SPIR-V extensions to allow, as for llc: +NAME, -NAME or all [default: all]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["mlir_to_llvmir", "import_llvm", "serialize_spirv"])]
    spirv_ext: Option<llvm::Extensions>,
    /// Treat each part between '// -----' lines as a file of its own
    #[arg(long)]
    split_input_file: bool,
    /// Accept ops and attributes of unknown dialects
    #[arg(long)]
    allow_unregistered_dialect: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Translation {
    /// From the llvm dialect, with any CPU target's own ops, to LLVM IR
    #[arg(long)]
    mlir_to_llvmir: bool,
    /// From LLVM IR, as text or bitcode, to those dialects
    #[arg(long)]
    import_llvm: bool,
    /// From compute kernels in LLVM IR to a SPIR-V binary for Vulkan
    #[arg(long)]
    llvmir_to_spirv: bool,
    /// From a spirv.module to a SPIR-V binary
    #[arg(long)]
    serialize_spirv: bool,
}

impl Arguments {
    fn run(&self, context: &Context, source: &[u8], name: &str) -> Result<Vec<u8>, Failed> {
        if self.translation.llvmir_to_spirv {
            return kernels_to_spirv(source, name, self.spirv_ext.clone().unwrap_or_default());
        }
        if self.translation.import_llvm {
            return Ok(print_module(&import_llvm(context, source, name)?));
        }
        let mut module = parse_module(context, source, name)?;
        match self.translation.serialize_spirv {
            true => spirv::serialize(&module),
            false => export_llvm_text(&mut module).map(String::into_bytes),
        }
    }
}

fn kernels_to_spirv(
    source: &[u8],
    name: &str,
    extensions: llvm::Extensions,
) -> Result<Vec<u8>, Failed> {
    let kernels = llvm::Kernels::translate(source, name, extensions).map_err(|error| {
        tell!("{error}");
        Failed
    })?;
    kernels
        .warnings(None)
        .iter()
        .for_each(|warning| tell!("{warning}"));
    Ok(kernels.spirv().to_vec())
}

const SPLIT_MARKER: &[u8] = b"// -----";

fn main() -> ExitCode {
    matrix_runtime::interrupt::clean_up_on_signals();
    translate(&Arguments::parse_from(env::args_os().map(with_two_dashes))).unwrap_or_else(
        |message| {
            tell!("matrix-translate: error: {message}");
            ExitCode::FAILURE
        },
    )
}

fn with_two_dashes(word: OsString) -> OsString {
    let command = <Arguments as clap::CommandFactory>::command();
    let mut flags = command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .chain(["help", "version"]);
    match word.to_str().and_then(|word| word.strip_prefix('-')) {
        Some(flag) if flags.any(|known| Some(known) == flag.split('=').next()) => {
            format!("--{flag}").into()
        }
        _ => word,
    }
}

fn translate(arguments: &Arguments) -> Result<ExitCode, String> {
    let (source, name) = read_input(&arguments.input)?;
    let parts = if arguments.split_input_file {
        split(&source)
    } else {
        vec![source]
    };
    let mut outputs = Vec::new();
    for part in &parts {
        let context = new_context();
        context.set_allow_unregistered_dialects(arguments.allow_unregistered_dialect);
        let (output, diagnostics) =
            collect_diagnostics(&context, || arguments.run(&context, part, &name));
        diagnostics
            .iter()
            .for_each(|diagnostic| tell!("{diagnostic}"));
        outputs.extend(output);
    }
    if outputs.len() < parts.len() {
        return Ok(ExitCode::FAILURE);
    }
    write_output(&arguments.output, &outputs.concat()).map(|()| ExitCode::SUCCESS)
}

/// Each part starts with blank lines, so that its own keep their numbers.
fn split(source: &[u8]) -> Vec<Vec<u8>> {
    let (mut parts, mut part) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(source.split_inclusive(|&byte| byte == b'\n')) {
        if line.trim_ascii().ends_with(SPLIT_MARKER) {
            parts.push(std::mem::replace(&mut part, vec![b'\n'; number]));
        } else {
            part.extend(line);
        }
    }
    parts.push(part);
    parts
}
