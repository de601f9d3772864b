//! What a physical device says about itself.

use std::collections::BTreeSet;
use std::ffi::CStr;

use ash::khr::cooperative_matrix;
use ash::vk::{self, PhysicalDeviceType as Kind};

use super::extensions::*;
use super::features::Features;
use super::instance::Instance;
use crate::Result;
use crate::profile::{Component, Feature, Flexible, Limits, Multiply, Profile};

/// PCI vendor ids.
const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;

pub(super) struct Physical<'i> {
    pub instance: &'i Instance,
    pub raw: vk::PhysicalDevice,
    pub properties: vk::PhysicalDeviceProperties,
    extensions: Vec<vk::ExtensionProperties>,
}

impl<'i> Physical<'i> {
    /// `raw` must come from `instance`.
    pub fn new(instance: &'i Instance, raw: vk::PhysicalDevice) -> Result<Self> {
        // SAFETY: both only read from a device of this instance.
        let (properties, extensions) = unsafe {
            (
                instance.raw.get_physical_device_properties(raw),
                instance.raw.enumerate_device_extension_properties(raw)?,
            )
        };
        Ok(Self {
            instance,
            raw,
            properties,
            extensions,
        })
    }

    pub fn name(&self) -> String {
        self.properties
            .device_name_as_c_str()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }

    /// Sorts the best device last.
    pub fn rank(&self) -> impl Ord + use<> {
        rank(
            self.properties.device_type,
            self.has(cooperative_matrix::NAME),
        )
    }

