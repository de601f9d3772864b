//! Drawn 8-bit products with zero points, as ONNX spells them, reach the 8-bit instructions.

use matrix_compiler::Target;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{chains::seeds, property::Machine, rows::agrees_with_the_reference};

/// `%{name}_less`: the bytes of `%name` in 32 bits, less a zero point for the tensor or along its last dimension.
fn centred(rng: &mut StdRng, name: &str, shape: &str, last: Option<&str>) -> (String, String) {
    let extend = *["extsi", "extui"].choose(rng).unwrap();
    let (point, at) = last.map_or(("tensor<i8>".into(), ""), |it| {
        (format!("tensor<{it}xi8>"), "j")
    });
    let [bytes, words] = ["i8", "i32"].map(|it| format!("tensor<{shape}x{it}>"));
    let body = format!(
        "%{name}_wide = arith.{extend} %{name} : {bytes} to {words}
         %{name}_empty = tensor.empty() : {words}
         %{name}_less = linalg.generic {{indexing_maps = [#each, affine_map<(i, j) -> ({at})>, #each], iterator_types = [\"parallel\", \"parallel\"]}}
             ins(%{name}_wide, %{name}_zero : {words}, {point}) outs(%{name}_empty : {words}) {{
         ^bb0(%x: i32, %z: i8, %old: i32):
           %point = arith.{extend} %z : i8 to i32
           %less = arith.subi %x, %point : i32
           linalg.yield %less : i32
         }} -> {words}\n"
    );
    (format!("%{name}: {bytes}, %{name}_zero: {point}"), body)
}

fn drawn_matmul(rng: &mut StdRng) -> String {
    let [m, n, k] = [2..40, 2..40, 1..90].map(|it| rng.random_range(it).to_string());
    let (mut a, mut centre_a) = centred(rng, "a", &format!("{m}x{k}"), None);
    // As when activations are quantised just before.
    if rng.random_bool(0.5) {
        a = a.replace("%a:", "%given:");
        centre_a.insert_str(
            0,
            &format!("%a = arith.muli %given, %given : tensor<{m}x{k}xi8>\n"),
        );
    }
    let by_column = rng.random_bool(0.5).then_some(&*n);
    let (mut b, mut centre_b) = centred(rng, "b", &format!("{k}x{n}"), by_column);
    if rng.random_bool(0.5) {
        let count = k.parse::<usize>().unwrap() * n.parse::<usize>().unwrap();
        let bytes = String::from_iter((0..count).map(|_| format!("{:02X}", rng.random::<u8>())));
        b = b.replace("%b:", "%unused:");
        centre_b.insert_str(
            0,
            &format!("%b = arith.constant dense<\"0x{bytes}\"> : tensor<{k}x{n}xi8>\n"),
        );
    }
    let (wide, kept) = (
        format!("tensor<{m}x{n}xi64>"),
        *["i32", "i16"].choose(rng).unwrap(),
    );
    format!(
        "({a}, {b}, %start: {wide}) -> tensor<{m}x{n}x{kept}> {{
           {centre_a}{centre_b}
           %sum = linalg.matmul ins(%a_less, %b_less : tensor<{m}x{k}xi32>, tensor<{k}x{n}xi32>) outs(%start : {wide}) -> {wide}
           %kept = arith.trunci %sum : {wide} to tensor<{m}x{n}x{kept}>
           return %kept : tensor<{m}x{n}x{kept}>
         }}\n"
    )
}

fn drawn_convolution(rng: &mut StdRng) -> String {
    let [side, window, stride, channels, filters] =
        [2..7, 1..4, 1..3, 1..9, 2..20].map(|it| rng.random_range(it));
    let whole = (side - 1) * stride + window;
    let image = format!("tensor<2x{whole}x{whole}x{channels}xi8>");
    let weights = format!("tensor<{window}x{window}x{channels}x{filters}xi8>");
    let out = format!("tensor<2x{side}x{side}x{filters}xi32>");
    format!(
        "(%x: {image}, %w: {weights}, %y: i32, %z: i32, %start: {out}) -> {out} {{
           %sum = linalg.conv_2d_nhwc_hwcf_q {{strides = dense<{stride}> : vector<2xi64>}}
               ins(%x, %w, %y, %z : {image}, {weights}, i32, i32) outs(%start : {out}) -> {out}
           return %sum : {out}
         }}\n"
    )
}

#[test]
fn zero_points_and_wide_sums_reach_the_byte_instructions() {
    for seed in seeds(4) {
        let mut rng = StdRng::seed_from_u64(seed);
        let function = |i: usize| {
            format!(
                "func.func @f{i}{}",
                [drawn_matmul, drawn_matmul, drawn_convolution][i % 3](&mut rng)
            )
        };
        let module = "#each = affine_map<(i, j) -> (i, j)>\n".to_owned()
            + &String::from_iter((0..6).map(function));
        let (target, instruction) =
            [(Target::ArmSme, "(8-bit)"), (Target::PpcMma, "xvi8ger4")][seed as usize % 2];
        let artifact =
            agrees_with_the_reference(&Machine::new(target, seed as usize / 2, None), &module, 1);
        let is_on_bytes = |it: &matrix_compiler::Outcome| {
            it.instruction
                .as_ref()
                .is_ok_and(|it| it.contains(instruction))
        };
        assert_eq!(
            artifact
                .outcomes()
                .iter()
                .filter(|it| is_on_bytes(it))
                .count(),
            6,
            "{:?}\n{module}",
            artifact.outcomes()
        );
    }
}
