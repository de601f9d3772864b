//! The options of a compilation, and its first half: from source to the target's dialect.

use std::num::NonZeroU32;

use matrix_dialects::{Failed, Op, collect_diagnostics, limits, run_pipeline, stages::stage};
use matrix_passes::{Choices, LOWER_CONTRACTIONS, contraction::take_outcomes, option};
use matrix_runtime::profile::Profile;
use melior::{Context, ir::Module};

use crate::{
    Artifact, ElementType, Error, OptLevel, Result, Target, Weights,
    artifact::Backend,
    interface::Interface,
    llvm::Machine,
    melior,
    session::{bytecode, with_module},
};

/// What to compile for, and how.
///
/// ```
/// use matrix_compiler::{Compiler, Error, Target};
///
/// let error = Compiler::new(Target::ArmSme).compile_named("func.func @f(", "f.mlir").unwrap_err();
/// assert!(matches!(error, Error::Invalid(_)));
/// assert!(error.to_string().starts_with("f.mlir:1:13: error: "));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Compiler {
    pub(crate) target: Target,
    choices: Choices,
    pub(crate) device: Option<Profile>,
    pub(crate) require_engine: bool,
    pub(crate) checks: bool,
    host_functions: Vec<String>,
    /// Whether Vulkan contractions take the plain kernel, to be a reference for the others.
    pub(crate) plain_kernels: bool,
    pub(crate) factors: Option<ElementType>,
    pub(crate) prints_plans: bool,
    pub(crate) threads: usize,
    products_per_thread: Option<NonZeroU32>,
    cache_bytes: [Option<u32>; 2],
    pub(crate) level: OptLevel,
    pub(crate) weights: Option<Weights>,
}

