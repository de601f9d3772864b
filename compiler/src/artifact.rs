//! Compiled code, and the forms that it can take.

use std::fmt;

use bytes::Bytes;
use matrix_dialects::{Builder, Failed, Op, run_pipeline};
use matrix_passes::{Choices, MODEL_X86, call_sites::check_stock_export};
use matrix_runtime::{
    cpu::{self, Guard, LoadOptions, ProcessOptions, Saved},
    machine::X86_64,
    plan::Executable,
    vulkan::Device,
};
use melior::ir::Module;
use rand::{SeedableRng, rngs::StdRng};

use crate::{
    Array, Compiler, Diagnostic, Error, Outcome, Program, Result, Signature, Target,
    entry::{accept_offers, add_callbacks, add_entry},
    header,
    interface::Interface,
    jit,
    llvm::{Machine, Output, Safety},
    lowered::Lowered,
    melior, spirv,
};

/// A compiled module. It borrows nothing.
///
/// For a CPU target, each method that gives or loads machine code runs LLVM, so keep its result.
#[derive(Clone)]
pub struct Artifact {
    pub(crate) options: Compiler,
    pub(crate) interface: Interface,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) remarks: Vec<Diagnostic>,
    /// The module in the target's dialect.
    pub(crate) lowered: Lowered,
    pub(crate) backend: Backend,
}

#[derive(Clone)]
pub(crate) enum Backend {
    Cpu(Box<Machine>),
    Vulkan(Box<Executable>),
}

/// Who calls a CPU's code.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    C,
    /// The harness of a child process.
    Child,
    /// The same, on a CPU that lacks some of the instructions.
    Model,
    /// The runtime, in its own process.
    Runtime,
}

impl Artifact {
    pub(crate) fn new(
        options: &Compiler,
        interface: Interface,
        outcomes: Vec<Outcome>,
        lowered: &Module,
        backend: Backend,
    ) -> Self {
        Self {
            options: options.clone(),
            interface,
            outcomes,
            remarks: Vec::new(),
            lowered: Lowered::of(lowered),
            backend,
        }
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.options.target
    }

    /// The public functions that a [`Program`] can call.
    pub fn signatures(&self) -> Vec<Signature> {
        self.interface.signatures()
    }

    /// The function called `name`. Without a name, the only function, or else `@main`.
    pub fn signature(&self, name: Option<&str>) -> Result<&Signature> {
        self.interface.function(name)?.signature()
    }

    /// For each contraction, the instruction that it got or why it got none.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// The remarks and warnings of the compilation.
    pub fn remarks(&self) -> &[Diagnostic] {
        &self.remarks
    }

    /// The last form of the module in MLIR. For a CPU target, stock `mlir-translate` accepts it.
    pub fn mlir(&self) -> Result<String> {
        self.with_lowered(|module| {
            if let Backend::Cpu(machine) = &self.backend {
                machine.lower(module, self.safety())?;
                check_stock_export(Op::of_module(module))?;
            }
            Ok(module.as_operation().to_string())
        })
    }

    /// A CPU target's optimised LLVM IR.
    pub fn llvm_ir(&self) -> Result<String> {
        self.generate(self.machine()?, Output::LlvmIr, Caller::C)
            .map(text)
    }

    /// A CPU target's assembly, or SPIR-V assembly.
    pub fn assembly(&self) -> Result<String> {
        match &self.backend {
            Backend::Cpu(_) => self
                .generate(self.machine()?, Output::Assembly, Caller::C)
                .map(text),
            Backend::Vulkan(code) => spirv::disassemble(&code.spirv).map_err(Error::Internal),
        }
    }

    /// A CPU target's position-independent object. It exports each public function `f` as `_mlir_ciface_f`.
    pub fn object(&self) -> Result<Vec<u8>> {
        self.generate(self.machine()?, Output::Object, Caller::C)
    }

    /// The [`object`](Self::object) as parts to write one after another, which spares a copy of its weights.
    pub fn object_parts(&self) -> Result<Vec<impl AsRef<[u8]> + Send + Sync + use<>>> {
        self.generate_parts(self.machine()?, Output::Object, Caller::C)
    }

    /// The [`object`](Self::object) as a shared library. This needs clang and lld.
    pub fn shared_library(&self) -> Result<Vec<u8>> {
        Ok(cpu::link_shared(
            &self.object()?,
            &self.machine()?.requirements(),
        )?)
    }

    /// A CPU target's code as the file that [`cpu::Program::open`] loads, with no MLIR and no linker.
    /// Making it needs clang and lld.
    pub fn saved(&self) -> Result<Vec<u8>> {
        let machine = self.machine()?.for_saving();
        if machine.is_darwin() {
            return Err(Error::Usage(
                "a saved program is for an ELF system; emit a shared library instead".into(),
            ));
        }
        let description = Saved {
            version: Saved::VERSION,
            requirements: machine.requirements(),
            exports: self.interface.exports(self.options.threads),
        };
        let library = cpu::link_shared(&self.for_runtime(&machine)?, &description.requirements)?;
        Ok(description.append_to(library))
    }

    /// The C declarations for the [`object`](Self::object).
    pub fn header(&self) -> Result<String> {
        self.machine()?;
        Ok(header::write(
            &self.interface,
            self.target(),
            self.options.threads > 1,
        ))
    }

