//! Sines, cosines and powers on a CPU's vectors, at drawn arguments, in a map and after a matmul.

use matrix_compiler::{Array, Compiler, ElementType::F32, Target};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::f64::consts::FRAC_PI_2;

use crate::machine::Machine;

mod powers_below_a_maximum_are_accurate {
    crate::machine::on_every_target!(
        powers_below_a_maximum_are_accurate: arm_neon ArmNeon, native Native, ppc_mma PpcMma, x86 X86
    );
}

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

/// `exp(x - top)`, where `top` combines each row in some way. Only for a maximum can't it overflow.
fn shifted_powers(name: &str, combiner: &str, kept: &str) -> String {
    format!(
        "func.func @{name}(%x: !T) -> !T {{
           %least = arith.constant dense<-1.0e30> : tensor<64xf32>
           %top = linalg.reduce {{ arith.{combiner} }} ins(%x : !T) outs(%least : tensor<64xf32>) dimensions = [1]
           %empty = tensor.empty() : !T
           %y = linalg.generic {{iterator_types = [\"parallel\", \"parallel\"], indexing_maps = [
               affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ({kept})>, affine_map<(i, j) -> (i, j)>]}}
               ins(%x, %top : !T, tensor<64xf32>) outs(%empty : !T) {{
           ^bb0(%a: f32, %b: f32, %old: f32):
             %d = arith.subf %a, %b : f32
             %e = math.exp %d : f32
             linalg.yield %e : f32
           }} -> !T
           return %y : !T
         }}\n"
    )
    .replace("!T", "tensor<64x64xf32>")
}

fn powers_below_a_maximum_are_accurate(machine: &Machine) {
    let cases = [
        ("own", "maxnumf", "i"),
        ("other", "maxnumf", "j"),
        ("least", "minnumf", "i"),
    ];
    let source = cases.map(|(name, combiner, kept)| shifted_powers(name, combiner, kept));
    let (program, mut rng) = (
        machine.load(&source.concat()).unwrap(),
        StdRng::seed_from_u64(0),
    );
    let draw = |i: usize| match i {
        1 => f32::from_bits(0x7fc0_01ff),
        2 => f32::NEG_INFINITY,
        _ => rng.random_range(-100.0..0.0) + (i / 64 % 2 * 150) as f32,
    };
    let x = Vec::from_iter((0..64 * 64).map(draw));
    let given = Array::from_slice(&x, &[64, 64]).unwrap();
    for (name, combiner, kept) in cases {
        let combine = if combiner == "maxnumf" {
            f32::max
        } else {
            f32::min
        };
        let tops = Vec::from_iter(
            x.chunks(64)
                .map(|row| row.iter().copied().fold(-1e30, combine)),
        );
        let powers = program.call(name, [&given]).unwrap().remove(0);
        for (i, x) in x.iter().enumerate() {
            let wanted = f64::from(x - tops[if kept == "i" { i / 64 } else { i % 64 }]).exp();
            let (given, is_tiny) = (powers.get_f64(i), |it: f64| (0.0..1.2e-38).contains(&it));
            let is_right =
                units_off(given as f32, wanted) <= 5.0 || is_tiny(given) && is_tiny(wanted);
            assert!(
                is_right || given.is_nan() && wanted.is_nan(),
                "{name}: {given:e}, not {wanted:e}"
            );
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
