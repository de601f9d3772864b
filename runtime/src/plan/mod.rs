//! The launch plan: how to run the kernels of one SPIR-V module. A program that builds or inspects
//! its steps uses the stored form, which `docs/launch-plan.md` describes.

mod constants;
mod expr;
mod extract;
mod hazards;
mod kernel;
mod launch;
mod reflect;
mod schedule;
mod suitability;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use constants::{Constant, Hexadecimal};
#[doc(hidden)]
pub use expr::{Expr, Operator};
pub(crate) use extract::extract;
pub(crate) use hazards::written_slots;
#[doc(hidden)]
pub use kernel::{Kernel, MatrixType, MatrixUse, Slot, UniformBuffer};
pub(crate) use launch::{ArgumentView, Launch, Storage};
pub(crate) use schedule::{BINDING_ALIGNMENT, Schedule};

use crate::profile::{Feature, PreferredTiling};
use crate::{Error, Result, Signature, files, json};
use constants::ConstantsFile;

/// Everything but the SPIR-V that it takes to run some functions on a Vulkan device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LaunchPlan {
    /// The format's version: [`LaunchPlan::VERSION`].
    pub version: u32,
    /// The SPIR-V file, relative to the plan's folder. [`Executable::write`] sets it.
    pub module: String,
    /// The module's 64-bit FNV-1a hash in hexadecimal, or `None` to leave it unchecked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The features that the device must have.
    pub features: BTreeSet<Feature>,
    /// The subgroup size to which kernels that use cooperative matrices are pinned.
    pub subgroup_size: u32,
    /// The module's entry points.
    #[doc(hidden)]
    pub kernels: Vec<Kernel>,
    /// The functions that a user can call.
    pub functions: Vec<Function>,
    /// Where the constants are, until they have been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    constants_file: Option<ConstantsFile>,
    /// Read-only buffers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub constants: Vec<Constant>,
    /// For a tuning candidate, what goes into the profile if it wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub candidate: Option<PreferredTiling>,
    /// See [`Executable::reference`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reference: Option<Box<Reference>>,
}

/// A whole executable inside a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    plan: LaunchPlan,
    module: Hexadecimal,
}

/// A function, as steps that the host takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Function {
    /// Its name and types.
    pub signature: Signature,
    /// What to do, in order.
    #[doc(hidden)]
    pub steps: Vec<Step>,
    /// The sizes of each result, which is dense and row-major. They are evaluated after the steps.
    #[serde(default)]
    #[doc(hidden)]
    pub result_shapes: Vec<Vec<Expr>>,
}

/// One thing that the host does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Step {
    /// Refuses the call unless a condition holds.
    Require {
        /// Must not be 0.
        condition: Expr,
        /// The reason, in which each `{}` stands for one of `values`.
        message: String,
        /// The numbers in the message.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        values: Vec<Expr>,
    },
    /// Gives a variable a value.
    Set {
        /// The variable's number.
        variable: usize,
        /// Its value from here on.
        value: Expr,
    },
    /// Makes a temporary buffer at least this large.
    Reserve {
        /// The temporary's number.
        temporary: usize,
        /// Its size.
        bytes: Expr,
    },
    /// Runs a kernel, after the earlier dispatches that it depends on.
    Dispatch(Dispatch),
    /// Repeats steps while `variable` counts from `from` to just below `to`.
    For {
        /// The counter's number.
        variable: usize,
        /// The first value.
        from: Expr,
        /// The bound.
        to: Expr,
        /// The positive increment.
        by: Expr,
        /// The body.
        steps: Vec<Step>,
    },
    /// Chooses between two lists of steps.
    If {
        /// Chooses `then` unless it is 0.
        condition: Expr,
        /// The steps if it holds.
        then: Vec<Step>,
        /// The steps if it does not.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        otherwise: Vec<Step>,
    },
}

