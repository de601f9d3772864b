//! What the tests of drawn programs share.

use matrix_runtime::{
    profile::{Feature, Profile},
    vulkan::Device,
};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

pub use crate::chains::seeds;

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
