//! Sines, cosines and powers on a CPU's vectors, at drawn arguments, in a map and after a matmul.

use matrix_compiler::{Array, Compiler, ElementType::F32, Target};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::f64::consts::FRAC_PI_2;

use crate::machine::Machine;

mod are_accurate {
    crate::machine::on_every_target!(
        are_accurate: arm_neon ArmNeon, arm_sme2 ArmSme2, native Native, ppc_mma PpcMma, x86 X86
    );
}

const SHAPE: [usize; 2] = [1000, 20];

struct Case {
    name: &'static str,
    /// Computes `%z` from `%x` and `%y`.
    body: &'static str,
    draw: fn(&mut StdRng) -> [f32; 2],
    wanted: fn(f64, f64) -> f64,
    /// In units of the last place. Just over a half makes each result exact that can be.
    allowed: f64,
}

fn any_finite(rng: &mut StdRng) -> f32 {
    let size = f32::from_bits(rng.random_range(1..f32::INFINITY.to_bits()));
    if rng.random() { size } else { -size }
}

fn angle(rng: &mut StdRng) -> [f32; 2] {
    let near_a_zero = (f64::from(rng.random_range(1..1 << 20)) * FRAC_PI_2) as f32;
    let kinds = [any_finite(rng), rng.random_range(-10.0..10.0), near_a_zero];
    [kinds[rng.random_range(0..kinds.len())], 0.0]
}

fn base_and_exponent(rng: &mut StdRng) -> [f32; 2] {
    let base = match rng.random_range(0..3) {
        0 => return [30, 8].map(|most: i8| rng.random_range(-most..=most).into()),
        1 => any_finite(rng).abs(),
        _ => 1.0 + rng.random_range(1e-6..0.5),
    };
    // From underflow to overflow.
    [base, rng.random_range(-160.0..140.0) / base.log2()]
}

const CASES: [Case; 5] = [
    Case {
        name: "sin",
        body: "%z = math.sin %x : f32",
        draw: angle,
        wanted: |x, _| x.sin(),
        allowed: 5.0,
    },
    Case {
        name: "cos",
        body: "%z = math.cos %x : f32",
        draw: angle,
        wanted: |x, _| x.cos(),
        allowed: 5.0,
    },
    Case {
        name: "power",
        body: "%z = math.powf %x, %y : f32",
        draw: base_and_exponent,
        wanted: f64::powf,
        allowed: 0.51,
    },
    Case {
        name: "cube",
        body: "%n = arith.constant 3.0 : f32\n%z = math.powf %x, %n : f32",
        draw: |rng| [any_finite(rng), 0.0],
        wanted: |x, _| x.powi(3),
        allowed: 5.0,
    },
    Case {
        name: "whole_power",
        body: "%n = arith.constant -3 : i64\n%z = math.fpowi %x, %n : f32, i64",
        draw: |rng| [rng.random_range(-1e3..1e3), 0.0],
        wanted: |x, _| x.powi(-3),
        allowed: 5.0,
    },
];

/// The function alone, and as the epilogue of a product with `%w`.
fn source(case: &Case) -> String {
    let function = |form, x| {
        format!(
            "func.func @{}_{form}(%a: !T, %b: !T, %w: !W) -> !T {{
               %zeros = arith.constant dense<0.0> : !T
               %product = linalg.matmul ins(%a, %w : !T, !W) outs(%zeros : !T) -> !T
               %empty = tensor.empty() : !T
               %result = linalg.map ins({x}, %b : !T, !T) outs(%empty : !T) (%x: f32, %y: f32, %old: f32) {{
                 {}
                 linalg.yield %z : f32
               }}
               return %result : !T
             }}\n",
            case.name, case.body
        )
    };
    let [rows, columns] = SHAPE;
    (function("map", "%a") + &function("epilogue", "%product"))
        .replace("!T", &format!("tensor<{rows}x{columns}xf32>"))
        .replace("!W", &format!("tensor<{columns}x{columns}xf32>"))
}

fn units_off(given: f32, wanted: f64) -> f64 {
    let rounded = wanted as f32;
    if given == rounded {
        return 0.0;
    }
    let size = rounded.abs().min(f32::MAX);
    (f64::from(given) - wanted).abs() / f64::from(size - size.next_down())
}

fn are_accurate(machine: &Machine) {
    let program = machine
        .load(&CASES.each_ref().map(source).concat())
        .unwrap();
    let ([rows, columns], mut rng) = (SHAPE, StdRng::seed_from_u64(machine.target as u64));
    for case in CASES {
        let drawn = Vec::from_iter((0..rows * columns).map(|_| (case.draw)(&mut rng)));
        let [x, y] = [0, 1].map(|side| Array::from_f64(F32, &SHAPE, |i| drawn[i][side].into()));
        let identity = Array::from_f64(F32, &[columns; 2], |i| (i % (columns + 1) == 0).into());
        let arguments = [x, y, identity];
        for form in ["map", "epilogue"] {
            let name = format!("{}_{form}", case.name);
            let result = program.call(&name, &arguments).unwrap().remove(0);
            for (i, &[x, y]) in drawn.iter().enumerate() {
                let (given, wanted) = (result.get_f64(i), (case.wanted)(x.into(), y.into()));
                assert!(
                    units_off(given as f32, wanted) <= case.allowed,
                    "{name}({x:e}, {y:e}) is {wanted:e}, not {given:e}"
                );
            }
        }
    }
}

#[test]
fn need_no_libm() {
    for target in [
        Target::ArmNeon,
        Target::ArmSme2,
        Target::PpcMma,
        Target::X86,
    ] {
        let artifact = Compiler::new(target).compile(CASES.each_ref().map(source).concat());
        let code = artifact.unwrap().assembly().unwrap();
        for call in ["sinf", "cosf", "powf", "floorf", "__powi"] {
            assert!(!code.contains(call), "{target} calls {call}");
        }
    }
}
