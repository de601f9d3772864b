//! Compiles MLIR for one target.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Parser, ValueEnum};
use matrix_runtime::tell;
use matrix_runtime::{files, plan::Executable};
use matrix_tools::{
    compile::{CompileFlags, Result, finish},
    io::{read_input, write_output, write_parts},
};

/// Compiles the contractions in MLIR for a matrix engine, and the rest of each function with them.
#[derive(Parser)]
#[command(name = "matrix-compile", version)]
struct Cli {
    /// MLIR text or bytecode, a kernel in LLVM IR (.ll, .bc), or - for standard input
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
    /// A position-independent object, in ELF or Mach-O
    Obj,
    /// The object as a shared library
    Shared,
    /// A file that matrix-launch and the crate matrix-runtime load without MLIR
    Program,
    /// The C declarations for the object
    Header,
    /// A SPIR-V module, and beside NAME.spv its launch plan NAME.json and any NAME.constants.bin
    Spirv,
    /// A folder of Vulkan plans with different tilings, for matrix-launch --tune
    Candidates,
}

fn main() -> ExitCode {
    matrix_runtime::interrupt::clean_up_on_signals();
    finish(Cli::parse().run())
}

impl Cli {
    fn run(&self) -> Result<()> {
        let compiler = self.flags.compiler()?;
        let (source, name) = read_input(&self.input)?;
        let artifact = self.flags.compile(&compiler, &source, &name)?;
        let bytes = match self.emit {
            Emit::Mlir => artifact.mlir()?.into(),
            Emit::Llvm => artifact.llvm_ir()?.into(),
            Emit::Asm => artifact.assembly()?.into(),
            Emit::Obj => return Ok(write_parts(&self.output, &artifact.object_parts()?)?),
            Emit::Shared => artifact.shared_library()?,
            Emit::Program => artifact.saved()?,
            Emit::Header => artifact.header()?.into(),
            Emit::Spirv if self.output == Path::new("-") => artifact.executable()?.spirv.clone(),
            Emit::Spirv => {
                let executable = artifact.executable_with_reference(&source)?;
                let inputs = self.flags.files_read(&self.input);
                files::spare_inputs(&executable.files_beside(&self.output), &inputs)?;
                return Ok(executable.write(&self.output)?);
            }
            Emit::Candidates => return self.write_candidates(compiler.candidates(&source, &name)?),
        };
        Ok(write_output(&self.output, &bytes)?)
    }

    /// The folder must be new or empty, since the tuner takes every plan in it.
    fn write_candidates(
        &self,
        candidates: impl ExactSizeIterator<Item = matrix_compiler::Result<(String, Executable)>>,
    ) -> Result<()> {
        let (folder, count) = (&self.output, candidates.len());
        let is_taken = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        if folder == Path::new("-") || is_taken {
            return Err("--emit candidates needs -o with a new or empty folder".into());
        }
        let mut compiled = Vec::new();
        for candidate in candidates {
            let (name, executable) = candidate?;
            tell!("[{}/{count}] {name}", compiled.len() + 1);
            compiled.push((folder.join(name + ".spv"), executable));
        }
        fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        Ok(compiled
            .iter()
            .try_for_each(|(path, executable)| executable.write(path))?)
    }
}
