//! Device profiles: what a Vulkan device can do, and which tilings suit it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{ElementType, Error, Result, json};

const BUILT_IN: [(&str, &str); 4] = [
    ("nvidia", include_str!("../devices/nvidia.json")),
    ("amd", include_str!("../devices/amd.json")),
    ("intel", include_str!("../devices/intel.json")),
    ("lavapipe", include_str!("../devices/lavapipe.json")),
];

/// No tile or matrix side comes near this, and sides within it cannot overflow a planner's sums.
const LARGEST_SIDE: u32 = 1024;

/// A description of a Vulkan device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The format's version: [`Profile::VERSION`].
    pub version: u32,
    /// What messages call the device.
    pub name: String,
    /// The subgroup size to compile for.
    pub subgroup_size: u32,
    /// The least and the greatest subgroup size that a kernel can be pinned to.
    pub subgroup_sizes: [u32; 2],
    /// How many workgroups it takes to keep the device busy. With fewer, K is split.
    pub compute_units: u32,
    /// The optional features that the device has.
    pub features: BTreeSet<Feature>,
    /// The device's limits.
    pub limits: Limits,
    /// The cooperative-matrix multiplications that it has, at subgroup scope.
    pub multiplies: Vec<Multiply>,
    /// Those whose sizes are flexible, by `VK_NV_cooperative_matrix2`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flexible: Vec<Flexible>,
    /// Preferred tilings. Of those that apply to a contraction, the last wins.
    #[serde(default)]
    pub tilings: Vec<PreferredTiling>,
}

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
}

/// The limits that bear on compute kernels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of workgroup memory.
    pub workgroup_memory: u32,
    /// Invocations in a workgroup.
    pub workgroup_invocations: u32,
    /// A workgroup's size in X, Y and Z.
    pub workgroup_size: [u32; 3],
    /// A grid's size in X, Y and Z.
    pub workgroup_count: [u32; 3],
    /// Bytes of push constants.
    pub push_constant_bytes: u32,
    /// Buffers bound to one dispatch.
    pub storage_buffers: u32,
    /// Bytes in one bound buffer.
    pub buffer_bytes: u64,
}

/// The type of a cooperative matrix's elements. Unlike an [`ElementType`], an integer has a sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Component {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// Signed, 8 bits.
    S8,
    /// Signed, 16 bits.
    S16,
    /// Signed, 32 bits.
    S32,
    /// Signed, 64 bits.
    S64,
    /// Unsigned, 8 bits.
    U8,
    /// Unsigned, 16 bits.
    U16,
    /// Unsigned, 32 bits.
    U32,
    /// Unsigned, 64 bits.
    U64,
}

/// A cooperative-matrix multiplication: `result[m×n] = a[m×k] · b[k×n] + c[m×n]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Multiply {
    /// The rows of the result.
    pub m: u32,
    /// The columns of the result.
    pub n: u32,
    /// The length of the sum.
    pub k: u32,
    /// The left operand's type.
    pub a: Component,
    /// The right operand's type.
    pub b: Component,
    /// The addend's type.
    pub c: Component,
    /// The result's type.
    pub result: Component,
}

/// The multiplications whose sides are multiples of one's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flexible {
    /// The smallest of them.
    pub smallest: Multiply,
    /// The longest side that they can have.
    pub longest_side: u32,
    /// The size of the workgroup that holds the matrices, or `None` if a subgroup does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workgroup: Option<u32>,
}

/// How a contraction is shared out among workgroups and subgroups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tiling {
    /// A workgroup's rows and columns of the result, and the depth of one K slab.
    pub tile: [u32; 3],
    /// The subgroups of a workgroup, down and across.
    pub subgroups: [u32; 2],
    /// How many slabs workgroup memory holds: 1 or 2.
    pub stages: u32,
    /// How many rows of tiles consecutive workgroups cover before moving to the next column.
    pub group_rows: u32,
    /// The parts into which to split K. By default it follows from the compute units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_k: Option<u32>,
    /// Whether the tile is one matrix of flexible size, which the driver stages by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_matrix: bool,
}

/// A tiling, and the contractions that it is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PreferredTiling {
    /// The width of the operands' elements.
    pub operand_bits: u32,
    /// M, N and K, each to within a factor of two. `None` stands for any size, dynamic or not.
    #[serde(default)]
    pub size: [Option<u64>; 3],
    /// The tiling.
    pub tiling: Tiling,
}