    /// Those that the runtime can use and the device has.
    pub fn useful_extensions(&self) -> Vec<&'static CStr> {
        [
            cooperative_matrix::NAME,
            BFLOAT16_EXTENSION,
            MATRIX2_EXTENSION,
            // A device that lists it must be opened with it.
            ash::khr::portability_subset::NAME,
        ]
        .into_iter()
        .filter(|name| self.has(name))
        .collect()
    }

    pub fn queue_families(&self) -> Vec<vk::QueueFamilyProperties> {
        // SAFETY: it only reads from a device of this instance.
        unsafe {
            self.instance
                .raw
                .get_physical_device_queue_family_properties(self.raw)
        }
    }

    /// The device must have Vulkan 1.3.
    pub fn profile(&self) -> Result<Profile> {
        let (subgroup_sizes, compute_units) = self.subgroups_and_units();
        let features = self.features();
        // The built-in profile whose tilings it starts from.
        let family = Profile::find(match self.properties.vendor_id {
            _ if self.properties.device_type == Kind::CPU => "lavapipe",
            AMD if features.contains(&Feature::ShaderBFloat16CooperativeMatrix) => "rdna4",
            AMD => "amd",
            INTEL if subgroup_sizes[0] == 8 => "alchemist",
            INTEL => "intel",
            _ => "nvidia",
        })?;
        Ok(Profile {
            name: self.name(),
            subgroup_size: family
                .subgroup_size
                .min(subgroup_sizes[1])
                .max(subgroup_sizes[0]),
            subgroup_sizes,
            compute_units: compute_units.unwrap_or(family.compute_units),
            limits: self.limits(),
            multiplies: self.multiplies(&features)?,
            flexible: self.flexible(&features)?,
            features,
            ..family
        })
    }

    fn has(&self, extension: &CStr) -> bool {
        self.extensions
            .iter()
            .any(|x| x.extension_name_as_c_str() == Ok(extension))
    }

    fn features(&self) -> BTreeSet<Feature> {
        let mut features = Features::default();
        let mut chain = features.chain(&self.useful_extensions());
        // SAFETY: the chain holds only structures that this device knows.
        unsafe {
            self.instance
                .raw
                .get_physical_device_features2(self.raw, &mut chain)
        };
        features.base = chain.features;
        features
            .into_set()
            .into_iter()
            .chain(self.float_controls())
            .chain(self.subgroup_operations())
            .collect()
    }

    fn subgroup_operations(&self) -> impl Iterator<Item = Feature> {
        use vk::SubgroupFeatureFlags as Flags;
        let mut has = vk::PhysicalDeviceSubgroupProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut has);
        // SAFETY: the chain holds only structures that this device knows.
        unsafe {
            self.instance
                .raw
                .get_physical_device_properties2(self.raw, &mut chain)
        };
        let supported = has.supported_operations;
        let all = [
            (Flags::SHUFFLE, Feature::SubgroupShuffle),
            (Flags::ARITHMETIC, Feature::SubgroupArithmetic),
            (Flags::BALLOT, Feature::SubgroupBallot),
            (Flags::VOTE, Feature::SubgroupVote),
        ];
        all.into_iter()
            .filter_map(move |(flag, feature)| supported.contains(flag).then_some(feature))
    }

    fn float_controls(&self) -> impl Iterator<Item = Feature> {
        let mut has = vk::PhysicalDeviceFloatControlsProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut has);
        // SAFETY: the chain holds only structures that this device knows.
        unsafe {
            self.instance
                .raw
                .get_physical_device_properties2(self.raw, &mut chain)
        };
        let flags = [
            has.shader_signed_zero_inf_nan_preserve_float16,
            has.shader_rounding_mode_rte_float16,
            has.shader_signed_zero_inf_nan_preserve_float32,
            has.shader_rounding_mode_rte_float32,
            has.shader_signed_zero_inf_nan_preserve_float64,
            has.shader_rounding_mode_rte_float64,
        ];
        let controls = [16, 32, 64]
            .into_iter()
            .filter_map(Feature::float_controls)
            .flatten();
        controls
            .zip(flags)
            .filter(|(_, flag)| *flag != 0)
            .map(|(control, _)| control)
    }

    fn subgroups_and_units(&self) -> ([u32; 2], Option<u32>) {
        let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v13 = vk::PhysicalDeviceVulkan13Properties::default();
        let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        let mut chain = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut v11)
            .push_next(&mut v13);
        if self.has(ash::nv::shader_sm_builtins::NAME) {
            chain = chain.push_next(&mut nvidia);
        }
        // SAFETY: the chain holds only structures that this device knows.
        unsafe {
            self.instance
                .raw
                .get_physical_device_properties2(self.raw, &mut chain)
        };
        let can_pin = v13
            .required_subgroup_size_stages
            .contains(vk::ShaderStageFlags::COMPUTE);
        let sizes = if can_pin {
            [v13.min_subgroup_size, v13.max_subgroup_size]
        } else {
            [v11.subgroup_size; 2]
        };
        (
            sizes,
            Some(nvidia.shader_sm_count).filter(|&count| count > 0),
        )
    }

    fn limits(&self) -> Limits {
        let limits = &self.properties.limits;
        Limits {
            workgroup_memory: limits.max_compute_shared_memory_size,
            workgroup_invocations: limits.max_compute_work_group_invocations,
            workgroup_size: limits.max_compute_work_group_size,
            workgroup_count: limits.max_compute_work_group_count,
            push_constant_bytes: limits.max_push_constants_size,
            storage_buffers: limits.max_per_stage_descriptor_storage_buffers,
            buffer_bytes: limits.max_storage_buffer_range.into(),
        }
    }

    fn multiplies(&self, features: &BTreeSet<Feature>) -> Result<Vec<Multiply>> {
        if !features.contains(&Feature::CooperativeMatrix) {
            return Ok(Vec::new());
        }
        let extension = cooperative_matrix::Instance::new(&self.instance.entry, &self.instance.raw);
        // SAFETY: the device has the extension.
        let listed =
            unsafe { extension.get_physical_device_cooperative_matrix_properties(self.raw) }?;
        let wrapping = listed
            .iter()
            .filter(|x| x.scope == vk::ScopeKHR::SUBGROUP && x.saturating_accumulation == 0);
        let convert = |x: &vk::CooperativeMatrixPropertiesKHR| {
            multiply(
                [x.m_size, x.n_size, x.k_size],
                [x.a_type, x.b_type, x.c_type, x.result_type],
            )
        };
        Ok(wrapping.filter_map(convert).collect())
    }

    fn flexible(&self, features: &BTreeSet<Feature>) -> Result<Vec<Flexible>> {
        if !features.contains(&Feature::CooperativeMatrixFlexibleDimensions) {
            return Ok(Vec::new());
        }
        let Instance {
            entry,
            raw: instance,
            ..
        } = self.instance;
        let mut limits = Matrix2Properties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut limits);
        let (mut listed, mut count) = (Vec::new(), 0);
        // SAFETY: the device has the extension, whose function has this type and fills `count` entries.
        unsafe {
            instance.get_physical_device_properties2(self.raw, &mut chain);
            let list = entry.get_instance_proc_addr(instance.handle(), LIST_FLEXIBLE.as_ptr());
            if let Some(list) =
                std::mem::transmute::<vk::PFN_vkVoidFunction, Option<ListFlexible>>(list)
            {
                list(self.raw, &mut count, std::ptr::null_mut()).result()?;
                listed.resize(count as usize, FlexibleProperties::default());
                list(self.raw, &mut count, listed.as_mut_ptr()).result()?;
            }
        }
        let family = |x: &FlexibleProperties| {
            Some(Flexible {
                smallest: multiply(x.granularity, x.components)?,
                longest_side: limits.longest_side,
                workgroup: (x.scope == vk::ScopeKHR::WORKGROUP).then_some(x.workgroup_invocations),
            })
        };
        Ok(listed
            .iter()
            .filter(|x| x.saturates == 0)
            .filter_map(family)
            .collect())
    }
}

