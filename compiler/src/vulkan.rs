//! Compiling for Vulkan, and the candidates for tuning.

use matrix_dialects::{Builder, Failed, Op, run_pipeline};
use matrix_passes::{
    NARROW_FACTORS, TO_COOP_MATRIX,
    contraction::take_outcomes,
    option,
    vulkan::{DEVICE_ATTRIBUTE, Launches, PLAIN_ATTRIBUTE, candidate_tilings, used_tilings},
};
use matrix_runtime::{
    plan::Executable,
    profile::{PreferredTiling, Profile},
};

use crate::{
    Artifact, Compiler, Error, Result,
    artifact::Backend,
    interface::Interface,
    melior::ir::Module,
    session::{bytecode, with_module},
    spirv::serialize,
};

impl Compiler {
    pub(crate) fn lower_for_vulkan(
        &self,
        module: &mut Module,
    ) -> std::result::Result<Artifact, Failed> {
        let device = self.device.clone().unwrap_or_default();
        let interface = Interface::of(Op::of_module(module));
        Builder::edit(module, |b, root| {
            root.set_attribute(DEVICE_ATTRIBUTE, b.string_attr(&device.to_json()));
            if self.plain_kernels {
                root.set_attribute(PLAIN_ATTRIBUTE, b.unit_attr());
            }
        });
        self.narrow_factors(module)?;
        run_pipeline(
            module,
            TO_COOP_MATRIX
                .with(option::REPORT, true)
                .with(option::PRINT_PLANS, self.prints_plans)
                .with(option::REQUIRE_ENGINE, self.require_engine),
        )?;
        let outcomes = take_outcomes(Op::of_module(module));
        let backend = Backend::Vulkan(executable(module, &device)?.into());
        Ok(Artifact::new(self, interface, outcomes, module, backend))
    }

    fn narrow_factors(&self, module: &mut Module) -> std::result::Result<(), Failed> {
        let narrow =
            |ty: matrix_runtime::ElementType| NARROW_FACTORS.with(option::TYPE, ty.to_string());
        run_pipeline(module, self.factors.map(narrow))
    }

    /// The source as a [`Reference`](crate::Reference) should have it: with its
    /// [factors](Self::factors) rounded, if they are to be.
    pub fn source_for_reference(&self, source: &[u8], name: &str) -> Result<Vec<u8>> {
        if self.factors.is_none() {
            return Ok(source.into());
        }
        let narrowed = |module: &mut Module| self.narrow_factors(module).map(|()| bytecode(module));
        Ok(with_module(source, name, narrowed)?.0)
    }

    /// Compiles a source for Vulkan once for each tiling that is worth timing on its largest
    /// contraction. Each comes with a name. The first, `reference`, has plain kernels alone.
    ///
    /// `matrix-launch --tune` takes a folder in which each is written as `NAME.spv`.
    pub fn candidates<'a>(
        &'a self,
        source: &'a [u8],
        name: &'a str,
    ) -> Result<impl ExactSizeIterator<Item = Result<(String, Executable)>> + 'a> {
        let artifact = self.compile_named(source, name)?;
        artifact.executable()?;
        let used = artifact.with_lowered(|module| Ok(used_tilings(Op::of_module(module))))?;
        let work = |used: &PreferredTiling| {
            let sizes = used.size.into_iter().map(|size| size.unwrap_or(1 << 12));
            sizes.fold(1, u64::saturating_mul)
        };
        let largest = used.into_iter().max_by_key(work).ok_or_else(|| {
            Error::Usage(format!(
                "{name} has no contraction that is worth staging, so there is nothing to tune"
            ))
        })?;
        let device = self.device.clone().unwrap_or_default();
        let tilings = candidate_tilings(&largest, &device).into_iter().map(Some);
        let tilings: Vec<_> = [None].into_iter().chain(tilings).collect();
        Ok(tilings.into_iter().map(move |candidate| {
            let mut executable = self.variant(source, name, candidate)?;
            executable.plan.candidate = candidate;
            let label = candidate.map_or("reference".into(), |it| it.tiling.to_string());
            Ok((label, executable))
        }))
    }

    /// Compiles with a tiling or, without one, to plain kernels.
    fn variant(
        &self,
        source: &[u8],
        name: &str,
        tiling: Option<PreferredTiling>,
    ) -> Result<Executable> {
        let mut device = self.device.clone().unwrap_or_default();
        match tiling {
            Some(tiling) => device.prefer(tiling),
            None => device.multiplies.clear(),
        }
        let mut compiler = self.clone().device(device).require_engine(false);
        compiler.plain_kernels = tiling.is_none();
        compiler.compile_named(source, name)?.executable().cloned()
    }
}

impl Artifact {
    /// The [`executable`](Self::executable) with a [reference](Executable::reference) compiled
    /// from the same source, if that has one contraction and it is staged.
    /// Rounding would set the results of a chain of contractions too far apart to compare.
    pub fn executable_with_reference(&self, source: &[u8]) -> Result<Executable> {
        let mut executable = self.executable()?.clone();
        let is_staged = |module: &mut Module| Ok(!used_tilings(Op::of_module(module)).is_empty());
        if self.outcomes().len() == 1 && self.with_lowered(is_staged)? {
            executable.set_reference(self.options.variant(source, "<reference>", None)?);
        }
        Ok(executable)
    }
}

fn executable(lowered: &Module, device: &Profile) -> std::result::Result<Executable, Failed> {
    let root = Op::of_module(lowered);
    let launches = Launches::of(root).ok_or_else(|| root.error("the module has no launch plan"))?;
    let executable = Executable::from_spirv(serialize(lowered)?, device.subgroup_size);
    let mut executable = executable.map_err(|error| root.error(error))?;
    executable.plan.functions = launches.functions;
    executable.plan.constants = launches.constants;
    (executable.plan.check(device)).map_err(|error| root.error(error))?;
    Ok(executable)
}
