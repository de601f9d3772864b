//! Conversions and half-precision arithmetic on vectors of each length give what plain Rust does.

use matrix_compiler::{
    Array, Compiler,
    ElementType::{self, *},
    Target,
};
use matrix_runtime::cpu::ProcessOptions;
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// The types, the op that gives `%y` from `%x`, the least operand, and what the op computes.
type Case = (ElementType, ElementType, &'static str, f64, fn(f64) -> f64);

const CASES: &[Case] = &[
    (I8, F16, "arith.sitofp %x : !X to !Y", -127.0, |x| x),
    (I8, F32, "arith.sitofp %x : !X to !Y", -127.0, |x| x),
    (I8, F64, "arith.sitofp %x : !X to !Y", -127.0, |x| x),
    (I8, F32, "arith.uitofp %x : !X to !Y", 0.0, |x| x),
    (I8, F64, "arith.uitofp %x : !X to !Y", 0.0, |x| x),
    (I16, F32, "arith.uitofp %x : !X to !Y", 0.0, |x| x),
    (I16, F64, "arith.sitofp %x : !X to !Y", -127.0, |x| x),
    (I16, F16, "arith.sitofp %x : !X to !Y", -127.0, |x| x),
    (I8, F16, "arith.uitofp %x : !X to !Y", -127.0, |x| {
        x.rem_euclid(256.0)
    }),
    (F16, F32, "arith.extf %x : !X to !Y", -127.0, |x| x),
    (F16, F64, "arith.extf %x : !X to !Y", -127.0, |x| x),
    (F32, F16, "arith.truncf %x : !X to !Y", -127.0, |x| x),
    (F32, I8, "arith.fptosi %x : !X to !Y", -127.0, f64::trunc),
    (F32, I16, "arith.fptoui %x : !X to !Y", 0.0, f64::trunc),
    (F16, F16, "arith.mulf %x, %x : !X", -127.0, |x| x * x),
    (
        F32,
        F32,
        "math.roundeven %x : !X",
        -127.0,
        f64::round_ties_even,
    ),
    (
        F64,
        F64,
        "math.roundeven %x : !X",
        -127.0,
        f64::round_ties_even,
    ),
];

const LENGTH: usize = 48;

#[test]
fn vectors_are_converted_lane_by_lane() {
    let cases = CASES
        .iter()
        .flat_map(|case| [1, 2, 4, 12, 16].map(|lanes| (case, lanes)));
    // Any other length calls the C library, which big-endian code runs without.
    let cases = cases.filter(|(case, lanes)| !case.2.starts_with("math") || lanes % 4 == 0);
    let cases = Vec::from_iter(cases.enumerate());
    let source = cases.iter().map(|(i, ((from, to, op, ..), lanes))| {
        format!(
            "func.func @f{i}(%from: memref<{LENGTH}x{from}>, %to: memref<{LENGTH}x{to}>) {{
               affine.for %i = 0 to {LENGTH} step {lanes} {{
                 %x = vector.load %from[%i] : memref<{LENGTH}x{from}>, !X
                 %y = {op}
                 vector.store %y, %to[%i] : memref<{LENGTH}x{to}>, !Y
               }}
               return
             }}\n"
        )
        .replace("!X", &format!("vector<{lanes}x{from}>"))
        .replace("!Y", &format!("vector<{lanes}x{to}>"))
    });
    let (source, mut rng) = (String::from_iter(source), StdRng::seed_from_u64(0));
    for triple in [super::LITTLE, super::BIG] {
        let artifact = Compiler::new(Target::PpcMma)
            .triple(triple)
            .compile(&source)
            .unwrap();
        let program = artifact.load_in_child(&ProcessOptions::default()).unwrap();
        for &(i, (&(from, to, op, least, compute), lanes)) in &cases {
            // Every other one may be a tie.
            let draw = |i: usize| match (rng.random_range(least..127.0), i % 2) {
                (x, 0) => (2.0 * x).round() / 2.0,
                (x, _) => x,
            };
            let numbers = Vec::from_iter((0..LENGTH).map(draw));
            let given = Array::from_f64(from, &[LENGTH], |i| numbers[i]);
            let wanted = Array::from_f64(to, &[LENGTH], |i| compute(given.get_f64(i)));
            let mut arrays = [given, Array::zeros(to, &[LENGTH])];
            program.call(&format!("f{i}"), &mut arrays).unwrap();
            assert_eq!(arrays[1], wanted, "{op} on {lanes} of {from}, on {triple}");
        }
    }
}
