//! What a device may or may not have.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An optional Vulkan feature or property, under the name that Vulkan gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Feature {
    /// `VK_KHR_cooperative_matrix`.
    CooperativeMatrix,
    /// Matrices of any multiple of a listed size.
    CooperativeMatrixFlexibleDimensions,
    /// Matrices that a whole workgroup holds.
    CooperativeMatrixWorkgroupScope,
    /// The Vulkan memory model.
    VulkanMemoryModel,
    /// Device scope under the Vulkan memory model.
    VulkanMemoryModelDeviceScope,
    /// `f16` arithmetic.
    ShaderFloat16,
    /// `f64` arithmetic.
    ShaderFloat64,
    /// `i8` arithmetic.
    ShaderInt8,
    /// `i16` arithmetic.
    ShaderInt16,
    /// `i64` arithmetic.
    ShaderInt64,
    /// 8-bit elements in buffers.
    StorageBuffer8BitAccess,
    /// 16-bit elements in buffers.
    StorageBuffer16BitAccess,
    /// The `bf16` type of `VK_KHR_shader_bfloat16`.
    ShaderBFloat16Type,
    /// `bf16` cooperative matrices.
    ShaderBFloat16CooperativeMatrix,
    /// `f16` keeps signed zeros, infinities and NaNs when a kernel asks.
    ShaderSignedZeroInfNanPreserveFloat16,
    /// `f32` keeps signed zeros, infinities and NaNs when a kernel asks.
    ShaderSignedZeroInfNanPreserveFloat32,
    /// `f64` keeps signed zeros, infinities and NaNs when a kernel asks.
    ShaderSignedZeroInfNanPreserveFloat64,
    /// `f16` rounds to the nearest even when a kernel asks.
    ShaderRoundingModeRTEFloat16,
    /// `f32` rounds to the nearest even when a kernel asks.
    ShaderRoundingModeRTEFloat32,
    /// `f64` rounds to the nearest even when a kernel asks.
    ShaderRoundingModeRTEFloat64,
    /// The invocations of a subgroup can read each other's values.
    SubgroupShuffle,
    /// Sums, minima and maxima over a subgroup.
    SubgroupArithmetic,
    /// The set of a subgroup's invocations for which a condition holds.
    SubgroupBallot,
    /// Whether a condition holds for all of a subgroup, or for any.
    SubgroupVote,
    /// Dot products of packed bytes.
    ShaderIntegerDotProduct,
}

impl Feature {
    /// The float controls of one width: keeping special values, and rounding to the nearest even.
    #[doc(hidden)]
    pub fn float_controls(bits: u32) -> Option<[Self; 2]> {
        match bits {
            16 => Some([
                Self::ShaderSignedZeroInfNanPreserveFloat16,
                Self::ShaderRoundingModeRTEFloat16,
            ]),
            32 => Some([
                Self::ShaderSignedZeroInfNanPreserveFloat32,
                Self::ShaderRoundingModeRTEFloat32,
            ]),
            64 => Some([
                Self::ShaderSignedZeroInfNanPreserveFloat64,
                Self::ShaderRoundingModeRTEFloat64,
            ]),
            _ => None,
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
