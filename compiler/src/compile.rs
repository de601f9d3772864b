//! The first half of a compilation: from source to the target's dialect.

use matrix_dialects::{Failed, Op, collect_diagnostics, limits, run_pipeline, stages::stage};
use matrix_passes::{Choices, LOWER_CONTRACTIONS, contraction::take_outcomes, option};
use melior::{Context, ir::Module};

use crate::{
    Artifact, Compiler, Error, Result, Target,
    artifact::Backend,
    interface::Interface,
    llvm::Machine,
    melior,
    session::{bytecode, with_module},
};

impl Compiler {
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
    /// let artifact = Compiler::new(Target::ArmSme).compile_module(&context, &module)?;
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
            cpu => cpu.machine(self.choices.clone()).map(Some),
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
            Backend::Cpu(Box::new(machine)),
        ))
    }
}
