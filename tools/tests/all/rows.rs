//! Map and row kernels on the CPU targets.

use matrix_compiler::{Array, Artifact, ElementType::F32, Reference, Target};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    chains::{MULTIPLY, binary, drawn_chain, drawn_shape, layer_norm, rms_norm, seeds, softmax},
    property::Machine,
    tensors::{Function, Tensor},
};

const TARGETS: [Target; 5] = [
    Target::Native,
    Target::X86,
    Target::ArmNeon,
    Target::PpcMma,
    Target::ArmSme2,
];

/// Functions that share one module and one process.
const BATCH: u64 = 8;

pub fn machine(batch: u64) -> Machine {
    Machine::new(
        TARGETS[batch as usize % TARGETS.len()],
        batch as usize / 2,
        None,
    )
}

/// Gives how many kernels the module calls for each function.
fn check(
    batch: u64,
    tolerance: f64,
    draw: impl Fn(&mut StdRng) -> (Function, Vec<Tensor>),
) -> Vec<usize> {
    let drawn =
        Vec::from_iter((0..BATCH).map(|i| draw(&mut StdRng::seed_from_u64(batch * BATCH + i))));
    let source = |(i, (f, results)): (usize, &(Function, Vec<Tensor>))| {
        f.source(&Vec::from_iter(results))
            .replace("@f(", &format!("@f{i}("))
            + "\n"
    };
    let (machine, module) = (
        machine(batch),
        String::from_iter(drawn.iter().enumerate().map(source)),
    );
    eprintln!("batch {batch}: {}", machine.flags);
    let (artifact, program) = machine
        .load(&module)
        .unwrap_or_else(|error| panic!("{error}\n{module}"));
    for (i, (f, results)) in drawn.iter().enumerate() {
        f.compare(
            &program,
            &format!("f{i}"),
            &Vec::from_iter(results),
            tolerance,
        );
    }
    let code = artifact.mlir().unwrap();
    let calls = |i| {
        let body = code.split("llvm.func ").find(|it| {
            it.starts_with(&format!("internal @f{i}."))
                || it.starts_with(&format!("internal @__matrix_f{i}("))
        });
        body.unwrap_or_else(|| panic!("{code}"))
            .matches("llvm.call @matrix_kernel")
            .count()
    };
    (0..BATCH).map(calls).collect()
}

#[test]
fn drawn_chains_are_exact() {
    let kernels: usize = seeds(15)
        .flat_map(|batch| check(batch, 0.0, drawn_chain))
        .sum();
    assert!(
        kernels >= seeds(15).count() * BATCH as usize / 2,
        "only {kernels} kernels"
    );
}

#[test]
fn softmax_and_the_norms_are_one_kernel() {
    for batch in seeds(5) {
        let kernels = check(batch, 1e-4, |rng| {
            let (mut f, mut shape) = (Function::default(), drawn_shape(rng, 3));
            (shape[0].0, shape[2].0) = (shape[0].0.max(2), shape[2].0.max(17));
            let rows = *["xy", "xy", "x"].choose(rng).unwrap();
            let x = (
                f.argument(F32, &shape, || rng.random_range(-4.0..4.0)),
                "xyz".into(),
            );
            let gain = (
                f.argument(F32, &shape[2..], || rng.random_range(-2.0..2.0)),
                "z".into(),
            );
            let normal = [softmax, rms_norm, layer_norm].choose(rng).unwrap()(&mut f, &x, rows);
            let y = binary(&mut f, MULTIPLY, &normal, &gain, "xyz").0;
            (f, vec![y])
        });
        assert_eq!(kernels, [1; BATCH as usize]);
    }
}

