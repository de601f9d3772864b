//! Drawn convolutions agree with the reference on each CPU target.

use matrix_compiler::{Array, ElementType, Target};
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

/// A layer as a front end gives it: padded, with constant weights, and with work before and after.
fn drawn_layer(rng: &mut StdRng) -> String {
    let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
    let [batch, channels, filters, height, width] = [
        &[1, 1, 2][..],
        &[3, 16, 17, 24],
        &[8, 13, 16, 31, 56],
        &[1, 2, 5],
        &[4, 7, 15, 33],
    ]
    .map(&mut pick);
    let [down, across, stride, dilation] =
        [&[1, 3, 3][..], &[1, 2, 3, 3, 5], &[1, 1, 2, 3], &[1, 1, 2]].map(&mut pick);
    let reach = |size: usize, window: usize| (size - 1) * stride + (window - 1) * dilation + 1;
    let padded = [reach(height, down), reach(width, across)];
    let low = padded.map(|size| pick(&[0, 1, 1, 4]).min(size - 1));
    let high = [0, 1].map(|i| pick(&[0, 1, 1, 2]).min(padded[i] - low[i] - 1));
    let source = [0, 1].map(|i| padded[i] - low[i] - high[i]);

    let layout = pick(&[0, 0, 0, 1, 2]);
    let image = |batch, groups, channels, [y, x]: [usize; 2]| match layout {
        0 => vec![batch, channels, y, x],
        1 => vec![batch, y, x, channels],
        _ => vec![batch, groups, channels, y, x],
    };
    let (op, weights) = match layout {
        0 => ("conv_2d_nchw_fchw", vec![filters, channels, down, across]),
        1 => ("conv_2d_nhwc_hwcf", vec![down, across, channels, filters]),
        _ => (
            "conv_2d_ngchw_gfchw",
            vec![2, filters, channels, down, across],
        ),
    };
    let ty = *["f32", "f32", "f32", "f64", "i32"].choose(rng).unwrap();
    let (kind, point) = if ty == "i32" { ("i", "") } else { ("f", ".0") };
    let elements =
        (0..weights.iter().product()).flat_map(|_: usize| match (ty, rng.random_range(-9..10)) {
            ("f32", number) => (number as f32).to_le_bytes().to_vec(),
            ("f64", number) => f64::from(number).to_le_bytes().to_vec(),
            (_, number) => i32::to_le_bytes(number).to_vec(),
        });
    let elements = String::from_iter(elements.map(|it| format!("{it:02x}")));
    let is_dynamic = rng.random_bool(0.3);
    let [x, p, w, y] = [
        image(batch, 2, channels, source),
        image(batch, 2, channels, padded),
        weights,
        image(batch, 2, filters, [height, width]),
    ]
    .map(|it| {
        format!(
            "tensor<{}{ty}>",
            String::from_iter(it.iter().map(|it| format!("{it}x")))
        )
    });
    let [x, p, y] = [x, p, y].map(|it| match is_dynamic {
        true => it.replacen(&format!("<{batch}x"), "<?x", 1),
        false => it,
    });
    let images = if is_dynamic { "%images" } else { "" };
    let [low, high] = [low, high].map(|it| image(0, 0, 0, it));
    let indices = Vec::from_iter((0..low.len()).map(|i| format!("%i{i}: index"))).join(", ");
    let filler = [0, 0, 2].choose(rng).unwrap();
    let before = ["%x", "%twice"].choose(rng).unwrap();
    let after = ["%sum", "%residual", "%both"].choose(rng).unwrap();
    let (also, also_type) = [("%x", &x), ("%x", &x), ("%x", &x), ("%padded", &p)]
        .choose(rng)
        .copied()
        .unwrap();
    let convolve = |start| {
        format!("linalg.{op} {{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}
        ins(%padded, %w : {p}, {w}) outs({start} : {y}) -> {y}")
    };
    format!(
        "(%x: {x}, %other: {y}) -> ({y}, {also_type}) {{
           %w = arith.constant dense<\"0x{elements}\"> : {w}
           %filler = arith.constant {filler}{point} : {ty}
           %zero = arith.constant 0{point} : {ty}
           %first = arith.constant 0 : index
           %images = tensor.dim %x, %first : {x}
           %empty = tensor.empty({images}) : {y}
           %zeros = linalg.fill ins(%zero : {ty}) outs(%empty : {y}) -> {y}
           %twice = arith.add{kind} %x, %x : {x}
           %padded = tensor.pad {before} low{low:?} high{high:?} {{
           ^bb0({indices}):
             tensor.yield %filler : {ty}
           }} : {x} to {p}
           %sum = {}
           %residual = arith.sub{kind} %sum, %other : {y}
           %both = {}
           return {after}, {also} : {y}, {also_type}
         }}\n",
        convolve("%zeros"),
        convolve("%residual"),
    )
}

#[test]
fn drawn_layers_agree_with_the_reference() {
    let mut plans = Vec::new();
    for seed in seeds(13) {
        let mut rng = StdRng::seed_from_u64(seed);
        let module =
            String::from_iter((0..6).map(|i| format!("func.func @f{i}{}", drawn_layer(&mut rng))));
        let target = [
            Target::X86,
            Target::ArmSme2,
            Target::Native,
            Target::PpcMma,
            Target::X86,
            Target::ArmNeon,
            Target::Native,
            Target::ArmSme,
        ][seed as usize % 8];
        let machine = Machine::new(target, seed as usize / 2, None).printing_plans();
        let artifact = agrees_with_the_reference(&machine, &module, 1 + seed as usize % 3);
        plans.extend(artifact.remarks().iter().map(ToString::to_string));
    }
    for way in ["read in place by windows", "packed by windows"] {
        for pads in [false, true] {
            let is_such =
                |plan: &String| plan.contains(way) && plan.contains("no padded copy") == pads;
            assert!(
                plans.iter().any(is_such),
                "no image was {way}, with pads = {pads}"
            );
        }
    }
}

