//! Drawn convolutions agree with the reference on each CPU target.

use matrix_compiler::Target;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{chains::seeds, property::Machine, rows::agrees_with_the_reference};

const TARGETS: [Target; 6] = [
    Target::Native,
    Target::ArmSme2,
    Target::PpcMma,
    Target::X86,
    Target::ArmNeon,
    Target::ArmSme,
];

fn drawn_convolution(rng: &mut StdRng) -> String {
    let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
    let [batch, channels, filters, height, width] = [
        &[1, 2][..],
        &[1, 3, 10, 70],
        &[2, 9, 33],
        &[1, 3, 7],
        &[1, 3, 7, 16, 35],
    ]
    .map(&mut pick);
    let [down, across, stride, dilation] =
        [&[1, 3][..], &[1, 2, 3, 5], &[1, 1, 2, 2, 3], &[1, 1, 2]].map(&mut pick);
    let reach = |size: usize, window: usize| (size - 1) * stride + (window - 1) * dilation + 1;
    let (high, wide) = (reach(height, down), reach(width, across));
    let (op, shapes) = match rng.random_range(0..6) {
        0 => (
            "conv_2d_nhwc_fhwc",
            [
                vec![batch, high, wide, channels],
                vec![filters, down, across, channels],
                vec![batch, height, width, filters],
            ],
        ),
        1 => (
            "conv_2d_ngchw_gfchw",
            [
                vec![batch, 2, channels, high, wide],
                vec![2, filters, channels, down, across],
                vec![batch, 2, filters, height, width],
            ],
        ),
        _ => (
            "conv_2d_nchw_fchw",
            [
                vec![batch, channels, high, wide],
                vec![filters, channels, down, across],
                vec![batch, filters, height, width],
            ],
        ),
    };
    let ty = ["f32", "f32", "f32", "f64", "i32"].choose(rng).unwrap();
    let [image, weights, out] = shapes.map(|it| {
        format!(
            "tensor<{}{ty}>",
            String::from_iter(it.iter().map(|it| format!("{it}x")))
        )
    });
    format!(
        "(%x: {image}, %w: {weights}, %start: {out}) -> {out} {{
           %sum = linalg.{op} {{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}
               ins(%x, %w : {image}, {weights}) outs(%start : {out}) -> {out}
           return %sum : {out}
         }}\n"
    )
}

#[test]
fn drawn_convolutions_agree_with_the_reference() {
    for seed in seeds(6) {
        let mut rng = StdRng::seed_from_u64(seed);
        let module = String::from_iter(
            (0..6).map(|i| format!("func.func @f{i}{}", drawn_convolution(&mut rng))),
        );
        let machine = Machine::new(
            TARGETS[seed as usize % 6],
            seed as usize / 6 + seed as usize % 3,
            None,
        );
        agrees_with_the_reference(&machine, &module, 1);
    }
}