/// One run of a kernel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(hidden)]
pub struct Dispatch {
    /// The entry point's name.
    pub kernel: String,
    /// The number of workgroups in X, Y and Z. An empty grid is skipped.
    pub grid: [Expr; 3],
    /// The buffers.
    pub bindings: Vec<Binding>,
    /// The push constants, 32 bits each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub push_constants: Vec<Word>,
}

/// A buffer, and where a kernel finds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(hidden)]
pub struct Binding {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
    /// The buffer, bound from its start.
    pub buffer: Buffer,
}

/// A buffer that a function can bind. They sort in the order in which the compiler binds them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[doc(hidden)]
pub enum Buffer {
    /// An argument that is not a scalar.
    Argument(usize),
    /// A result.
    Result(usize),
    /// Memory that lives for one call.
    Temporary(usize),
    /// One of the plan's constants.
    Constant(usize),
    /// A 32-bit flag for each message, which a kernel sets to make that the call's error.
    Assertions(Vec<String>),
    /// Numbers for which the push constants have no room.
    Words(Vec<Word>),
}

/// 32 bits that the host passes to a kernel.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[doc(hidden)]
pub enum Word {
    /// A number, which must fit in a signed 32-bit integer.
    Index(Expr),
    /// The low half of a number.
    Low(Expr),
    /// The high half of a number.
    High(Expr),
}

/// A SPIR-V module with its launch plan.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Executable {
    /// The plan.
    pub plan: LaunchPlan,
    /// The module, as it is in a `.spv` file.
    pub spirv: Vec<u8>,
}

impl LaunchPlan {
    /// The version of the format that this library writes.
    pub const VERSION: u32 = 2;

    /// Parses a plan.
    pub fn from_json(text: &str) -> Result<Self> {
        json::parse(text, "launch plan", Self::VERSION)
    }

    /// The plan as JSON.
    pub fn to_json(&self) -> String {
        json::print(self)
    }

    /// The function called `name`, or without a name the only function.
    pub fn function(&self, name: Option<&str>) -> Result<&Function> {
        let named = |function: &&Function| name.is_none_or(|name| function.signature.name == name);
        if let [only] = self.functions.iter().filter(named).collect::<Vec<_>>()[..] {
            return Ok(only);
        }
        let names: Vec<_> = self
            .functions
            .iter()
            .map(|f| format!("@{}", f.signature.name))
            .collect();
        let names = names.join(", ");
        Err(Error::Argument(match name {
            _ if names.is_empty() => "the plan has no functions".into(),
            Some(name) => format!("there is no function @{name}, only {names}"),
            None => format!("choose a function with --entry: {names}"),
        }))
    }
}

impl Function {
    #[doc(hidden)]
    pub fn new(signature: Signature, steps: Vec<Step>, result_shapes: Vec<Vec<Expr>>) -> Self {
        Self {
            signature,
            steps,
            result_shapes,
        }
    }
}

impl Executable {
    /// Joins a plan and its module, and checks that they belong together.
    pub fn new(plan: LaunchPlan, spirv: Vec<u8>) -> Result<Self> {
        let executable = Self { plan, spirv };
        executable.validate()?;
        Ok(executable)
    }

    /// The same for a plan whose constants are in a file, given that file's contents.
    pub fn with_constants(
        mut plan: LaunchPlan,
        spirv: Vec<u8>,
        constants: Vec<u8>,
    ) -> Result<Self> {
        plan.hold_constants(constants.into())?;
        Self::new(plan, spirv)
    }

    /// Reads a module's features and kernels into a plan that has no functions yet.
    #[doc(hidden)]
    pub fn from_spirv(spirv: Vec<u8>, subgroup_size: u32) -> Result<Self> {
        let (features, kernels) = reflect::reflect(&spirv)?;
        let plan = LaunchPlan {
            version: LaunchPlan::VERSION,
            module: String::new(),
            checksum: Some(checksum(&spirv)),
            features,
            subgroup_size,
            kernels,
            functions: Vec::new(),
            constants_file: None,
            constants: Vec::new(),
            candidate: None,
            reference: None,
        };
        Ok(Self { plan, spirv })
    }

