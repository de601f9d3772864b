//! Drawn products with encoded weights.

use super::{
    draws::{drawn_profile, seeds},
    gemm::device,
    tensors::Start,
};
use crate::encoded::draw::Draw;
use matrix_compiler::{
    Compiler,
    ElementType::{F16, F32, I8},
    Target,
};
use rand::RngExt;

#[test]
fn drawn_products_are_exact_and_store_no_weights() {
    let device = device();
    for seed in seeds(48) {
        let mut draw = Draw::new(seed);
        let (result, profile) = (draw.product(), drawn_profile(&device, &mut draw.rng));
        let executable = draw.f.check(&device, &profile, &[&result], 0.0);
        // Calls that don't suit wide loads, and rows that are split, add kernels of the same kind.
        let kinds = super::kernel_kinds(&executable);
        assert!(
            kinds == ["main"] || kinds.iter().all(|&it| it == "reduce"),
            "seed {seed} has the kernels {kinds:?} for\n{}",
            draw.f.source(&[&result])
        );
    }
}

#[test]
fn drawn_weights_are_decoded_as_they_are_staged() {
    let (device, mut decoded) = (device(), 0);
    for seed in seeds(15) {
        let mut draw = Draw::new(seed);
        let (result, mut profile) = (draw.product_of_rows(), device.profile().clone());
        let k_major = draw.rng.random_bool(0.4);
        profile
            .tilings
            .iter_mut()
            .for_each(|it| it.tiling.k_major = k_major);
        let executable = draw.f.check(&device, &profile, &[&result], 0.0);
        let is_product = |kind| ["main", "staged", "gathered", "plain", "sum_parts"].contains(kind);
        let kinds = super::kernel_kinds(&executable);
        decoded += usize::from(kinds.iter().all(is_product));
    }
    // The rest pass through a concatenation, or have one column.
    assert!(
        2 * decoded > seeds(15).count(),
        "only {decoded} are decoded"
    );
}

#[test]
fn drawn_factors_are_rounded_on_request() {
    let device = device();
    for seed in seeds(6) {
        let mut draw = Draw::new(seed);
        let (letters, batch) = (draw.letters, draw.letters.len() - 2);
        let count = draw.pick(&[1, 9, 32]);
        let rows = [
            &draw.shape[..batch],
            &[(count, false), draw.shape[draw.along]],
        ]
        .concat();
        // A half keeps 11 bits, so the odd ones among these change.
        let (weights, rows) = (
            draw.argument(F32, &draw.shape.clone(), [2048, 2200]),
            draw.argument(F32, &rows, [-2, 2]),
        );
        let is_thin =
            [rows.shape[batch], draw.shape[letters.find('n').unwrap()]].contains(&(1, false));
        let round = |x: f64| {
            if is_thin {
                x
            } else {
                (x / 2.0).round_ties_even() * 2.0
            }
        };
        let subscripts = format!("{0}mk,{letters}->{0}mn", &letters[..batch]);
        let body = "%p = arith.mulf %a, %b : f32; %s = arith.addf %out, %p : f32";
        let compute = |x: &[f64], _: &[usize]| x[2] + x[0] * round(x[1]);
        let sums = (draw.f).generic(
            &subscripts,
            &[&rows, &weights],
            (F32, Start::Fill(0.0)),
            body,
            compute,
        );
        let compiler = Compiler::new(Target::Vulkan).device(device.profile().clone());
        let artifact = compiler
            .factors(F16)
            .require_engine(!is_thin)
            .compile(draw.f.source(&[&sums]));
        let given = artifact
            .unwrap()
            .load_on(&device)
            .unwrap()
            .call("f", &draw.f.inputs())
            .unwrap()
            .remove(0);
        assert_eq!(
            Vec::from_iter((0..given.len()).map(|i| given.get_f64(i))),
            sums.data,
            "seed {seed}"
        );
    }
}

#[test]
fn weights_that_are_too_short_for_the_row_are_refused() {
    let mut draw = Draw::new(0);
    (draw.letters, draw.shape, draw.along) = ("nk", vec![(4, false), (64, true)], 1);
    let packed = draw.argument(I8, &[(4, false), (2, true), (32, false)], [-9, 9]);
    let floats = draw.converted(&packed, F32, ["sitofp", "uitofp"]);
    let (weights, row) = (
        draw.f.collapse(&floats, 1),
        draw.argument(F32, &[(64, true)], [-2, 2]),
    );
    let body = "%p = arith.mulf %a, %b : f32; %s = arith.addf %out, %p : f32";
    let sums = (draw.f).generic(
        "k,nk->n",
        &[&row, &weights],
        (F32, Start::Fill(0.0)),
        body,
        |_, _| 0.0,
    );
    let device = device();
    let compiler = Compiler::new(Target::Vulkan).device(device.profile().clone());
    let artifact = compiler.compile(draw.f.source(&[&sums])).unwrap();
    let reason = artifact.outcomes()[0].instruction.clone().unwrap_err();
    assert!(reason.contains("is statically 1"), "{reason}");
    let mut inputs = draw.f.inputs();
    inputs[1] = matrix_compiler::Array::zeros(F32, &[96]);
    let error = artifact
        .load_on(&device)
        .unwrap()
        .call("f", &inputs)
        .unwrap_err();
    assert!(error.to_string().contains("must agree in size"), "{error}");
}
