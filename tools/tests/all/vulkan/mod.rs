//! The Vulkan contraction kernels: run exactly on the present device, and checked for the others.

mod attention;
mod draws;
mod encodings;
mod gemm;
mod host;
mod math;
mod rows;

use crate::tensors;

use std::process::Command;

use gemm::{DYNAMIC, Gemm, HALVES, bytes, device};
use matrix_compiler::ElementType::{BF16, F16, F32, F64};
use matrix_runtime::{
    plan::Executable,
    profile::{Component, Flexible, Multiply, Profile, Tiling},
};

/// Sizes and gaps: whole tiles, aligned edges, misaligned operands, split K, and nothing at all.
const CALLS: &[([usize; 3], usize)] = &[
    ([64, 96, 64], 0),
    ([80, 112, 112], 16),
    ([67, 69, 35], 3),
    ([40, 48, 24], 8),
    ([32, 32, 1072], 16),
    ([17, 33, 523], 1),
    ([5, 3, 777], 1),
    ([1, 1, 1], 0),
    ([9, 7, 0], 2),
    ([0, 7, 9], 2),
];

fn with_tiling(profile: &Profile, change: impl Fn(&mut Tiling)) -> Profile {
    let mut profile = profile.clone();
    profile
        .tilings
        .iter_mut()
        .for_each(|it| change(&mut it.tiling));
    profile
}

fn kernel_kinds(executable: &Executable) -> Vec<&str> {
    let names = executable.plan.kernels.iter().map(|it| it.name.as_str());
    names
        .map(|name| name.rsplit_once('_').map_or(name, |it| it.0))
        .collect()
}

fn validate(executable: &Executable) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &executable.spirv).unwrap();
    let mut command = Command::new("spirv-val");
    let output = command
        .args(["--target-env", "vulkan1.3"])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn dynamic_kernels_are_exact_on_every_path() {
    let device = device();
    for (types, transposed, fused) in [
        (HALVES, [false, false], true),
        (HALVES, [true, true], false),
        (bytes([true, false]), [false, false], true),
        (bytes([false, false]), [true, true], false),
    ] {
        let gemm = Gemm {
            types,
            transposed,
            fused,
            ..DYNAMIC
        };
        let executable = gemm.check(&device, device.profile(), CALLS);
        assert_eq!(
            kernel_kinds(&executable),
            ["staged", "gathered", "sum_parts", "staged", "gathered"]
        );
    }
}

#[test]
fn kernels_without_cooperative_matrices_are_exact() {
    let device = device();
    let mut profile = device.profile().clone();
    profile.multiplies.clear();
    for (types, transposed, kind) in [
        ((F32, [true; 2], F32), [false, false], "staged"),
        ((F32, [true; 2], F32), [true, true], "staged"),
        (HALVES, [false, false], "staged"),
        ((BF16, [true; 2], F32), [true, true], "staged"),
        (bytes([true, false]), [false, true], "gathered"),
        ((F64, [true; 2], F64), [false, false], "plain"),
    ] {
        let gemm = Gemm {
            types,
            transposed,
            fused: true,
            ..DYNAMIC
        };
        assert_eq!(kernel_kinds(&gemm.check(&device, &profile, CALLS))[0], kind);
    }
}

#[test]
fn the_default_scalar_tiling_is_exact() {
    let device = device();
    let mut profile = device.profile().clone();
    profile.tilings.clear();
    let types = (F32, [true; 2], F32);
    Gemm { types, ..DYNAMIC }.check(&device, &profile, &[([140, 132, 52], 4)]);
}

#[test]
fn halves_can_be_transposed_as_they_are_staged() {
    let device = device();
    let profile = with_tiling(device.profile(), |it| it.k_major = true);
    Gemm {
        transposed: [true, false],
        ..DYNAMIC
    }
    .check(&device, &profile, CALLS);
}

#[test]
fn halves_can_be_summed_in_halves() {
    let (device, types) = (device(), (F16, [true; 2], F16));
    let executable = Gemm { types, ..DYNAMIC }.check(&device, device.profile(), &CALLS[..3]);
    assert_eq!(
        executable.plan.kernels[0].multiplies[0].result,
        Component::F16
    );
}

#[test]
fn both_signs_can_be_corrected_at_once() {
    let device = device();
    let mut profile = device.profile().clone();
    profile
        .multiplies
        .retain(|it| it.a == Component::S8 && it.b == it.a);
    Gemm {
        types: bytes([false; 2]),
        ..DYNAMIC
    }
    .check(&device, &profile, &CALLS[1..3]);
}

#[test]
fn uneven_tilings_one_stage_and_few_push_constants_are_exact() {
    let device = device();
    let Multiply { m, n, k, .. } = device.profile().multiplies[0];
    let mut profile = with_tiling(device.profile(), |tiling| {
        (tiling.tile, tiling.subgroups) = ([3 * m, 2 * n, 3 * k], [3, 1]);
        (tiling.stages, tiling.group_rows) = (1, 2);
    });
    profile.limits.push_constant_bytes = 8;
    DYNAMIC.check(&device, &profile, &CALLS[..3]);
}