/// A padded image, a window that slides over each channel, and a map of the result and its position.
fn drawn_window(rng: &mut StdRng) -> String {
    let [channels, height, width] = [1..20, 1..13, 1..70].map(|it| rng.random_range(it));
    let [side, stride, dilation, padding] =
        [1..=5, 1..=3, 1..=2, 0..=2].map(|it| rng.random_range(it));
    let reach = (side - 1) * dilation + 1;
    let padded = [height, width].map(|it: i64| (it + 2 * padding).max(reach));
    let is_last = rng.random_bool(0.5);
    let order = |c: i64, [h, w]: [i64; 2], n: i64| {
        if is_last { [n, h, w, c] } else { [n, c, h, w] }.map(|it| it.to_string())
    };
    let ty = *["f32", "i32", "i16"].choose(rng).unwrap();
    let tensor = |sides| format!("tensor<{}x{ty}>", order(channels, sides, 2).join("x"));
    let [image, whole, out] = [
        [height, width],
        padded,
        padded.map(|it| (it - reach) / stride + 1),
    ]
    .map(tensor);
    let [low, high] = [
        [padding; 2],
        [padded[0] - height - padding, padded[1] - width - padding],
    ]
    .map(|it| order(0, it, 0).join(", "));
    let (op, window) = match (rng.random_bool(0.5), is_last) {
        (true, true) => (
            "depthwise_conv_2d_nhwc_hwc",
            format!("{side}x{side}x{channels}"),
        ),
        (true, false) => (
            "depthwise_conv_2d_nchw_chw",
            format!("{channels}x{side}x{side}"),
        ),
        (false, true) => ("pooling_nhwc_max", format!("{side}x{side}")),
        (false, false) => ("pooling_nchw_sum", format!("{side}x{side}")),
    };
    let (one, add, number) = match ty {
        "f32" => (
            "1.0",
            "addf",
            "%w = arith.index_cast %at : index to i32\n%n = arith.sitofp %w : i32 to f32"
                .to_owned(),
        ),
        _ => (
            "1",
            "addi",
            format!("%n = arith.index_cast %at : index to {ty}"),
        ),
    };
    let along = rng.random_range(0..4);
    format!(
        "(%image: {image}, %window: tensor<{window}x{ty}>) -> {out} {{
           %one = arith.constant {one} : {ty}
           %whole = tensor.pad %image low[{low}] high[{high}] {{
           ^bb0(%a: index, %b: index, %c: index, %d: index):
             tensor.yield %one : {ty}
           }} : {image} to {whole}
           %empty = tensor.empty() : {out}
           %start = linalg.fill ins(%one : {ty}) outs(%empty : {out}) -> {out}
           %slid = linalg.{op} {{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}
               ins(%whole, %window : {whole}, tensor<{window}x{ty}>) outs(%start : {out}) -> {out}
           %y = linalg.map ins(%slid : {out}) outs(%empty : {out}) (%x: {ty}, %old: {ty}) {{
             %at = linalg.index {along} : index
             {number}
             %s = arith.{add} %x, %n : {ty}
             linalg.yield %s : {ty}
           }}
           return %y : {out}
         }}\n"
    )
}

pub fn agrees_with_the_reference(machine: &Machine, module: &str, size: usize) -> Artifact {
    let (artifact, program) = machine
        .load(module)
        .unwrap_or_else(|error| panic!("{error}\n{module}"));
    let reference = Reference::new(module, "case.mlir").unwrap();
    for name in artifact.signatures().iter().map(|it| &it.name) {
        let before = artifact.random_arguments(name, size, 1).unwrap();
        let mut after = before.clone();
        let results = program.call(name, &mut after).unwrap();
        let agreement = reference.check_loaded(&program, name, &before, &after, &results);
        agreement.unwrap_or_else(|error| panic!("{error}, with {}\n{module}", machine.flags));
    }
    artifact
}

#[test]
fn drawn_windows_agree_with_the_reference() {
    for batch in seeds(5) {
        let mut rng = StdRng::seed_from_u64(batch);
        let module = String::from_iter(
            (0..BATCH).map(|i| format!("func.func @f{i}{}", drawn_window(&mut rng))),
        );
        agrees_with_the_reference(&machine(batch), &module, 1);
    }
}

