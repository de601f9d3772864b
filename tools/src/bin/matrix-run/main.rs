//! Compiles MLIR for one target, and runs it.

mod push_constants;
mod report;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::Parser;
use matrix_compiler::{Array, Artifact, Program, Reference, Signature, Target, Weights};
use matrix_runtime::{
    cpu::{Guard, ProcessOptions},
    files, npy, outputs,
    vulkan::Device,
};
use matrix_tools::{
    compile::{CompileFlags, Result, finish},
    io::read_input,
};

/// Compiles MLIR and calls one function: on this machine if it has the engine, and otherwise under QEMU.
#[derive(Parser)]
#[command(name = "matrix-run", version)]
#[command(
    after_help = "Vulkan code is compiled for the device that runs it, unless --device says otherwise. \
    MATRIX_VULKAN_DEVICE=NAME chooses the device, and MATRIX_VULKAN_VALIDATE=1 turns on the validation layer."
)]
struct Cli {
    /// MLIR text or bytecode, a kernel in LLVM IR (.ll, .bc), or - for standard input
    #[arg(default_value = "-")]
    source: PathBuf,
    #[command(flatten)]
    flags: CompileFlags,
    /// The function to call [default: the only one, or main]
    #[arg(short, long, value_name = "NAME")]
    entry: Option<String>,
    /// One for each argument, in order [default: seeded random data]
    #[arg(long = "input", value_name = "X.npy")]
    inputs: Vec<PathBuf>,
    /// For a kernel in LLVM IR, the scalars of its push constants, in order
    #[arg(
        long,
        value_name = "X,Y,...",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    push_constants: Vec<String>,
    /// The size of each dynamic dimension of random data
    #[arg(
        long,
        value_name = "N",
        default_value_t = 64,
        conflicts_with = "inputs"
    )]
    size: usize,
    /// The seed of random data
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,
    /// Write argN.npy for each memref argument and resultN.npy for each result here
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Compare with plain loops on this CPU, and say which instruction did the work
    #[arg(long)]
    check: bool,
    /// Time the function
    #[arg(long)]
    bench: bool,
    /// List the time of each kernel, with its source location
    #[arg(long)]
    profile: bool,
    /// Emulate SME at this streaming vector length: 128, 256, 512, 1024 or 2048 [default: 512]
    #[arg(long, value_name = "BITS")]
    vector_length: Option<u32>,
}

fn main() -> ExitCode {
    matrix_runtime::interrupt::clean_up_on_signals();
    finish(Cli::parse().run())
}

impl Cli {
    fn run(&self) -> Result<()> {
        let (source, name) = read_input(&self.source)?;
        if self.check && self.flags.kernel_grid(&name)?.is_some() {
            Err(
                "a kernel in LLVM IR has no reference for --check; --output-dir saves its buffers",
            )?;
        }
        if !self.push_constants.is_empty() && self.flags.kernel_grid(&name)?.is_none() {
            Err("--push-constants is for kernels in LLVM IR; give scalar arguments with --input")?;
        }
        let mut compiler = self.flags.compiler()?;
        let device = (self.flags.target == Target::Vulkan)
            .then(Device::open)
            .transpose()?;
        if let Some(device) = device.as_ref().filter(|_| self.flags.device.is_none()) {
            compiler = compiler.device(device.profile().clone());
        }
        let artifact = self.flags.compile(&compiler, &source, &name)?;
        let signature = artifact.signature(self.entry.as_deref())?;
        let function = &signature.name;
        let before = self.arguments(&artifact, signature)?;
        if let Some(folder) = &self.output_dir {
            let inputs = [self.flags.files_read(&self.source), self.inputs.clone()].concat();
            files::spare_inputs(&outputs::paths(folder, signature), &inputs)?;
        }
        let program = self.load(&artifact, device.clone())?;
        let mut after = before.clone();
        let results = program.call(function, &mut after)?;
        // Before the checks, since a wrong result is worth looking at.
        if let Some(folder) = &self.output_dir {
            outputs::write(folder, signature, &after, &results)?;
        }

        let mut out = io::stdout();
        if self.output_dir.is_none() && !self.check && !self.bench && !self.profile {
            report::results(&mut out, &program, signature, &results)?;
        }
        if self.check {
            report::instructions(&mut out, &artifact)?;
            let source = compiler.source_for_reference(&source, &name)?;
            let reference = match &self.flags.weights {
                Some(path) => Reference::with_weights(&source, &name, &Weights::open(path)?)?,
                None => Reference::new(&source, &name)?,
            };
            let agreement =
                reference.check_loaded(&program, function, &before, &after, &results)?;
            report::agreement(&mut out, &program, function, agreement)?;
        }
        if let Some(device) = device.as_ref().filter(|_| self.bench && !self.check) {
            let executable = artifact.executable_with_reference(&source)?;
            writeln!(
                out,
                "{}",
                device.check_against_reference(&executable, function, &before)?
            )?;
        }
        if self.bench {
            let (timing, machine) = (program.bench(function, &before)?, program.machine());
            let caveat = report::caveat(&program);
            writeln!(out, "@{function} on {machine}: {timing}{caveat}")?;
        }
        if self.profile {
            let times = match &device {
                Some(device) => artifact.profile_on(device, function, &before)?,
                None => artifact.profile(function, &before, &self.process_options())?,
            };
            report::kernel_times(&mut out, &program, function, &times)?;
        }
        Ok(())
    }

    fn arguments(&self, artifact: &Artifact, signature: &Signature) -> Result<Vec<Array>> {
        if self.inputs.is_empty() && self.push_constants.is_empty() {
            return Ok(artifact.random_arguments(&signature.name, self.size, self.seed)?);
        }
        let pushed = push_constants::parse(&self.push_constants, signature, self.inputs.len())?;
        signature.check_count(self.inputs.len() + pushed.len())?;
        let files = self.inputs.iter().zip(&signature.arguments);
        let read = files.map(|(path, parameter)| Ok(npy::read(path, parameter.element)?));
        read.chain(pushed.into_iter().map(Ok)).collect()
    }

    fn process_options(&self) -> ProcessOptions {
        let mut options = ProcessOptions::default();
        options.vector_length = self.vector_length;
        if self.bench || self.profile {
            // Buffers that end at a guard page would be timed at an unusual alignment.
            options.guard = Guard::Before;
        }
        options
    }

    fn load(&self, artifact: &Artifact, device: Option<Device>) -> Result<Program> {
        Ok(match device {
            Some(_) if self.vector_length.is_some() => {
                Err("only SME has a streaming vector length")?
            }
            Some(device) => artifact.load_on(&device)?,
            None => artifact.load_in_child(&self.process_options())?,
        })
    }
}
