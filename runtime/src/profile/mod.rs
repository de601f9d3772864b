//! Device profiles: what a Vulkan device can do, and which tilings suit it.

mod feature;
mod multiply;
mod tiling;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use feature::Feature;
#[doc(hidden)]
pub use multiply::Flexible;
pub use multiply::{Component, Multiply};
#[doc(hidden)]
pub use tiling::{PreferredTiling, Tiling};

use crate::{Error, Result, json};

const BUILT_IN: [(&str, &str); 7] = [
    ("nvidia", include_str!("../../devices/nvidia.json")),
    ("amd", include_str!("../../devices/amd.json")),
    ("intel", include_str!("../../devices/intel.json")),
    ("lavapipe", include_str!("../../devices/lavapipe.json")),
    ("ampere", include_str!("../../devices/ampere.json")),
    ("rdna4", include_str!("../../devices/rdna4.json")),
    ("alchemist", include_str!("../../devices/alchemist.json")),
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
    #[doc(hidden)]
    pub flexible: Vec<Flexible>,
    /// Preferred tilings. Of those that apply to a contraction, the last wins.
    #[serde(default)]
    #[doc(hidden)]
    pub tilings: Vec<PreferredTiling>,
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

impl Profile {
    /// The version of the format that this library writes.
    pub const VERSION: u32 = 2;

    /// The names of the built-in profiles, the default first.
    pub fn built_in_names() -> [&'static str; 7] {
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
        // Each version only adds to the one before.
        let version = Self::VERSION;
        Ok(Self { version, ..profile })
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
    #[doc(hidden)]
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
    #[doc(hidden)]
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
        assert!(error("\"version\": 2", "\"version\": 3, \"new\": 0").contains("has version 3"));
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