impl Profile {
    /// The version of the format that this library writes.
    pub const VERSION: u32 = 1;

    /// The names of the built-in profiles, the default first.
    pub fn built_in_names() -> [&'static str; 4] {
        BUILT_IN.map(|(name, _)| name)
    }

    /// The built-in profile of that name, or else the JSON file at that path.
    pub fn find(name_or_path: &str) -> Result<Self> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(name, _)| *name == name_or_path) {
            return Self::from_json(text);
        }
        let path = Path::new(name_or_path);
        if !path.exists() {
            let names = Self::built_in_names().join(", ");
            return Err(Error::Argument(format!(
                "unknown device '{name_or_path}': give one of {names}, or a profile's JSON file"
            )));
        }
        json::read(path, Self::from_json)
    }

    /// Parses a profile and checks that its numbers make sense.
    pub fn from_json(text: &str) -> Result<Self> {
        let profile: Self = json::parse(text, "device profile", Self::VERSION)?;
        profile.validate()?;
        Ok(profile)
    }

    /// The profile as JSON.
    pub fn to_json(&self) -> String {
        json::print(self)
    }

    /// Checks that the numbers make sense.
    pub fn validate(&self) -> Result<()> {
        let side = |size: &u32| (1..=LARGEST_SIDE).contains(size);
        let [least, greatest] = self.subgroup_sizes;
        let tiling_is_sound = |Tiling {
                                   tile,
                                   subgroups,
                                   stages,
                                   group_rows,
                                   split_k,
                                   ..
                               }: Tiling| {
            tile.iter()
                .chain(&subgroups)
                .chain(&split_k)
                .chain([&group_rows])
                .all(side)
                && (1..=2).contains(&stages)
        };
        let limits = &self.limits;
        let rules = [
            (
                self.subgroup_size.is_power_of_two() && self.subgroup_size <= 128,
                "subgroup_size must be a power of two up to 128",
            ),
            (
                (least..=greatest).contains(&self.subgroup_size),
                "subgroup_size must be within subgroup_sizes",
            ),
            (self.compute_units > 0, "compute_units must not be 0"),
            (
                limits.workgroup_invocations.min(limits.workgroup_size[0]) >= 128,
                "Vulkan allows workgroups of 128 at least",
            ),
            (
                limits.workgroup_count.iter().all(|&count| count >= 65535),
                "Vulkan allows a workgroup_count of 65535 at least",
            ),
            (
                (self.multiplies.iter())
                    .chain(self.flexible.iter().map(|x| &x.smallest))
                    .all(|x| [x.m, x.n, x.k].iter().all(side)),
                "a multiply's m, n and k must be from 1 to 1024",
            ),
            (
                self.tilings.iter().all(|x| tiling_is_sound(x.tiling)),
                "a tiling's numbers must be from 1 to 1024, and its stages 1 or 2",
            ),
        ];
        match rules.iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(Error::Format(format!("not a valid device profile: {rule}"))),
            None => Ok(()),
        }
    }

    /// Whether the device has a multiplication, for a workgroup of that size or else for a subgroup.
    pub fn has_multiply(&self, multiply: &Multiply, workgroup: Option<u32>) -> bool {
        let Multiply { m, n, k, .. } = *multiply;
        self.families(workgroup).any(|family| {
            let smallest = family.smallest;
            Multiply {
                m,
                n,
                k,
                ..smallest
            } == *multiply
                && family.takes([(m, smallest.m), (n, smallest.n), (k, smallest.k)])
        })
    }

    /// All its multiplications at one scope. A fixed one is a family with no larger member.
    pub(crate) fn families(&self, workgroup: Option<u32>) -> impl Iterator<Item = Flexible> {
        let fixed = self.multiplies.iter().map(|&smallest| Flexible {
            smallest,
            longest_side: 0,
            workgroup: None,
        });
        let all = fixed.chain(self.flexible.iter().copied());
        all.filter(move |family| family.workgroup == workgroup)
    }

    /// Makes `preferred` win from now on, in place of any tiling for the same contractions.
    /// A staged tiling stays behind a one-matrix tiling, for the calls that need it.
    pub fn prefer(&mut self, preferred: PreferredTiling) {
        self.tilings.retain(|old| {
            (old.operand_bits, old.size) != (preferred.operand_bits, preferred.size)
                || preferred.tiling.one_matrix && !old.tiling.one_matrix
        });
        self.tilings.push(preferred);
        self.tilings
            .sort_by_key(|entry| entry.size.iter().flatten().count());
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::from_json(BUILT_IN[0].1).expect("the built-in profiles are valid")
    }
}

