//! Quantised weights and activations on the CPU targets.

pub mod draw;
mod groups;

use crate::{chains::seeds, property::Machine, tensors::Tensor};
use draw::Draw;
use matrix_compiler::{Array, Target};
use rand::RngExt;

const TARGETS: [Target; 7] = [
    Target::ArmSme2,
    Target::X86,
    Target::PpcMma,
    Target::ArmNeon,
    Target::Native,
    Target::ArmSme,
    Target::X86,
];

/// Functions that share one module and one process.
const BATCH: u64 = 6;

/// Runs drawn functions on each machine in turn. Gives the share that are a single kernel.
fn check(name: &str, batches: u64, draw: impl Fn(u64) -> (Draw, Tensor)) -> f64 {
    let (mut fused, mut all) = (0, 0);
    for batch in seeds(batches) {
        let (target, round) = (
            TARGETS[batch as usize % TARGETS.len()],
            batch as usize / TARGETS.len(),
        );
        let machine = Machine::new(target, round + batch as usize % TARGETS.len() / 2, None);
        let drawn = Vec::from_iter((0..BATCH).map(|i| draw(batch * BATCH + i)));
        let source = |(i, (draw, result)): (usize, &(Draw, Tensor))| {
            let source = draw.f.source(&[result]).replace("@f(", &format!("@f{i}(")) + "\n";
            match draw.is_packed {
                true => source.replacen(">, %arg1", "> {matrix.packed}, %arg1", 1),
                false => source,
            }
        };
        let module = String::from_iter(drawn.iter().enumerate().map(source));
        let path = format!("{}/{name}-{batch}.mlir", env!("CARGO_TARGET_TMPDIR"),);
        std::fs::write(&path, &module).unwrap();
        eprintln!("batch {batch}: {path} {}", machine.flags);
        let (artifact, program) = machine
            .load(&module)
            .unwrap_or_else(|error| panic!("{error}"));
        let code = artifact.mlir().unwrap();
        for (i, (draw, result)) in drawn.iter().enumerate() {
            (draw.f).compare(&program, &format!("f{i}"), &[result], 0.0);
            if draw.is_packed {
                let (mut inputs, call) = (draw.f.inputs(), |name: String, inputs: &[Array]| {
                    program.call(&name, inputs).unwrap()
                });
                let wanted = call(format!("f{i}"), &inputs);
                inputs[0] = call(format!("f{i}_pack_0"), &inputs[..1]).remove(0);
                assert_eq!(call(format!("f{i}_packed"), &inputs), wanted, "f{i}");
            }
            let body = code.split("llvm.func ").find(|it| {
                it.starts_with(&format!("internal @f{i}."))
                    || it.starts_with(&format!("internal @__matrix_f{i}("))
            });
            fused += usize::from(body.unwrap().matches("llvm.call @matrix_kernel").count() == 1);
            all += 1;
        }
    }
    eprintln!("{fused} of {all} are fused");
    fused as f64 / all as f64
}

#[test]
fn drawn_constant_weights_are_decoded_in_the_kernel() {
    let share = check("weights", 14, |seed| {
        let mut draw = Draw::of_constants(seed);
        let result = match draw.rng.random_bool(0.5) {
            true => draw.product(),
            false => draw.product_of_rows(),
        };
        (draw, result)
    });
    assert!(share > 0.75, "{share}");
}

fn narrow_argument(seed: u64, is_scaled: bool) -> (Draw, Tensor) {
    let mut draw = match seed % 3 {
        0 => Draw::new(seed),
        _ => Draw::of_constants(seed),
    };
    draw.is_packed = seed % 3 == 1;
    draw.is_constant &= !is_scaled || seed.is_multiple_of(4);
    let result = draw.product_with_narrow_argument(is_scaled);
    (draw, result)
}

#[test]
fn drawn_narrow_arguments_are_read_as_they_are() {
    let share = check("arguments", 7, |seed| narrow_argument(seed, false));
    assert!(share > 0.9, "{share}");
}

/// A marked argument would be refused if its scales stayed. Many rows decode an unmarked one first.
#[test]
fn drawn_scales_of_narrow_arguments_move_to_the_sums() {
    let share = check("scaled-arguments", 7, |seed| narrow_argument(seed, true));
    assert!(share > 0.5, "{share}");
}

#[test]
fn drawn_groups_are_scaled_in_the_kernel() {
    let share = check("groups", 14, |seed| {
        let mut draw = if seed % 4 == 0 {
            Draw::new(seed)
        } else {
            Draw::of_constants(seed)
        };
        let result = draw.product_in_groups();
        (draw, result)
    });
    assert!(share > 0.4, "{share}");
}
