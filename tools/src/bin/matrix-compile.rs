//! Compiles MLIR for one target.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Parser, ValueEnum};
use matrix_tools::{
    compile::{CompileFlags, Result, compile, finish},
    io::{read_input, write_output},
};

/// Compiles the contractions in MLIR for a matrix engine, and the rest of each function with them.
#[derive(Parser)]
#[command(name = "matrix-compile", version)]
struct Cli {
    /// MLIR text or bytecode, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,
    #[command(flatten)]
    flags: CompileFlags,
    /// What to write
    #[arg(long, value_name = "FORM", default_value = "asm")]
    emit: Emit,
    /// Where to write it, or - for standard output
    #[arg(short, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Emit {
    /// MLIR in the target's own dialect
    Mlir,
    /// Optimised LLVM IR
    Llvm,
    /// Assembly, or SPIR-V assembly
    Asm,
    /// A position-independent ELF object
    Obj,
    /// The C declarations for the object
    Header,
    /// A SPIR-V module, and beside NAME.spv its launch plan NAME.json
    Spirv,
}

fn main() -> ExitCode {
    finish(Cli::parse().run())
}

impl Cli {
    fn run(&self) -> Result<()> {
        let compiler = self.flags.compiler()?;
        let (source, name) = read_input(&self.input)?;
        let artifact = compile(&compiler, &source, &name)?;
        let bytes = match self.emit {
            Emit::Mlir => artifact.mlir()?.into(),
            Emit::Llvm => artifact.llvm_ir()?.into(),
            Emit::Asm => artifact.assembly()?.into(),
            Emit::Obj => artifact.object()?,
            Emit::Header => artifact.header()?.into(),
            Emit::Spirv if self.output == Path::new("-") => artifact.executable()?.spirv.clone(),
            Emit::Spirv => return Ok(artifact.executable()?.write(&self.output)?),
        };
        Ok(write_output(&self.output, &bytes)?)
    }
}
