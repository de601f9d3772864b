//! Vectors of drawn shapes cross a call, which leaves the caller's stack alone.

use matrix_compiler::{Array, Compiler, ElementType::*, OptLevel, Target};
use matrix_runtime::cpu::ProcessOptions;
use rand::{RngExt, SeedableRng, rngs::StdRng};

#[test]
fn vectors_cross_a_call() {
    let mut rng = StdRng::seed_from_u64(0);
    let elements = [I8, I16, I32, I64, F16, BF16, F32, F64];
    let cases = elements.iter().flat_map(|&element| {
        [1, 3, rng.random_range(2..=8)].map(|lanes| (element, [rng.random_range(3..=12), lanes]))
    });
    let cases = Vec::from_iter(cases.enumerate());
    let source = cases.iter().map(|(i, (element, [rows, lanes]))| {
        let zero = if element.is_float() { "0.0" } else { "0" };
        format!(
            "func.func private @store{i}(%v: !V, %to: !M) {{
               %0 = arith.constant 0 : index
               vector.transfer_write %v, %to[%0, %0] : !V, !M
               return
             }}
             func.func @copy{i}(%from: !M, %first: !M, %second: !M) {{
               %0 = arith.constant 0 : index
               %pad = arith.constant {zero} : {element}
               %v = vector.transfer_read %from[%0, %0], %pad : !M, !V
               func.call @store{i}(%v, %first) : (!V, !M) -> ()
               func.call @store{i}(%v, %second) : (!V, !M) -> ()
               return
             }}\n"
        )
        .replace("!V", &format!("vector<{rows}x{lanes}x{element}>"))
        .replace("!M", &format!("memref<{rows}x{lanes}x{element}>"))
    });
    let source: String = source.collect();
    for triple in [super::LITTLE, super::BIG] {
        // Without optimisation the calls stay.
        let compiler = Compiler::new(Target::PpcMma)
            .triple(triple)
            .opt_level(OptLevel::O0);
        let artifact = compiler.compile(&source).unwrap();
        let program = artifact.load_in_child(&ProcessOptions::default()).unwrap();
        for &(i, (element, shape)) in &cases {
            let mut arrays =
                [1.0, 0.0, 0.0].map(|it| Array::from_f64(element, &shape, |i| it * i as f64));
            let outcome = program.call(&format!("copy{i}"), &mut arrays);
            let case = format!("{shape:?} of {element} on {triple}");
            outcome.unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!(arrays.iter().all(|it| *it == arrays[0]), "{case}");
        }
    }
}
