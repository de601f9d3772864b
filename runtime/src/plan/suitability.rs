//! Whether a device can run a plan.

use super::{Kernel, LaunchPlan, MatrixType, MatrixUse};
use crate::profile::{Feature, Flexible, Multiply, Profile};
use crate::{Error, Result};

/// Every Vulkan device can bind this many descriptor sets.
const SETS: u32 = 4;
/// Every Vulkan device can bind this many uniform buffers, of this size.
const UNIFORM_BUFFERS: u32 = 12;
const UNIFORM_BYTES: u32 = 1 << 14;
/// Some drivers allocate for every binding up to the highest.
const BINDINGS: u32 = 1 << 16;

const OTHER_TYPES: &str = "Compute in other types, or use a device that has them";
const COMPILE_AGAIN: &str = "Compile for this device: `matrix-launch --write-profile gpu.json` \
    writes the profile that `--device gpu.json` takes";

impl LaunchPlan {
    /// Checks the plan's features and kernels against a device.
    pub fn check(&self, device: &Profile) -> Result<()> {
        let reason = (self.lacks_types(device)).or_else(|| self.lacks_anything_else(device));
        reason.map_or(Ok(()), |reason| Err(device.unsuited(reason)))
    }

    /// The same for a plan that may have been compiled for another device.
    pub(crate) fn check_with_advice(&self, device: &Profile) -> Result<()> {
        // A kernel in LLVM IR is the same whatever the profile.
        let mut arguments = self.functions.iter().flat_map(|it| &it.signature.arguments);
        let follows_profile = !arguments.any(|it| it.any_shape);
        match self.check(device) {
            Err(Error::Unsuited { reason, .. })
                if follows_profile && self.lacks_types(device).is_none() =>
            {
                Err(device.unsuited(format!("{reason}. {COMPILE_AGAIN}")))
            }
            outcome => outcome,
        }
    }

    /// Compiling again would not help with these.
    fn lacks_types(&self, device: &Profile) -> Option<String> {
        self.features
            .difference(&device.features)
            .find_map(|feature| {
                let types = match feature {
                    Feature::ShaderFloat16 => "f16",
                    Feature::ShaderFloat64 => "f64",
                    Feature::ShaderInt64 => "i64 and index",
                    Feature::ShaderInt8 | Feature::StorageBuffer8BitAccess => "8-bit types",
                    Feature::ShaderInt16 | Feature::StorageBuffer16BitAccess => "16-bit types",
                    _ => return None,
                };
                Some(format!(
                    "it lacks the feature {feature}, for {types}. {OTHER_TYPES}"
                ))
            })
    }

    fn lacks_anything_else(&self, device: &Profile) -> Option<String> {
        match self.features.difference(&device.features).next() {
            Some(Feature::CooperativeMatrix) => {
                Some("its driver lacks VK_KHR_cooperative_matrix".into())
            }
            Some(feature) => Some(format!("it lacks the feature {feature}")),
            None => self.kernels.iter().find_map(|kernel| {
                let reason = lacks_matrices(kernel, self.subgroup_size, device)
                    .or_else(|| exceeds_limits(kernel, device))?;
                Some(format!("the kernel '{}' {reason}", kernel.name))
            }),
        }
    }
}

impl Profile {
    pub(crate) fn unsuited(&self, reason: String) -> Error {
        Error::Unsuited {
            device: self.name.clone(),
            reason,
        }
    }
}

fn lacks_matrices(kernel: &Kernel, subgroup_size: u32, device: &Profile) -> Option<String> {
    if kernel.matrices.is_empty() {
        return None;
    }
    let listed = || {
        let listed: Vec<_> = device.multiplies.iter().map(Multiply::to_string).collect();
        format!("and the device lists only {}", listed.join(", "))
    };
    let width = kernel.workgroup_size[0];
    let holder = |matrix: &MatrixType| matrix.workgroup_scope.then_some(width);
    let is_listed = |multiply| {
        (kernel.matrices.iter()).any(|matrix| device.has_multiply(multiply, holder(matrix)))
    };
    if let Some(multiply) = kernel.multiplies.iter().find(|x| !is_listed(x)) {
        return Some(format!("multiplies {multiply}, {}", listed()));
    }
    let is_taken = |x: &MatrixType| device.families(holder(x)).any(|family| takes(&family, x));
    if let Some(x) = kernel.matrices.iter().find(|x| !is_taken(x)) {
        return Some(format!(
            "uses a {}x{}x{} matrix as {:?}, {}",
            x.rows,
            x.columns,
            x.element,
            x.usage,
            listed()
        ));
    }
    let [least, greatest] = device.subgroup_sizes;
    if !subgroup_size.is_power_of_two() || !(least..=greatest).contains(&subgroup_size) {
        return Some(format!(
            "needs subgroups of {subgroup_size}, and the device's have {}",
            device.subgroup_size
        ));
    }
    (!width.is_multiple_of(subgroup_size)).then(|| {
        format!("has workgroups {width} wide, and cooperative matrices need whole subgroups of {subgroup_size}")
    })
}

fn takes(family: &Flexible, matrix: &MatrixType) -> bool {
    let least = family.smallest;
    let (rows, columns, components) = match matrix.usage {
        MatrixUse::A => (least.m, least.k, [least.a; 2]),
        MatrixUse::B => (least.k, least.n, [least.b; 2]),
        MatrixUse::Accumulator => (least.m, least.n, [least.c, least.result]),
    };
    family.takes([(matrix.rows, rows), (matrix.columns, columns)])
        && components.iter().any(|x| x.element() == matrix.element)
}

fn exceeds_limits(kernel: &Kernel, device: &Profile) -> Option<String> {
    let limits = &device.limits;
    let size = kernel.workgroup_size.map(u64::from);
    let count = |number: fn(&super::Slot) -> u32| {
        kernel
            .slots
            .iter()
            .map(|slot| u64::from(number(slot)) + 1)
            .max()
            .unwrap_or(0)
    };
    let needs = [
        (size[0], limits.workgroup_size[0], "invocations in X"),
        (size[1], limits.workgroup_size[1], "invocations in Y"),
        (size[2], limits.workgroup_size[2], "invocations in Z"),
        (
            size.into_iter().fold(1, u64::saturating_mul),
            limits.workgroup_invocations,
            "invocations in a workgroup",
        ),
        (
            kernel.workgroup_memory,
            limits.workgroup_memory,
            "bytes of workgroup memory",
        ),
        (
            kernel.push_constant_bytes,
            limits.push_constant_bytes,
            "bytes of push constants",
        ),
        (kernel.slots.len() as u64, limits.storage_buffers, "buffers"),
        (
            kernel.uniform_buffers.len() as u64,
            UNIFORM_BUFFERS,
            "constant buffers",
        ),
        (
            kernel
                .uniform_buffers
                .iter()
                .map(|it| it.bytes)
                .max()
                .unwrap_or(0),
            UNIFORM_BYTES,
            "bytes in a constant buffer",
        ),
        (count(|slot| slot.set), SETS, "descriptor sets"),
        (count(|slot| slot.binding), BINDINGS, "bindings"),
    ];
    let (need, limit, what) = needs
        .into_iter()
        .find(|(need, limit, _)| *need > u64::from(*limit))?;
    Some(format!("needs {need} {what}, and the limit is {limit}"))
}