    /// Reads a plan and the files that it names, and checks that they belong together.
    pub fn read(plan_path: impl AsRef<Path>) -> Result<Self> {
        let path = plan_path.as_ref();
        let plan = json::read(path, LaunchPlan::from_json)?;
        let read = |name: &str| {
            let beside = path.with_file_name(name);
            fs::read(&beside).map_err(Error::io(&beside))
        };
        let spirv = read(&plan.module)?;
        let constants = plan.constants_file.as_ref().map(|file| read(&file.name));
        let constants = constants.transpose()?.unwrap_or_default();
        Self::with_constants(plan, spirv, constants).map_err(|error| Error::file(path, error))
    }

    /// The files that [`write`](Self::write) puts beside the module.
    #[doc(hidden)]
    pub fn files_beside(&self, module_path: &Path) -> Vec<PathBuf> {
        let extensions = [
            Some("json"),
            self.plan.has_constants().then_some("constants.bin"),
        ];
        let extensions = extensions.into_iter().flatten();
        extensions
            .map(|it| module_path.with_extension(it))
            .collect()
    }

    /// Writes the module to `module_path`. Beside `NAME.spv` go the plan `NAME.json` and, if there
    /// are any constants, `NAME.constants.bin`.
    pub fn write(&self, module_path: impl AsRef<Path>) -> Result<()> {
        let path = module_path.as_ref();
        if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
            // Nothing can lie beside a pipe or a device.
            return files::write(path, &self.spirv);
        }
        let beside = self.files_beside(path);
        if beside[0] == path {
            return Err(Error::file(
                path,
                "the launch plan needs this name; call the module NAME.spv",
            ));
        }
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        };
        let mut plan = LaunchPlan {
            version: LaunchPlan::VERSION,
            module: name(path),
            ..self.plan.clone()
        };
        let constants = beside.get(1).map(|path| plan.store_constants(name(path)));
        let (constants, plan) = (constants.transpose()?, plan.to_json());
        let paths = [path].into_iter().chain(beside.iter().map(|path| &**path));
        let contents = [&self.spirv, plan.as_bytes()]
            .into_iter()
            .chain(constants.as_deref());
        files::write_all(&paths.zip(contents).collect::<Vec<_>>())
    }

    /// The same functions in plain shaders, for a benchmark to check its result against.
    pub fn reference(&self) -> Option<Self> {
        let Reference { plan, module } = *self.plan.reference.clone()?;
        let spirv = module.0.into();
        Some(Self { plan, spirv })
    }

    /// Stores a [`reference`](Self::reference) in the plan.
    #[doc(hidden)]
    pub fn set_reference(&mut self, Self { plan, spirv }: Self) {
        let module = Hexadecimal(spirv.into());
        self.plan.reference = Some(Reference { plan, module }.into());
    }

    /// Checks that the plan describes the module.
    pub fn validate(&self) -> Result<()> {
        let plan = &self.plan;
        if plan
            .checksum
            .as_ref()
            .is_some_and(|sum| *sum != checksum(&self.spirv))
        {
            return Err(Error::Format(format!(
                "the module {} is not the one that the plan was written for",
                plan.module
            )));
        }
        (plan.constants.iter()).try_for_each(|constant| constant.bytes().map(drop))?;
        let (features, kernels) = reflect::reflect(&self.spirv)?;
        if let Some(feature) = features.difference(&plan.features).next() {
            return Err(damaged(format!("the module needs the feature {feature}")));
        }
        match plan.kernels.iter().find(|kernel| !kernels.contains(kernel)) {
            Some(kernel) => Err(damaged(format!(
                "the kernel '{}' is not as the plan describes it",
                kernel.name
            ))),
            None => Ok(()),
        }
    }
}

pub(crate) fn damaged(reason: impl std::fmt::Display) -> Error {
    Error::Format(format!("the launch plan is damaged: {reason}"))
}

fn checksum(bytes: &[u8]) -> String {
    let step = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}