#[test]
fn neighbours_of_a_contraction_in_a_loop_stay_in_streaming_mode() {
    let module = "
      !m = memref<?x?xf32>
      func.func @f(%a: !m, %b: !m, %c: !m, %d: !m) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        scf.for %i = %c0 to %c3 step %c1 {
          linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
          linalg.softmax dimension(1) ins(%c : !m) outs(%d : !m)
        }
        return
      }";
    for variant in [0, 4] {
        let code =
            agrees_with_the_reference(&Machine::new(Target::ArmSme, variant, None), module, 37);
        let code = code.assembly().unwrap();
        assert!(
            code.contains("fdiv\tz") && !code.contains("fdiv\tv"),
            "{code}"
        );
    }
}

#[test]
fn extrema_of_rows_treat_nan_as_their_op_does() {
    const LENGTH: usize = 83;
    type Combine<'a> = &'a dyn Fn(f64, f64) -> f64;
    let keeping_nan = |pick: fn(f64, f64) -> f64| {
        move |x: f64, y: f64| {
            if x.is_nan() || y.is_nan() {
                f64::NAN
            } else {
                pick(x, y)
            }
        }
    };
    let ops: [(&str, Combine); 4] = [
        ("maximumf", &keeping_nan(f64::max)),
        ("minimumf", &keeping_nan(f64::min)),
        ("maxnumf", &f64::max),
        ("minnumf", &f64::min),
    ];
    let starts = [("0.5", 0.5), ("0x7FC00000", f64::NAN)];
    let cases = || {
        ops.iter()
            .flat_map(|op| starts.iter().map(move |start| (op, start)))
            .enumerate()
    };
    let module = String::from_iter(cases().map(|(i, ((op, _), (start, _)))| format!(
        "func.func @f{i}(%x: tensor<?x{LENGTH}xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
           %start = arith.constant {start} : f32
           %starts = linalg.fill ins(%start : f32) outs(%y : tensor<?xf32>) -> tensor<?xf32>
           %found = linalg.reduce {{ arith.{op} }} ins(%x : tensor<?x{LENGTH}xf32>) outs(%starts : tensor<?xf32>) dimensions = [1]
           return %found : tensor<?xf32>
         }}\n")));
    // Each odd value at each place, and then in all of them.
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MAX.into()];
    let row = |value: f64, place: usize| {
        Vec::from_iter((0..LENGTH).map(|i| {
            if place == i || place == LENGTH {
                value
            } else {
                (i * 7 % 31) as f64 - 15.0
            }
        }))
    };
    let rows = Vec::from_iter(
        odd.iter()
            .flat_map(|&value| (0..=LENGTH).map(move |place| row(value, place))),
    );
    for batch in 0..7 {
        let machine = machine(batch);
        let (_, program) = machine.load(&module).unwrap();
        for (i, ((op, combine), &(_, start))) in cases() {
            let x = Array::from_f64(F32, &[rows.len(), LENGTH], |i| rows[i / LENGTH][i % LENGTH]);
            let found = &program
                .call(&format!("f{i}"), &mut [x, Array::zeros(F32, &[rows.len()])])
                .unwrap()[0];
            for (j, row) in rows.iter().enumerate() {
                let (found, wanted) = (
                    found.get_f64(j),
                    row.iter().fold(start, |x, &y| combine(x, y)),
                );
                assert!(
                    found == wanted || found.is_nan() && wanted.is_nan(),
                    "{op} from {start} of {row:?} is {found} with {}",
                    machine.flags
                );
            }
        }
    }
}

#[test]
fn the_copies_of_a_concatenation_are_vectorised() {
    let module = "
      !piece = tensor<1x3x8x64xf32>
      func.func @f(%x: !piece, %y: !piece, %z: !piece) -> tensor<3x3x8x64xf32> {
        %all = tensor.concat dim(0) %x, %y, %z : (!piece, !piece, !piece) -> tensor<3x3x8x64xf32>
        return %all : tensor<3x3x8x64xf32>
      }";
    let artifact = agrees_with_the_reference(&machine(0).printing_plans(), module, 1);
    let plans = Vec::from_iter(artifact.remarks().iter().map(ToString::to_string));
    assert!(
        !plans.is_empty() && plans.iter().all(|it| it.contains("lanes")),
        "{plans:?}"
    );
}
