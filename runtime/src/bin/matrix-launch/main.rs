//! Runs a launch plan on a Vulkan device, or a saved program on this CPU.

mod saved;
mod tune;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgGroup, Parser};
use matrix_runtime::cpu::Saved;
use matrix_runtime::plan::Executable;
use matrix_runtime::profile::Profile;
use matrix_runtime::tell;
use matrix_runtime::vulkan::{Device, Expectation, Program};
use matrix_runtime::{Array, Signature, files, npy, outputs};
use rand::SeedableRng;
use rand::rngs::StdRng;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs, times and tunes what `matrix-compile` wrote with `--emit spirv` or `--emit program`. It needs no MLIR.
#[derive(Parser)]
#[command(version, group = ArgGroup::new("job").required(true).multiple(true))]
#[command(
    after_help = "MATRIX_VULKAN_DEVICE=NAME chooses the device, and MATRIX_VULKAN_VALIDATE=1 turns on the validation layer."
)]
struct Cli {
    /// The launch plan or the saved program
    #[arg(group = "job", conflicts_with_all = ["tune", "write_profile"])]
    plan: Option<PathBuf>,
    /// The function to call, if there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// One for each argument, in order [default: random data]
    #[arg(long = "input", value_name = "X.npy")]
    inputs: Vec<PathBuf>,
    /// The size of each dynamic dimension of random data
    #[arg(
        long,
        value_name = "N",
        default_value_t = 64,
        conflicts_with = "inputs"
    )]
    size: usize,
    /// Write argN.npy and resultN.npy here
    #[arg(long, value_name = "DIR", requires = "plan")]
    output_dir: Option<PathBuf>,
    /// Check the function against the plan's reference, and time it on the device and by the host's clock
    #[arg(long, requires = "plan")]
    bench: bool,
    /// Check the function against another plan of it instead
    #[arg(long, value_name = "PLAN", requires = "plan")]
    reference: Option<PathBuf>,
    /// Check and time every plan that `matrix-compile --emit candidates` wrote into a folder
    #[arg(long, value_name = "DIR", group = "job")]
    tune: Option<PathBuf>,
    /// Write the device's profile, with the winner of --tune
    #[arg(long, value_name = "FILE", group = "job")]
    write_profile: Option<PathBuf>,
    /// Add to this profile instead of the device's own
    #[arg(long, value_name = "PROFILE", requires = "write_profile")]
    profile: Option<String>,
}

fn main() -> ExitCode {
    matrix_runtime::interrupt::clean_up_on_signals();
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let message = error.to_string();
            // A message from compiled code says "error" itself, after its position.
            tell!(
                "{}{message}",
                if message.contains("error: ") {
                    ""
                } else {
                    "error: "
                }
            );
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(&self) -> Result<()> {
        if let Some(plan) = &self.plan {
            return match Saved::is_at(plan) {
                true => saved::launch(self, plan),
                false => self.launch(plan),
            };
        }
        let device = Device::open()?;
        let mut profile = self
            .profile
            .as_deref()
            .map_or_else(|| Ok(device.profile().clone()), Profile::find)?;
        if let Some(folder) = &self.tune {
            profile.prefer(tune::best(self, &device, folder)?);
        }
        Ok(self
            .write_profile
            .as_ref()
            .map_or(Ok(()), |path| files::write(path, profile.to_json()))?)
    }

    fn launch(&self, plan: &Path) -> Result<()> {
        let executable = Executable::read(plan)?;
        let signature = &executable.plan.function(self.entry.as_deref())?.signature;
        let mut arguments = self.arguments(signature)?;
        self.spare_inputs(signature)?;
        let device = Device::open()?;
        let program = device.load(&executable)?;
        let mut out = io::stdout();
        if let Some(path) = &self.reference {
            Expectation::new(&load(&device, path)?, &signature.name, &arguments)?
                .check(&program)?;
            writeln!(out, "@{} agrees with {}", signature.name, path.display())?;
        } else if self.bench {
            let verdict =
                device.check_against_reference(&executable, &signature.name, &arguments)?;
            writeln!(out, "{verdict}")?;
        }
        if self.bench {
            let timing = program.bench(&signature.name, &arguments)?;
            writeln!(
                out,
                "@{} on {}: {timing}",
                signature.name,
                device.profile().name
            )?;
        }
        let results = program.run(&signature.name, &mut arguments)?;
        match &self.output_dir {
            Some(folder) => outputs::write(folder, signature, &arguments, &results)?,
            None if self.bench || self.reference.is_some() => {}
            None => writeln!(
                out,
                "@{} ran on {}; --output-dir saves its results",
                signature.name,
                device.profile().name
            )?,
        }
        Ok(())
    }

    fn spare_inputs(&self, signature: &Signature) -> Result<()> {
        let inputs = Vec::from_iter(self.inputs.iter().chain(&self.plan).chain(&self.reference));
        let spare =
            |folder: &PathBuf| files::spare_inputs(&outputs::paths(folder, signature), &inputs);
        Ok(self.output_dir.iter().try_for_each(spare)?)
    }

    fn arguments(&self, signature: &Signature) -> Result<Vec<Array>> {
        if self.inputs.is_empty() {
            return Ok(signature.random_arguments(self.size, &mut StdRng::seed_from_u64(0))?);
        }
        signature.check_count(self.inputs.len())?;
        let read = self
            .inputs
            .iter()
            .zip(&signature.arguments)
            .map(|(path, x)| npy::read(path, x.element));
        let arguments = read.collect::<matrix_runtime::Result<Vec<_>>>()?;
        signature.check(&arguments)?;
        Ok(arguments)
    }
}

fn load(device: &Device, plan: &Path) -> matrix_runtime::Result<Program> {
    device.load(&Executable::read(plan)?)
}