/// A 1×1 convolution of few pixels, and a padded depthwise one of its results, as MobileNet has them.
fn drawn_separable_block(rng: &mut StdRng) -> String {
    let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
    let [channels, filters, height, width, window] = [
        &[64, 70][..],
        &[16, 31, 56],
        &[1, 3, 5, 7],
        &[5, 7, 9],
        &[3, 5, 7],
    ]
    .map(&mut pick);
    let (batch, edge) = (*["1", "2", "?"].choose(rng).unwrap(), window / 2);
    let image = |channels, edges: usize| {
        format!(
            "tensor<{batch}x{channels}x{}x{}xf32>",
            height + edges,
            width + edges
        )
    };
    let (x, y, padded) = (
        image(channels, 0),
        image(filters, 0),
        image(filters, 2 * edge),
    );
    let (w, taps) = (
        format!("tensor<{filters}x{channels}x1x1xf32>"),
        format!("tensor<{filters}x{window}x{window}xf32>"),
    );
    let elements =
        (0..filters * channels).flat_map(|_| f32::from(rng.random_range(-9_i8..10)).to_le_bytes());
    let elements = String::from_iter(elements.map(|it| format!("{it:02x}")));
    format!(
        "(%x: {x}, %taps: {taps}) -> {y} {{
           %w = arith.constant dense<\"0x{elements}\"> : {w}
           %zero = arith.constant 0.0 : f32
           %first = arith.constant 0 : index
           %images = tensor.dim %x, %first : {x}
           %empty = tensor.empty({}) : {y}
           %zeros = linalg.fill ins(%zero : f32) outs(%empty : {y}) -> {y}
           %mixed = linalg.conv_2d_nchw_fchw ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}
           %padded = tensor.pad %mixed low[0, 0, {edge}, {edge}] high[0, 0, {edge}, {edge}] {{
           ^bb0(%n: index, %c: index, %i: index, %j: index):
             tensor.yield %zero : f32
           }} : {y} to {padded}
           %y = linalg.depthwise_conv_2d_nchw_chw ins(%padded, %taps : {padded}, {taps}) outs(%zeros : {y}) -> {y}
           return %y : {y}
         }}\n",
        if batch == "?" { "%images" } else { "" }
    )
}

#[test]
fn drawn_separable_blocks_are_two_kernels() {
    let mut plans = Vec::new();
    for seed in seeds(4) {
        let mut rng = StdRng::seed_from_u64(seed);
        let module = String::from_iter(
            (0..3).map(|i| format!("func.func @f{i}{}", drawn_separable_block(&mut rng))),
        );
        let target = [Target::X86, Target::X86, Target::Native, Target::ArmNeon][seed as usize % 4];
        let machine = Machine::new(target, seed as usize, None).printing_plans();
        let artifact = agrees_with_the_reference(&machine, &module, 2);
        plans.extend(artifact.remarks().iter().map(ToString::to_string));
        let code = artifact.mlir().unwrap();
        assert_eq!(
            code.matches("llvm.call @matrix_kernel").count(),
            2 * 3,
            "{module}"
        );
    }
    for way in ["read in place by windows", "lines, reduced in each lane"] {
        assert!(plans.iter().any(|it| it.contains(way)), "no plan was {way}");
    }
}

/// Zero times infinity is NaN, so such a weight's products with the padding have to be made.
#[test]
fn an_infinite_weight_meets_the_padding() {
    let mut weights = [1_f32; 16 * 32 * 3];
    weights[0] = f32::INFINITY;
    let weights = String::from_iter(
        weights
            .iter()
            .flat_map(|it| it.to_le_bytes())
            .map(|it| format!("{it:02x}")),
    );
    let module = format!(
        "func.func @f(%x: tensor<1x32x8xf32>) -> tensor<1x16x8xf32> {{
           %w = arith.constant dense<\"0x{weights}\"> : tensor<16x32x3xf32>
           %zero = arith.constant 0.0 : f32
           %zeros = arith.constant dense<0.0> : tensor<1x16x8xf32>
           %padded = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {{
           ^bb0(%n: index, %c: index, %i: index):
             tensor.yield %zero : f32
           }} : tensor<1x32x8xf32> to tensor<1x32x10xf32>
           %y = linalg.conv_1d_ncw_fcw ins(%padded, %w : tensor<1x32x10xf32>, tensor<16x32x3xf32>)
               outs(%zeros : tensor<1x16x8xf32>) -> tensor<1x16x8xf32>
           return %y : tensor<1x16x8xf32>
         }}"
    );
    for target in TARGETS {
        let (_, program) = Machine::new(target, 2, None).load(&module).unwrap();
        let ones = Array::from_f64(ElementType::F32, &[1, 32, 8], |_| 1.0);
        let y = &program.call("f", &mut [ones]).unwrap()[0];
        assert!(y.get_f64(0).is_nan(), "{target}");
        assert_eq!(
            [1, 8, 9].map(|i| y.get_f64(i)),
            [f64::INFINITY, 64.0, 96.0],
            "{target}"
        );
    }
}
