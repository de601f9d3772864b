//! The options of a compilation.

use std::num::NonZeroU32;

use matrix_passes::Choices;
use matrix_runtime::profile::Profile;

use crate::{ElementType, OptLevel, Target, Weights};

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
    pub(crate) choices: Choices,
    pub(crate) device: Option<Profile>,
    pub(crate) require_engine: bool,
    pub(crate) checks: bool,
    pub(crate) host_functions: Vec<String>,
    /// Whether Vulkan contractions take the plain kernel, to be a reference for the others.
    pub(crate) plain_kernels: bool,
    pub(crate) factors: Option<ElementType>,
    pub(crate) prints_plans: bool,
    pub(crate) threads: usize,
    pub(crate) products_per_thread: Option<NonZeroU32>,
    pub(crate) cache_bytes: [Option<u32>; 2],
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

    /// Another LLVM triple of a CPU target's architecture, such as `arm64-apple-macosx15`.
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
}