impl Flexible {
    /// Whether each side is possible where the smallest multiplication has the other.
    pub(crate) fn takes<const N: usize>(&self, sides: [(u32, u32); N]) -> bool {
        sides.into_iter().all(|(side, least)| {
            side == least || side.is_multiple_of(least) && (1..=self.longest_side).contains(&side)
        })
    }
}

impl PreferredTiling {
    /// Whether this is meant for a contraction of these operands and this M, N and K.
    pub fn applies(&self, operand_bits: u32, size: [Option<u64>; 3]) -> bool {
        let near = |(wanted, size): (Option<u64>, Option<u64>)| {
            wanted.is_none_or(|wanted| {
                size.is_some_and(|size| wanted.max(size) / 2 < wanted.min(size))
            })
        };
        operand_bits == self.operand_bits && self.size.into_iter().zip(size).all(near)
    }
}

impl Feature {
    /// The float controls of one width: keeping special values, and rounding to the nearest even.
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

impl Component {
    /// The component of that type and sign, if there is one. Floats ignore `signed`.
    pub fn new(element: ElementType, signed: bool) -> Option<Self> {
        use Component::*;
        let all = [F16, BF16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64];
        all.into_iter()
            .find(|x| x.element() == element && (element.is_float() || x.is_signed() == signed))
    }

    /// The type without its sign.
    pub fn element(self) -> ElementType {
        match self {
            Self::F16 => ElementType::F16,
            Self::BF16 => ElementType::BF16,
            Self::F32 => ElementType::F32,
            Self::F64 => ElementType::F64,
            Self::S8 | Self::U8 => ElementType::I8,
            Self::S16 | Self::U16 => ElementType::I16,
            Self::S32 | Self::U32 => ElementType::I32,
            Self::S64 | Self::U64 => ElementType::I64,
        }
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Multiply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            m,
            n,
            k,
            a,
            b,
            result,
            ..
        } = self;
        write!(f, "{m}x{n}x{k} {a} x {b} -> {result}")
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            tile: [m, n, k],
            subgroups: [down, across],
            stages,
            group_rows,
            split_k,
            one_matrix,
        } = self;
        write!(f, "{m}x{n}x{k}-w{down}x{across}")?;
        match one_matrix {
            true => write!(f, "-one-g{group_rows}")?,
            false => write!(f, "-s{stages}-g{group_rows}")?,
        }
        split_k.map_or(Ok(()), |parts| write!(f, "-k{parts}"))
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    #[test]
    fn built_in_profiles_survive_json() {
        for name in Profile::built_in_names() {
            let profile = Profile::find(name).unwrap();
            assert_eq!(profile.name, name);
            assert_eq!(Profile::from_json(&profile.to_json()).unwrap(), profile);
        }
    }

    #[test]
    fn bad_profiles_are_refused_by_name() {
        let error = |from, to| {
            Profile::from_json(&BUILT_IN[0].1.replace(from, to))
                .unwrap_err()
                .to_string()
        };
        assert!(error("\"version\": 1", "\"version\": 2, \"new\": 0").contains("has version 2"));
        assert!(error("\"subgroup_size\": 32", "\"subgroup_size\": 0").contains("power of two"));
        assert!(error("\"k\": 16", "\"k\": 0").contains("m, n and k"));
        assert!(error("shaderInt8", "shaderInt9").contains("unknown variant `shaderInt9`"));
    }

    #[test]
    fn a_tuned_tiling_applies_to_nearby_sizes_only() {
        let tuned = PreferredTiling {
            size: [Some(128), Some(4096), None],
            ..Profile::default().tilings[0]
        };
        assert!(tuned.applies(16, [Some(200), Some(4000), None]));
        assert!(!tuned.applies(16, [Some(256), Some(4096), Some(1)]));
        assert!(!tuned.applies(16, [None, Some(4096), Some(1)]));
        assert!(!tuned.applies(8, [Some(128), Some(4096), Some(1)]));
    }
}
