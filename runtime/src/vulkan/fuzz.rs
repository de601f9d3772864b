//! Damages plans, modules and profiles at random. Each must be taken or refused, without a panic.
//! `MATRIX_FUZZ_CASES` sets the number of cases.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::tests::{bump_module, executable};
use crate::Result;
use crate::plan::{ArgumentView, Executable, LaunchPlan, Schedule, extract, written_slots};
use crate::profile::Profile;

/// Runs each case, and checks that there are some of both outcomes.
fn fuzz(case: impl Fn(&mut StdRng) -> Result<()>) {
    let count = std::env::var("MATRIX_FUZZ_CASES").map_or(1000, |text| text.parse().unwrap());
    let taken = (0..count).filter(|&seed| case(&mut StdRng::seed_from_u64(seed)).is_ok());
    let taken = taken.count() as u64;
    assert!((1..count).contains(&taken), "{taken} of {count} were taken");
}

/// The JSON pointer of every part.
fn places(value: &Value, here: String, all: &mut Vec<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        places(field, format!("{here}/{key}"), all);
    }
    for (i, item) in value.as_array().into_iter().flatten().enumerate() {
        places(item, format!("{here}/{i}"), all);
    }
    all.push(here);
}

fn damage_json(text: &str, rng: &mut StdRng) -> String {
    let mut value: Value = serde_json::from_str(text).unwrap();
    for _ in 0..rng.random_range(1..=2) {
        let mut all = Vec::new();
        places(&value, String::new(), &mut all);
        let other = value.pointer(all.choose(rng).unwrap()).unwrap().clone();
        let numbers = [0, 1, -1, 3, 1024, u32::MAX.into(), i64::MAX, i64::MIN];
        let number = json!(numbers.choose(rng));
        let operator = ["+", "-", "*", "/", "%", "ceildiv"].choose(rng);
        let part = value.pointer_mut(all.choose(rng).unwrap()).unwrap();
        *part = match rng.random_range(0..8) {
            0 => other,
            1 => json!([]),
            2 => json!([operator, part, number]),
            3 => json!([operator, number, part]),
            _ => number,
        };
    }
    let mut bytes = value.to_string().into_bytes();
    if rng.random_ratio(1, 4) {
        damage_bytes(&mut bytes, rng);
    }
    String::from_utf8_lossy(&bytes).into()
}

fn damage_bytes(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..8) {
        0 => bytes.truncate(at + 1),
        1..4 => bytes[at] ^= 1 << rng.random_range(0..8),
        _ => bytes[at] = rng.random(),
    }
}

/// All that happens to a plan before the driver sees it.
fn prepare(executable: &Executable, device: &Profile) -> Result<()> {
    let plan = &executable.plan;
    executable.validate()?;
    plan.check(device)?;
    let module = rspirv::dr::load_bytes(&executable.spirv).unwrap();
    assert!(
        plan.kernels
            .iter()
            .all(|it| extract(&module, &it.name).is_some())
    );
    let argument = ArgumentView {
        shape: vec![3],
        strides: vec![2],
        scalar: Some(2),
        ..Default::default()
    };
    let function = plan.function(None)?;
    let arguments = vec![argument; function.signature.arguments.len()];
    let written = written_slots(&module, &plan.kernels);
    Schedule::new(plan, &written, function, &arguments, device).map(|_| ())
}

#[test]
fn plans() {
    let (sound, device) = (executable(bump_module(true), None), Profile::default());
    let text = sound.plan.to_json();
    fuzz(|rng| {
        let (plan, spirv) = (
            LaunchPlan::from_json(&damage_json(&text, rng))?,
            sound.spirv.clone(),
        );
        prepare(&Executable { plan, spirv }, &device)
    });
}

#[test]
fn modules() {
    let (mut sound, device) = (executable(bump_module(true), None), Profile::default());
    sound.plan.checksum = None;
    fuzz(|rng| {
        let mut damaged = sound.clone();
        (0..rng.random_range(1..=3)).for_each(|_| damage_bytes(&mut damaged.spirv, rng));
        prepare(&damaged, &device)
    });
}

#[test]
fn profiles() {
    let sound = executable(bump_module(true), None);
    let built_in = Profile::find("lavapipe").unwrap();
    let text = built_in.to_json();
    fuzz(|rng| {
        let device = Profile::from_json(&damage_json(&text, rng))?;
        device.has_multiply(&built_in.multiplies[0], None);
        (device.tilings.iter()).for_each(|it| _ = it.applies(16, [Some(64); 3]));
        prepare(&sound, &device)
    });
}
