//! Convolutions of an image with zeros between its pixels, by weights that a gather has flipped.

use matrix_compiler::{Array, Compiler, ElementType::F32, Reference, Target};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    chains::seeds,
    machine::{Machine, on_every_target},
};

on_every_target!(drawn_layers_agree_with_the_reference);

struct Axis {
    size: i64,
    stride: i64,
    window: i64,
    /// The zeros before the first pixel and after the last.
    edges: [i64; 2],
}

impl Axis {
    fn spread(&self) -> i64 {
        (self.edges[0] + (self.size - 1) * self.stride + 1 + self.edges[1]).max(self.window)
    }
}

struct Layer {
    axes: Vec<Axis>,
    /// The batch, the channels and the filters.
    counts: [i64; 3],
    has_channels_last: bool,
    has_dynamic_batch: bool,
    types: [&'static str; 2],
}

impl Layer {
    fn drawn(rng: &mut StdRng) -> Self {
        let axis = |rng: &mut StdRng| {
            let stride = rng.random_range(1..=3);
            let window = *[stride, 2 * stride, rng.random_range(1..=5)]
                .choose(rng)
                .unwrap();
            let edges = [(); 2].map(|()| rng.random_range(0..=window + 1));
            Axis {
                size: rng.random_range(1..9),
                stride,
                window,
                edges,
            }
        };
        Self {
            axes: Vec::from_iter((0..rng.random_range(1..=2)).map(|_| axis(rng))),
            counts: [1..3, 1..20, 2..20].map(|it| rng.random_range(it)),
            has_channels_last: rng.random_bool(0.4),
            has_dynamic_batch: rng.random_bool(0.4),
            types: *[["f32", "f32"], ["f32", "f32"], ["i8", "i32"]]
                .choose(rng)
                .unwrap(),
        }
    }

    fn weight_count(&self) -> i64 {
        self.axes
            .iter()
            .fold(self.counts[1] * self.counts[2], |all, it| all * it.window)
    }

    fn source(&self, name: &str, weights: &[f32]) -> String {
        let ([batch, channels, filters], [narrow, wide]) = (self.counts, self.types);
        let along = |of: fn(&Axis) -> i64| Vec::from_iter(self.axes.iter().map(of));
        let join = |numbers: &[&[i64]], by: &str| {
            Vec::from_iter(numbers.concat().iter().map(i64::to_string)).join(by)
        };
        let image = |n, c, space: Vec<i64>, by| match self.has_channels_last {
            true => join(&[&[n], &space, &[c]], by),
            false => join(&[&[n, c], &space], by),
        };
        let x = format!(
            "tensor<{}x{narrow}>",
            image(batch, channels, along(|it| it.size), "x")
        );
        let z = format!(
            "tensor<{}x{narrow}>",
            image(batch, channels, along(Axis::spread), "x")
        );
        let y = format!(
            "tensor<{}x{wide}>",
            image(batch, filters, along(|it| it.spread() - it.window + 1), "x")
        );
        let [x, z, y] = [x, z, y].map(|it| match self.has_dynamic_batch {
            true => it.replacen(&format!("<{batch}x"), "<?x", 1),
            false => it,
        });
        let mut sizes = image(batch, channels, along(|it| it.size), ", ");
        let images = if self.has_dynamic_batch {
            "%images"
        } else {
            ""
        };
        if self.has_dynamic_batch {
            sizes.replace_range(..1, images);
        }
        let (windows, rank) = (along(|it| it.window), self.axes.len());
        let stored = format!(
            "tensor<{}x{narrow}>",
            join(&[&[channels, filters], &windows], "x")
        );
        let (op, w, [filter, channel, taps]) = match self.has_channels_last {
            true => (
                ["1d_nwc_wcf", "2d_nhwc_hwcf"],
                join(&[&windows, &[channels, filters]], "x"),
                [rank + 1, rank, 0],
            ),
            false => (
                ["1d_ncw_fcw", "2d_nchw_fchw"],
                join(&[&[filters, channels], &windows], "x"),
                [0, 1, 2],
            ),
        };
        let flips = String::from_iter(windows.iter().enumerate().map(|(i, window)| format!(
            "%i{i} = linalg.index {} : index  %n{i} = arith.constant {} : index  %t{i} = arith.subi %n{i}, %i{i} : index\n",
            taps + i, window - 1
        )));
        let bytes = weights.iter().flat_map(|&it| match narrow {
            "f32" => it.to_le_bytes().to_vec(),
            _ => vec![it as i8 as u8],
        });
        format!(
            "func.func @{name}(%x: {x}, %start: {y}) -> {y} {{
               %stored = arith.constant dense<\"0x{}\"> : {stored}
               %room = tensor.empty() : tensor<{w}x{narrow}>
               %w = linalg.map outs(%room : tensor<{w}x{narrow}>) (%old: {narrow}) {{
                 %f = linalg.index {filter} : index  %c = linalg.index {channel} : index
                 {flips}
                 %weight = tensor.extract %stored[%c, %f, {}] : {stored}
                 linalg.yield %weight : {narrow}
               }}
               %zero = arith.constant {} : {narrow}
               %first = arith.constant 0 : index
               %images = tensor.dim %x, %first : {x}
               %empty = tensor.empty({images}) : {z}
               %zeros = linalg.fill ins(%zero : {narrow}) outs(%empty : {z}) -> {z}
               %z = tensor.insert_slice %x into %zeros[{}] [{sizes}] [{}] : {x} into {z}
               %y = linalg.conv_{} ins(%z, %w : {z}, tensor<{w}x{narrow}>) outs(%start : {y}) -> {y}
               return %y : {y}
             }}\n",
            String::from_iter(bytes.map(|it| format!("{it:02x}"))),
            ["%t0", "%t0, %t1"][rank - 1],
            if narrow == "f32" { "0.0" } else { "0" },
            image(0, 0, along(|it| it.edges[0]), ", "),
            image(1, 1, along(|it| it.stride), ", "),
            op[rank - 1],
        )
    }
}

