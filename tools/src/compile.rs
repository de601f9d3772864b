//! What `matrix-compile` and `matrix-run` share: the compiler's flags, and how a run ends.

use std::{
    error,
    num::NonZeroU32,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
    value_parser,
};
use matrix_compiler::{Artifact, Compiler, ElementType, Error, OptLevel, Target, Weights};
use matrix_runtime::profile::Profile;
use matrix_runtime::tell;

use crate::{kernels, stages};

pub type Result<T> = std::result::Result<T, Box<dyn error::Error>>;

#[derive(Args)]
pub struct CompileFlags {
    /// The machine to compile for
    #[arg(long, value_parser = PossibleValuesParser::new(Target::ALL.iter().map(|target| target.name())).try_map(|name| name.parse::<Target>()))]
    pub target: Target,
    /// Another triple of the target's architecture, such as arm64-apple-macosx15
    #[arg(long)]
    pub triple: Option<String>,
    /// The CPU, as LLVM names it, such as apple-m4 or sapphirerapids [default: the target's baseline]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// Features to add to the CPU's or take from them, such as +i8mm,-sve
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    features: Option<String>,
    /// For vulkan, a built-in profile (nvidia, ampere, amd, rdna4, intel, alchemist, lavapipe) or a JSON file
    #[arg(long, value_name = "PROFILE")]
    pub device: Option<String>,
    /// A safetensors or GGUF file with the tensors that resources without data and external globals name
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// For vulkan, round the factors of f32 contractions to this type, to reach the matrix units
    #[arg(long, value_name = "TYPE", value_parser = PossibleValuesParser::new(["f16", "bf16"]).map(|name| if name == "f16" { ElementType::F16 } else { ElementType::BF16 }))]
    factors: Option<ElementType>,
    /// For a kernel in LLVM IR, the number of workgroups [default: 1,1,1]
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = kernels::parse_grid)]
    grid: Option<[u32; 3]>,
    /// Fail if a contraction does not use the matrix engine
    #[arg(long)]
    pub require_engine: bool,
    /// Say how each kernel was planned
    #[arg(long)]
    print_plans: bool,
    /// On a CPU, trust the caller's sizes, indices and divisors
    #[arg(long)]
    no_checks: bool,
    /// For --emit program, a declared function that the loading program defines
    #[arg(long = "host-function", value_name = "NAME")]
    host_functions: Vec<String>,
    /// Split large contractions on a CPU among this many threads
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Give each thread at least this many multiplications [default: 4194304]
    #[arg(long, value_name = "N", requires = "threads")]
    products_per_thread: Option<NonZeroU32>,
    /// Block CPU kernels for a first-level data cache of this size [default: the target's usual]
    #[arg(long, value_name = "BYTES")]
    l1_cache: Option<u32>,
    /// The same for the second level
    #[arg(long, value_name = "BYTES")]
    l2_cache: Option<u32>,
    /// How hard LLVM optimises, from 0 to 3 [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = value_parser!(u8).range(0..=3))]
    level: Option<u8>,
    /// List the time of each pass and of LLVM on standard error
    #[arg(long)]
    mlir_timing: bool,
}

impl CompileFlags {
    pub fn compiler(&self) -> Result<Compiler> {
        let mut compiler = Compiler::new(self.target)
            .require_engine(self.require_engine)
            .print_plans(self.print_plans)
            .checks(!self.no_checks)
            .threads(self.threads.into());
        compiler = (self.host_functions.iter()).fold(compiler, Compiler::host_function);
        if let Some(products) = self.products_per_thread {
            compiler = compiler.products_per_thread(products);
        }
        if let Some(bytes) = self.l1_cache {
            compiler = compiler.l1_cache(bytes);
        }
        if let Some(bytes) = self.l2_cache {
            compiler = compiler.l2_cache(bytes);
        }
        if let Some(level) = self.level {
            compiler = compiler.opt_level(
                [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3][usize::from(level)],
            );
        }
        if let Some(element) = self.factors {
            compiler = compiler.factors(element);
        }
        if let Some(triple) = &self.triple {
            compiler = compiler.triple(triple);
        }
        compiler = self.cpu.iter().fold(compiler, Compiler::cpu);
        compiler = self.features.iter().fold(compiler, Compiler::features);
        if let Some(device) = &self.device {
            compiler = compiler.device(Profile::find(device)?);
        }
        if let Some(path) = &self.weights {
            compiler = compiler.weights(Weights::open(path)?);
        }
        Ok(compiler)
    }

    /// The files that compiling a source reads.
    pub fn files_read(&self, source: &Path) -> Vec<PathBuf> {
        let is_file = |device: &&str| !Profile::built_in_names().contains(device);
        let profile = self.device.as_deref().filter(is_file).map(Path::new);
        let source = Some(source).filter(|&source| source != "-");
        let all = [source, profile, self.weights.as_deref()];
        all.into_iter().flatten().map(Into::into).collect()
    }

    /// The grid, if the source of this name is LLVM IR.
    pub fn kernel_grid(&self, name: &str) -> Result<Option<[u32; 3]>> {
        Ok(kernels::grid_for(name, self.grid)?)
    }

    /// Compiles, and shows the remarks.
    pub fn compile(&self, compiler: &Compiler, source: &[u8], name: &str) -> Result<Artifact> {
        stages::follow(self.mlir_timing);
        let artifact = match self.kernel_grid(name)? {
            Some(grid) => compiler.compile_llvm_ir(source, name, grid)?,
            None => compiler.compile_named(source, name)?,
        };
        artifact
            .remarks()
            .iter()
            .for_each(|remark| tell!("{remark}"));
        Ok(artifact)
    }
}

/// Shows a failure, and gives the exit status.
pub fn finish(result: Result<()>) -> ExitCode {
    stages::finish();
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    match error.downcast_ref::<Error>() {
        Some(error) if !error.diagnostics().is_empty() => tell!("{error}"),
        _ => tell!("error: {error}"),
    }
    ExitCode::FAILURE
}
