//! Vulkan's feature structures, for asking what a device has and for turning it on.

use std::collections::BTreeSet;
use std::ffi::CStr;

use ash::vk;

use super::extensions::{BFLOAT16_EXTENSION, BFloat16Features, MATRIX2_EXTENSION, Matrix2Features};
use crate::profile::Feature;

#[derive(Default)]
pub(super) struct Features {
    pub base: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    v13: vk::PhysicalDeviceVulkan13Features<'static>,
    matrix: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    bfloat16: BFloat16Features,
    matrix2: Matrix2Features,
}

impl Features {
    /// These features, and the subgroup control and types that every Vulkan 1.3 device has.
    pub fn enabling(features: &BTreeSet<Feature>) -> Self {
        let mut this = Self::default();
        this.v12 = this.v12.shader_subgroup_extended_types(true);
        this.v13 = this
            .v13
            .subgroup_size_control(true)
            .compute_full_subgroups(true);
        for (feature, flag) in this.flags() {
            *flag = features.contains(&feature).into();
        }
        this
    }

    /// The features that are on.
    pub fn into_set(mut self) -> BTreeSet<Feature> {
        self.flags()
            .into_iter()
            .filter(|(_, flag)| **flag != 0)
            .map(|(feature, _)| feature)
            .collect()
    }

    /// Links the structures that a device with these extensions knows. Call it once.
    pub fn chain(&mut self, extensions: &[&CStr]) -> vk::PhysicalDeviceFeatures2<'_> {
        let chain = vk::PhysicalDeviceFeatures2::default().features(self.base);
        let mut chain = chain
            .push_next(&mut self.v11)
            .push_next(&mut self.v12)
            .push_next(&mut self.v13);
        if extensions.contains(&ash::khr::cooperative_matrix::NAME) {
            chain = chain.push_next(&mut self.matrix);
        }
        if extensions.contains(&BFLOAT16_EXTENSION) {
            chain = chain.push_next(&mut self.bfloat16);
        }
        if extensions.contains(&MATRIX2_EXTENSION) {
            chain = chain.push_next(&mut self.matrix2);
        }
        chain
    }

    fn flags(&mut self) -> [(Feature, &mut vk::Bool32); 15] {
        [
            (
                Feature::CooperativeMatrixFlexibleDimensions,
                &mut self.matrix2.flexible_dimensions,
            ),
            (
                Feature::CooperativeMatrixWorkgroupScope,
                &mut self.matrix2.workgroup_scope,
            ),
            (
                Feature::CooperativeMatrix,
                &mut self.matrix.cooperative_matrix,
            ),
            (
                Feature::VulkanMemoryModel,
                &mut self.v12.vulkan_memory_model,
            ),
            (
                Feature::VulkanMemoryModelDeviceScope,
                &mut self.v12.vulkan_memory_model_device_scope,
            ),
            (Feature::ShaderFloat16, &mut self.v12.shader_float16),
            (Feature::ShaderFloat64, &mut self.base.shader_float64),
            (Feature::ShaderInt8, &mut self.v12.shader_int8),
            (Feature::ShaderInt16, &mut self.base.shader_int16),
            (Feature::ShaderInt64, &mut self.base.shader_int64),
            (
                Feature::StorageBuffer8BitAccess,
                &mut self.v12.storage_buffer8_bit_access,
            ),
            (
                Feature::StorageBuffer16BitAccess,
                &mut self.v11.storage_buffer16_bit_access,
            ),
            (
                Feature::ShaderIntegerDotProduct,
                &mut self.v13.shader_integer_dot_product,
            ),
            (Feature::ShaderBFloat16Type, &mut self.bfloat16.shader_type),
            (
                Feature::ShaderBFloat16CooperativeMatrix,
                &mut self.bfloat16.cooperative_matrix,
            ),
        ]
    }
}
