//! The structures of the extensions that are newer than ash.

use std::ffi::{CStr, c_void};

use ash::vk;

pub(super) const BFLOAT16_EXTENSION: &CStr = c"VK_KHR_shader_bfloat16";
pub(super) const BFLOAT16_COMPONENT: vk::ComponentTypeKHR =
    vk::ComponentTypeKHR::from_raw(1_000_141_000);

pub(super) const MATRIX2_EXTENSION: &CStr = c"VK_NV_cooperative_matrix2";
pub(super) const LIST_FLEXIBLE: &CStr =
    c"vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV";
pub(super) type ListFlexible =
    unsafe extern "system" fn(vk::PhysicalDevice, *mut u32, *mut FlexibleProperties) -> vk::Result;

/// The `sType` and `pNext` with which every such structure starts.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header<const TYPE: i32>(vk::StructureType, *mut c_void);

impl<const TYPE: i32> Default for Header<TYPE> {
    fn default() -> Self {
        Self(vk::StructureType::from_raw(TYPE), std::ptr::null_mut())
    }
}

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[derive(Default)]
#[repr(C)]
pub(super) struct BFloat16Features {
    header: Header<1_000_141_000>,
    pub shader_type: vk::Bool32,
    dot_product: vk::Bool32,
    pub cooperative_matrix: vk::Bool32,
}

/// `VkPhysicalDeviceCooperativeMatrix2FeaturesNV`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Matrix2Features {
    header: Header<1_000_593_000>,
    pub workgroup_scope: vk::Bool32,
    pub flexible_dimensions: vk::Bool32,
    others: [vk::Bool32; 5],
}

/// `VkCooperativeMatrixFlexibleDimensionsPropertiesNV`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct FlexibleProperties {
    header: Header<1_000_593_001>,
    pub granularity: [u32; 3],
    pub components: [vk::ComponentTypeKHR; 4],
    pub saturates: vk::Bool32,
    pub scope: vk::ScopeKHR,
    pub workgroup_invocations: u32,
}

/// `VkPhysicalDeviceCooperativeMatrix2PropertiesNV`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Matrix2Properties {
    header: Header<1_000_593_002>,
    largest_workgroup: u32,
    pub longest_side: u32,
    reserved_memory: u32,
}

// SAFETY: it starts with a header, and Vulkan lists it as extending this structure.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for BFloat16Features {}
// SAFETY: likewise.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Matrix2Features {}
// SAFETY: likewise.
unsafe impl vk::ExtendsPhysicalDeviceProperties2 for Matrix2Properties {}