    /// Vulkan's SPIR-V module with its launch plan, to write out or to load with [`Device::load`].
    pub fn executable(&self) -> Result<&Executable> {
        match &self.backend {
            Backend::Vulkan(executable) => Ok(executable),
            Backend::Cpu(_) => Err(Error::Usage(format!(
                "SPIR-V is for the vulkan target, not for {}",
                self.target()
            ))),
        }
    }

    /// Seeded arguments for a function: integers from the whole range, and floats from [-1, 1].
    /// A dynamic size is `size` unless the function's ops fix it.
    pub fn random_arguments(&self, function: &str, size: usize, seed: u64) -> Result<Vec<Array>> {
        let signature = self
            .interface
            .function(Some(function))?
            .with_implied_sizes()?;
        Ok(signature.random_arguments(size, &mut StdRng::seed_from_u64(seed))?)
    }

    /// Makes the code callable: in this process if this CPU runs it, under QEMU or a model if not, and for
    /// Vulkan on the device of [`Device::open`].
    pub fn load(&self) -> Result<Program> {
        self.load_with(&LoadOptions::default())
    }

    /// The same, with threads and host functions for code that runs in this process.
    pub fn load_with(&self, options: &LoadOptions) -> Result<Program> {
        if self.target() == Target::Vulkan {
            return self.load_on(&Device::open()?);
        }
        if self.machine()?.to_check().unmet().is_some() {
            return self.load_in_child(&ProcessOptions::default());
        }
        let exports = self.interface.exports(self.options.threads);
        let code = jit::load(&self.for_runtime(self.machine()?)?, exports, options)?;
        Ok(Program::on_cpu(&self.interface, code))
    }

    /// Makes CPU code callable in a process of its own, where a crash is an error and where it can
    /// print as under `mlir-runner`. This needs clang and lld.
    pub fn load_in_child(&self, options: &ProcessOptions) -> Result<Program> {
        let mut options = options.clone();
        options.threads = options.threads.max(self.options.threads);
        let machine = self.machine()?;
        if !machine.is_for(&X86_64) || machine.is_darwin() || machine.to_check().unmet().is_none() {
            let object = self.generate(machine, Output::Object, Caller::Child)?;
            return link(&object, &self.interface, machine, None, options);
        }
        // QEMU has neither AVX-512 nor AMX, so the same kernels are compiled for the baseline.
        let baseline = Target::X86.machine(Choices::default())?;
        let object = self.generate(&baseline, Output::Object, Caller::Model)?;
        link(
            &object,
            &self.interface,
            &baseline,
            Some(machine.cpu()),
            options,
        )
    }

    /// Makes Vulkan code callable on a device.
    pub fn load_on(&self, device: &Device) -> Result<Program> {
        Program::on_device(&self.interface, device, self.executable()?)
    }

    fn machine(&self) -> Result<&Machine> {
        match &self.backend {
            Backend::Cpu(machine) => Ok(machine),
            Backend::Vulkan(_) => Err(Error::Usage(
                "the vulkan target gives MLIR, SPIR-V and its assembly, but no CPU code".into(),
            )),
        }
    }

    fn safety(&self) -> Safety {
        Safety {
            checks: self.options.checks,
            serialises: self.interface.has_state,
        }
    }

    fn for_runtime(&self, machine: &Machine) -> Result<Vec<u8>> {
        if !self.options.checks {
            return Err(Error::Usage(
                "code without checks could corrupt a Rust program, so it is for C or for a child process".into(),
            ));
        }
        self.generate(machine, Output::Object, Caller::Runtime)
    }

    fn generate(&self, machine: &Machine, output: Output, caller: Caller) -> Result<Vec<u8>> {
        Ok(self.generate_parts(machine, output, caller)?.concat())
    }

    fn generate_parts(
        &self,
        machine: &Machine,
        output: Output,
        caller: Caller,
    ) -> Result<Vec<Bytes>> {
        self.with_lowered(|module| {
            Builder::edit(module, |b, module| {
                if caller == Caller::Runtime {
                    accept_offers(b, module, &self.interface);
                    add_callbacks(b, &self.interface);
                }
                if caller != Caller::C {
                    add_entry(b, module, &self.interface);
                }
            });
            if caller == Caller::Model {
                run_pipeline(module, &MODEL_X86)?;
            }
            machine.lower(module, self.safety())?;
            machine.generate(
                module,
                self.options.level,
                output,
                &self.lowered.constants(),
            )
        })
    }

    pub(crate) fn with_lowered<T: Send>(
        &self,
        work: impl FnOnce(&mut Module) -> std::result::Result<T, Failed> + Send,
    ) -> Result<T> {
        self.lowered.open(work)
    }
}

/// Links an object that has the runtime's entry point into a child process.
pub(crate) fn link(
    object: &[u8],
    interface: &Interface,
    machine: &Machine,
    modelled: Option<&str>,
    mut options: ProcessOptions,
) -> Result<Program> {
    if interface.alignment > 1 {
        options.guard = Guard::Before;
    }
    let code = cpu::Program::link(
        interface.exports(1).functions,
        object,
        &machine.to_check(),
        modelled,
        &options,
    )?;
    Ok(Program::on_cpu(interface, code))
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

impl fmt::Debug for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Artifact").field("target", &self.target()))
            .field("signatures", &self.signatures())
            .field("outcomes", &self.outcomes)
            .finish_non_exhaustive()
    }
}