impl Compiler {
    /// A compiler that optimises, and makes code for one thread.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            choices: Choices::default(),
            device: None,
            require_engine: false,
            checks: true,
            host_functions: Vec::new(),
            plain_kernels: false,
            factors: None,
            prints_plans: false,
            threads: 1,
            products_per_thread: None,
            cache_bytes: [None; 2],
            level: OptLevel::default(),
            weights: None,
        }
    }

    /// Another LLVM triple of a CPU target's architecture, such as `powerpc64-unknown-linux-gnu`.
    /// A module that states a triple gets that without asking, and may not contradict this one.
    pub fn triple(mut self, triple: impl Into<String>) -> Self {
        self.choices.triple = Some(triple.into());
        self
    }

    /// The CPU that the code is for, as LLVM names it, such as `apple-m4` or `sapphirerapids`.
    /// Only its instructions are used. The default is the target's baseline.
    pub fn cpu(mut self, name: impl Into<String>) -> Self {
        self.choices.cpu = Some(name.into());
        self
    }

    /// Features to add to the CPU's or take from them, as LLVM spells them: `+i8mm,-sve`.
    pub fn features(mut self, changes: impl Into<String>) -> Self {
        self.choices.features = Some(changes.into());
        self
    }

    /// The device that Vulkan code is for. The default is the built-in profile `nvidia`.
    pub fn device(self, device: Profile) -> Self {
        let device = Some(device);
        Self { device, ..self }
    }

    /// Adds a remark for each kernel that says how it was planned. The words may change in any release.
    pub fn print_plans(self, prints_plans: bool) -> Self {
        Self {
            prints_plans,
            ..self
        }
    }

    /// On Vulkan, rounds the factors of `f32` linalg contractions to `f16` or `bf16`, so that they
    /// reach the matrix units. The sums stay in `f32`.
    pub fn factors(self, element: ElementType) -> Self {
        let factors = Some(element);
        Self { factors, ..self }
    }

    /// Makes it an error, not a remark, that a contraction does not use the matrix engine.
    pub fn require_engine(self, require_engine: bool) -> Self {
        Self {
            require_engine,
            ..self
        }
    }

    /// Whether CPU code checks its sizes, indices and divisions, as it does by default.
    /// Without the checks it can't be loaded into this process, or saved.
    pub fn checks(self, checks: bool) -> Self {
        Self { checks, ..self }
    }

    /// Says that the host defines a function which the module only declares.
    /// [`LoadOptions::host_function`](crate::LoadOptions::host_function) gives the definition.
    pub fn host_function(mut self, name: impl Into<String>) -> Self {
        self.host_functions.push(name.into());
        self
    }

    /// With more than one, CPU code splits large contractions through `matrix_parallel_for`, and a
    /// [`Program`](crate::Program) runs the parts on this many threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The fewest multiplications that are worth a thread. The default, 2²², suits a pool whose
    /// threads sleep between calls.
    pub fn products_per_thread(mut self, products: NonZeroU32) -> Self {
        self.products_per_thread = Some(products);
        self
    }

    /// The size of a core's first-level data cache, which CPU kernels are blocked for.
    pub fn l1_cache(mut self, bytes: u32) -> Self {
        self.cache_bytes[0] = Some(bytes);
        self
    }

    /// The size of a core's second-level cache, which CPU kernels are blocked for.
    pub fn l2_cache(mut self, bytes: u32) -> Self {
        self.cache_bytes[1] = Some(bytes);
        self
    }

    /// How hard LLVM optimises CPU code.
    pub fn opt_level(self, level: OptLevel) -> Self {
        Self { level, ..self }
    }

    /// Binds each `dense_resource` without data, and each external global, to the tensor of its
    /// name in a file. They are then constants.
    pub fn weights(self, weights: Weights) -> Self {
        let weights = Some(weights);
        Self { weights, ..self }
    }

    /// Compiles MLIR text or bytecode.
    pub fn compile(&self, source: impl AsRef<[u8]>) -> Result<Artifact> {
        self.compile_named(source, "<source>")
    }

    /// The same, with the file name that diagnostics give.
    pub fn compile_named(&self, source: impl AsRef<[u8]>, name: &str) -> Result<Artifact> {
        let machine = self.machine()?;
        let (artifact, remarks) = with_module(source.as_ref(), name, |module| {
            self.weights
                .iter()
                .try_for_each(|it| stage("bind weights", || it.bind(module)))?;
            match machine {
                Some(machine) => self.lower_for_cpu(module, machine),
                None => self.lower_for_vulkan(module),
            }
        })?;
        Ok(Artifact {
            remarks,
            ..artifact
        })
    }

    /// Compiles a module of the caller's own context, and changes neither.
    ///
    /// ```
    /// use matrix_compiler::melior::{Context, dialect::DialectRegistry, ir::Module};
    /// use matrix_compiler::{Compiler, Target, register_dialects};
    ///
    /// let registry = DialectRegistry::new();
    /// register_dialects(&registry);
    /// let context = Context::new_with_registry(&registry, false);
    /// let module = Module::parse(&context, "func.func @nothing() { return }").unwrap();
    /// let artifact = Compiler::new(Target::PpcMma).compile_module(&context, &module)?;
    /// assert!(artifact.object()?.starts_with(b"\x7fELF"));
    /// # Ok::<(), matrix_compiler::Error>(())
    /// ```
    pub fn compile_module(&self, context: &Context, module: &Module) -> Result<Artifact> {
        if module.context() != *context {
            return Err(Error::Usage("the module belongs to another context".into()));
        }
        let root = Op::of_module(module);
        match collect_diagnostics(context, || limits::check(root).and_then(|()| root.verify())) {
            (Ok(()), _) => self.compile(bytecode(module)).map_err(|error| {
                match (&error, root.walk().into_iter().find(|op| !op.is_registered())) {
                    (Error::Invalid(_), Some(unknown)) => Error::Usage(format!(
                        "the module's context doesn't know '{}'; make it from a registry that `register_dialects` has filled",
                        unknown.name()
                    )),
                    _ => error,
                }
            }),
            (Err(Failed), diagnostics) => Err(Error::Invalid(diagnostics)),
        }
    }

    /// `None` for Vulkan.
    pub(crate) fn machine(&self) -> Result<Option<Machine>> {
        let misplaced = |option| {
            Err(Error::Usage(format!(
                "the target {} takes no {option}",
                self.target
            )))
        };
        match self.target {
            Target::Vulkan if self.choices.triple.is_some() => misplaced("triple"),
            Target::Vulkan if self.choices != Choices::default() => misplaced("CPU or features"),
            Target::Vulkan if self.threads > 1 => misplaced("thread count"),
            Target::Vulkan if self.cache_bytes != [None; 2] => misplaced("cache size"),
            Target::Vulkan if !self.host_functions.is_empty() => misplaced("host function"),
            Target::Vulkan if !self.checks => misplaced("option to drop its checks"),
            Target::Vulkan => Ok(None),
            _ if self.device.is_some() => misplaced("device"),
            _ if self.factors.is_some() => misplaced("type for factors"),
            cpu => (Machine::new(cpu.name(), self.choices.clone()).map(Some)).map_err(Error::Usage),
        }
    }

    fn lower_for_cpu(
        &self,
        module: &mut Module,
        machine: Machine,
    ) -> std::result::Result<Artifact, Failed> {
        let machine = machine.for_module(Op::of_module(module), self.choices.triple.is_some())?;
        let mut interface = Interface::of(Op::of_module(module));
        let [l1, l2] = self.cache_bytes;
        let lower = LOWER_CONTRACTIONS
            .given(&machine.options())
            .with(option::REPORT, true)
            .with(option::PRINT_PLANS, self.prints_plans)
            .with(option::ROW_KERNELS, true)
            .with(option::CHECKS, self.checks)
            .with(option::REQUIRE_ENGINE, self.require_engine)
            .with(option::THREADS, self.threads > 1)
            .with(option::PRODUCTS_PER_THREAD, self.products_per_thread)
            .with(option::L1_CACHE, l1)
            .with(option::L2_CACHE, l2);
        run_pipeline(module, lower)?;
        interface.add_generated(Op::of_module(module));
        interface.add_host_functions(Op::of_module(module), &self.host_functions)?;
        let outcomes = take_outcomes(Op::of_module(module));
        Ok(Artifact::new(
            self,
            interface,
            outcomes,
            module,
            Backend::Cpu(machine),
        ))
    }
}
