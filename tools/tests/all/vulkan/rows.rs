//! Maps and reductions on the streaming kernel.

use super::{
    draws::{drawn_profile, seeds},
    gemm::device,
    kernel_kinds,
};
use crate::{
    chains::*,
    tensors::{Function, Start, Tensor},
};
use matrix_compiler::ElementType::{F16, F32, F64, I8, I32};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

#[test]
fn drawn_chains_are_exact() {
    let device = device();
    for seed in seeds(48) {
        let mut rng = StdRng::seed_from_u64(seed);
        let ((f, results), profile) = (drawn_chain(&mut rng), drawn_profile(&device, &mut rng));
        f.check(&device, &profile, &Vec::from_iter(&results), 0.0);
    }
}

#[test]
fn softmax_and_the_norms_are_one_dispatch() {
    let device = device();
    for seed in seeds(15) {
        let (mut rng, mut f) = (StdRng::seed_from_u64(seed), Function::default());
        let (shape, rows) = (
            drawn_shape(&mut rng, 3),
            *["xy", "xy", "x", "xz"].choose(&mut rng).unwrap(),
        );
        let x = (
            f.argument(F32, &shape, || rng.random_range(-4.0..4.0)),
            "xyz".into(),
        );
        let gain = (
            f.argument(F32, &shape[2..], || rng.random_range(-2.0..2.0)),
            "z".into(),
        );
        let normal = [softmax, rms_norm, layer_norm][seed as usize % 3](&mut f, &x, rows);
        let y = binary(&mut f, MULTIPLY, &normal, &gain, "xyz").0;
        let executable = f.check(&device, &drawn_profile(&device, &mut rng), &[&y], 1e-4);
        let (kinds, is_dynamic) = (kernel_kinds(&executable), shape.iter().any(|it| it.1));
        assert!(
            kinds.len() == 1 || is_dynamic && kinds.len() == 2 && kinds[0] == kinds[1],
            "seed {seed} has the kernels {kinds:?} for\n{}",
            f.source(&[&y])
        );
    }
}

#[test]
fn a_position_that_nothing_uses_does_not_split_a_row_kernel() {
    let (device, mut rng, mut f) = (device(), StdRng::seed_from_u64(0), Function::default());
    let x = f.argument(F32, &[(5, false), (200, false)], || {
        rng.random_range(-4.0..4.0)
    });
    let top = (f.maximum_with_position(&x), "r".into());
    let y = binary(&mut f, SUBTRACT, &(x, "rc".into()), &top, "rc").0;
    let executable = f.check(&device, device.profile(), &[&y], 0.0);
    assert_eq!(kernel_kinds(&executable), ["main"]);
}

#[test]
fn few_long_rows_are_split_among_workgroups() {
    let device = device();
    for seed in seeds(12) {
        let (mut rng, mut f) = (StdRng::seed_from_u64(seed), Function::default());
        let ty = *[F32, F64, I8, I32].choose(&mut rng).unwrap();
        let length = (
            *[270_336, 300_001].choose(&mut rng).unwrap(),
            rng.random_bool(0.3),
        );
        let rows = (rng.random_range(1..=3), false);
        let (letters, shape) = [("rc", [rows, length]), ("cr", [length, rows])][seed as usize % 2];
        let mut argument = |shape: &[_], letters: &str| {
            let draw = || rng.random_range(-3..=3).into();
            (f.argument(ty, shape, draw), letters.into())
        };
        let (x, y, old) = (
            argument(&shape, letters),
            argument(&[length], "c"),
            argument(&[rows], "r"),
        );
        let products = binary(&mut f, MULTIPLY, &x, &y, letters);
        let op = *[ADD, SUBTRACT, MAXIMUM].choose(&mut rng).unwrap();
        let totals = reduce(&mut f, op, &products, Start::From(&old.0), "r");
        let result = binary(&mut f, SUBTRACT, &old, &totals, "r").0;
        let mut profile = drawn_profile(&device, &mut rng);
        profile.compute_units = 24;
        let executable = f.check(&device, &profile, &[&result], 0.0);
        let kinds = kernel_kinds(&executable);
        assert!(
            kinds.len() > 1 && kinds.iter().all(|&it| it == "reduce"),
            "seed {seed}: {kinds:?}"
        );
    }
}

#[test]
fn a_matmul_between_maps_keeps_its_engine_and_its_epilogue() {
    let (device, mut rng, mut f) = (device(), StdRng::seed_from_u64(0), Function::default());
    let [lhs, rhs] = ["mk", "kn"].map(|letters| {
        let draw = || rng.random_range(-3..=3).into();
        let wide = f.argument(F32, &[(32, false); 2], draw);
        let mut convert = |from: &Tensor, to, op| {
            let body = format!("%s = arith.{op} %a : {} to {to}", from.element);
            f.generic("ij->ij", &[from], (to, Start::Empty), &body, |x, _| x[0])
        };
        let narrow = convert(&wide, F16, "truncf");
        (convert(&narrow, F32, "extf"), letters)
    });
    let body = "%p = arith.mulf %a, %b : f32; %s = arith.addf %out, %p : f32";
    let (subscripts, start) = (format!("{},{}->mn", lhs.1, rhs.1), (F32, Start::Fill(0.0)));
    let sums = f.generic(&subscripts, &[&lhs.0, &rhs.0], start, body, |x, _| {
        x[2] + x[0] * x[1]
    });
    let halves = f.argument(F32, &[(2, false), (16, false)], || {
        rng.random_range(-3..=3).into()
    });
    let doubled = binary(
        &mut f,
        ADD,
        &(halves.clone(), "ab".into()),
        &(halves, "ab".into()),
        "ab",
    );
    let bias = (f.collapse(&doubled.0, 0), "n".into());
    let y = binary(&mut f, ADD, &(sums, "mn".into()), &bias, "mn");
    let y = binary(&mut f, MAXIMUM, &y, &bias, "mn").0;
    let executable = f.check(&device, device.profile(), &[&y], 0.0);
    let kernels = &executable.plan.kernels;
    let last = kernels.last().unwrap();
    assert!(
        !last.multiplies.is_empty(),
        "{:?}",
        kernel_kinds(&executable)
    );
}