#[test]
fn static_kernels_are_exact_and_split_k_only_for_thin_results() {
    let device = device();
    for (size, kinds) in [
        ([64, 96, 48], &["main"][..]),
        ([16, 16, 4104], &["staged", "sum_parts"]),
        ([16, 16, 4100], &["gathered", "sum_parts"]),
    ] {
        let gemm = Gemm {
            size: Some(size),
            fused: true,
            ..DYNAMIC
        };
        assert_eq!(
            kernel_kinds(&gemm.check(&device, device.profile(), &[(size, 0)])),
            kinds
        );
    }
}

#[test]
fn a_grid_can_be_wider_than_the_device_allows_in_x() {
    let device = device();
    let mut profile = with_tiling(device.profile(), |it| {
        (it.tile, it.subgroups) = ([1; 3], [1; 2])
    });
    profile.limits.workgroup_count[0] = 65535;
    let size = [65541 * profile.multiplies[0].m as usize, 2, 1];
    Gemm {
        size: Some(size),
        ..DYNAMIC
    }
    .check(&device, &profile, &[(size, 0)]);
}

/// lavapipe takes any multiple of its own shape, so it can run the vendors' shapes too.
#[test]
fn the_vendors_shapes_are_exact() {
    let device = device();
    for (vendor, shape, types, transposed) in [
        ("nvidia", [16, 16, 16], HALVES, [false, false]),
        ("nvidia", [16, 8, 32], bytes([false, true]), [true, false]),
        ("intel", [8, 16, 16], HALVES, [true, true]),
    ] {
        let mut profile = device.profile().clone();
        profile.multiplies = Profile::find(vendor).unwrap().multiplies;
        profile.multiplies.retain(|it| [it.m, it.n, it.k] == shape);
        let gemm = Gemm {
            types,
            transposed,
            fused: true,
            ..DYNAMIC
        };
        gemm.check(
            &device,
            &with_tiling(&profile, |it| it.tile = [64, 32, 32]),
            &CALLS[..3],
        );
    }
}

fn with_one_matrix(profile: &Profile, tile: [u32; 3], subgroups: u32) -> Profile {
    let (mut profile, mut preferred) = (profile.clone(), profile.tilings[0]);
    preferred.tiling = Tiling {
        tile,
        subgroups: [subgroups, 1],
        one_matrix: true,
        ..preferred.tiling
    };
    profile.tilings.push(preferred);
    profile
}

#[test]
fn a_tile_can_be_one_matrix_where_the_call_allows() {
    let device = device();
    let profile = with_one_matrix(device.profile(), [32, 16, 16], 1);
    let gemm = Gemm {
        transposed: [false, true],
        fused: true,
        ..DYNAMIC
    };
    let calls = [
        ([64, 96, 64], 0),
        ([64, 96, 64], 8),
        ([64, 96, 64], 1),
        ([64, 96, 60], 4),
    ];
    assert_eq!(
        kernel_kinds(&gemm.check(&device, &profile, &calls))[0],
        "one_matrix"
    );
}

#[test]
fn workgroup_scope_is_valid_and_needs_a_device_that_has_it() {
    let mut profile = with_one_matrix(&Profile::default(), [128, 256, 64], 8);
    profile.flexible.push(Flexible {
        smallest: Multiply {
            m: 32,
            n: 32,
            ..profile.multiplies[1]
        },
        longest_side: 1024,
        workgroup: Some(256),
    });
    let executable = Gemm {
        size: Some([4096; 3]),
        ..DYNAMIC
    }
    .compile(&profile);
    validate(&executable);
    assert!(
        executable.plan.kernels[0]
            .matrices
            .iter()
            .all(|it| it.workgroup_scope)
    );
    let refusal = executable.plan.check(&Profile::default()).unwrap_err();
    assert!(
        refusal.to_string().contains("multiplies 128x256x64"),
        "{refusal}"
    );
}

#[test]
fn every_profiles_output_is_valid_and_within_its_limits() {
    for name in Profile::built_in_names() {
        let profile = Profile::find(name).unwrap();
        let mut all = vec![
            (HALVES, [false, true]),
            (bytes([true, false]), [true, false]),
        ];
        all.extend(
            ["intel", "alchemist", "rdna4"]
                .contains(&name)
                .then_some(((BF16, [true; 2], F32), [false; 2])),
        );
        for (types, transposed) in all {
            let executable = Gemm {
                types,
                transposed,
                fused: true,
                size: None,
            }
            .compile(&profile);
            validate(&executable);
            executable.plan.check(&profile).unwrap();
            assert_eq!(executable.plan.subgroup_size, profile.subgroup_size);
        }
    }
}
