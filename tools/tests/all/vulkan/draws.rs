//! What the tests of drawn programs share.

use matrix_runtime::{
    profile::{Feature, Profile},
    vulkan::Device,
};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use std::ops::Range;

/// A test's seeds. `MATRIX_VULKAN_DRAWS=FIRST..END` gives others, for a longer search.
pub fn seeds(count: u64) -> Range<u64> {
    std::env::var("MATRIX_VULKAN_DRAWS").map_or(0..count, |range| {
        let (first, end) = range.split_once("..").expect("a range is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// The device's profile, with a size that changes the plan, and often the wrong subgroups.
pub fn drawn_profile(device: &Device, rng: &mut StdRng) -> Profile {
    let mut profile = device.profile().clone();
    profile.compute_units = *[1, 1, 4, 128].choose(rng).unwrap();
    if rng.random_bool(0.4) {
        profile.subgroup_size = *[4, 32, 64].choose(rng).unwrap();
        profile.subgroup_sizes = [profile.subgroup_size; 2];
    }
    if rng.random_bool(0.1) {
        profile.features.remove(&Feature::SubgroupShuffle);
    }
    profile
}