/// Any GPU comes before an emulator on the CPU. Among GPUs, cooperative matrices count most.
fn rank(kind: Kind, has_matrices: bool) -> (bool, bool, Option<usize>) {
    let gpus = [Kind::VIRTUAL_GPU, Kind::INTEGRATED_GPU, Kind::DISCRETE_GPU];
    let place = gpus.iter().position(|&gpu| gpu == kind);
    (kind != Kind::CPU, has_matrices, place)
}

fn multiply([m, n, k]: [u32; 3], components: [vk::ComponentTypeKHR; 4]) -> Option<Multiply> {
    let [Some(a), Some(b), Some(c), Some(result)] = components.map(component) else {
        return None;
    };
    Some(Multiply {
        m,
        n,
        k,
        a,
        b,
        c,
        result,
    })
}

fn component(ty: vk::ComponentTypeKHR) -> Option<Component> {
    use vk::ComponentTypeKHR as Vk;
    Some(match ty {
        Vk::FLOAT16 => Component::F16,
        BFLOAT16_COMPONENT => Component::BF16,
        Vk::FLOAT32 => Component::F32,
        Vk::FLOAT64 => Component::F64,
        Vk::SINT8 => Component::S8,
        Vk::SINT16 => Component::S16,
        Vk::SINT32 => Component::S32,
        Vk::SINT64 => Component::S64,
        Vk::UINT8 => Component::U8,
        Vk::UINT16 => Component::U16,
        Vk::UINT32 => Component::U32,
        Vk::UINT64 => Component::U64,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_gpu_comes_before_lavapipe() {
        let worst_first = [
            rank(Kind::CPU, true),
            rank(Kind::INTEGRATED_GPU, false),
            rank(Kind::DISCRETE_GPU, false),
            rank(Kind::INTEGRATED_GPU, true),
            rank(Kind::DISCRETE_GPU, true),
        ];
        assert!(worst_first.is_sorted_by(|x, y| x < y), "{worst_first:?}");
    }
}