fn drawn_layers_agree_with_the_reference(machine: &Machine) {
    for seed in seeds(2) {
        let mut rng = StdRng::seed_from_u64(seed * 8 + machine.target as u64);
        let module = String::from_iter((0..4).map(|i| {
            let layer = Layer::drawn(&mut rng);
            let weights = (0..layer.weight_count()).map(|_| rng.random_range(-9_i8..9).into());
            layer.source(&format!("f{i}"), &Vec::from_iter(weights))
        }));
        let program = machine
            .load(&module)
            .unwrap_or_else(|error| panic!("{error}\n{module}"));
        let reference = Reference::new(&module, "case.mlir").unwrap();
        let artifact = Compiler::new(Target::Native).compile(&module).unwrap();
        for name in artifact.signatures().iter().map(|it| &it.name) {
            let arguments = artifact.random_arguments(name, 2, seed).unwrap();
            let results = program.call(name, &arguments).unwrap();
            let agreement =
                reference.check_loaded(&program, name, &arguments, &arguments, &results);
            agreement.unwrap_or_else(|error| panic!("{error}\n{module}"));
        }
    }
}

fn doubling(window: i64) -> Layer {
    Layer {
        axes: vec![Axis {
            size: 4,
            stride: 2,
            window,
            edges: [window - 1; 2],
        }],
        counts: [1, 1, 2],
        has_channels_last: false,
        has_dynamic_batch: true,
        types: ["f32"; 2],
    }
}

#[test]
fn each_phase_sums_only_its_own_taps() {
    for (window, depths) in [(4, vec![2]), (3, vec![2, 1])] {
        let weights = Vec::from_iter((0..2 * window).map(|it| it as f32));
        let source = doubling(window).source("f", &weights);
        let artifact = Compiler::new(Target::Native).compile(source).unwrap();
        assert_eq!(
            Vec::from_iter(artifact.outcomes().iter().filter_map(|it| it.depth)),
            depths
        );
    }
}

/// Zero times infinity is NaN, so neither a product too few nor one too many may be made.
#[test]
fn infinities_meet_the_same_zeros() {
    let machine = Machine::new(Target::Native);
    let results = |weight: f32, pixel: f64| {
        let source = doubling(3).source("f", &[weight, 1.0, 1.0, 1.0, 1.0, 2.0]);
        let x = Array::from_f64(F32, &[1, 1, 4], |i| if i == 1 { pixel } else { 1.0 });
        let y = machine
            .load(&source)
            .unwrap()
            .call("f", &[x, Array::zeros(F32, &[1, 2, 9])])
            .unwrap();
        Vec::from_iter((0..9).map(|i| y[0].get_f64(i).to_string())).join(" ")
    };
    assert_eq!(
        results(f32::INFINITY, 1.0),
        "inf NaN inf NaN inf NaN inf NaN NaN"
    );
    assert_eq!(results(1.0, f64::INFINITY), "1 1 inf inf inf 1 2 1 1");
}

#[test]
fn the_numbers_of_images_must_agree() {
    let source = doubling(4).source("f", &[1.0; 8]);
    let program = Machine::new(Target::Native).load(&source).unwrap();
    for [images, results] in [[2, 1], [1, 2]] {
        let arguments = [
            Array::zeros(F32, &[images, 1, 4]),
            Array::zeros(F32, &[results, 2, 10]),
        ];
        let error = program.call("f", &arguments).unwrap_err().to_string();
        assert!(error.contains("agree"), "{error}");
    }
}

#[test]
fn odd_uses_of_a_spread_image_agree_with_the_reference() {
    let machine = crate::property::Machine::new(Target::Native, 0, None);
    crate::rows::agrees_with_the_reference(&machine, include_str!("odd.mlir"), 2);
}
