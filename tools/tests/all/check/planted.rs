//! A matmul's reference against code that is wrong on purpose.

use matrix_compiler::{
    Agreement, Array, Compiler,
    ElementType::{self, BF16, F16, F32},
    Error, Program, Reference, Result, Target,
};
use rand::{SeedableRng, rngs::StdRng};

const SIDE: usize = 8;

/// How each makes its `%term` from `%product`, at row `%i` and step `%k`.
const FAULTS: [(&str, &str); 3] = [
    (
        "a dropped step",
        "%term = arith.select %is_step, %zero, %product : !sum",
    ),
    (
        "a wrong sign in one step",
        "%negated = arith.negf %product : !sum
         %term = arith.select %is_step, %negated, %product : !sum",
    ),
    (
        "two swapped rows",
        "%other = affine.apply affine_map<(i) -> (i + 1 - 2 * (i mod 2))>(%i)
         %is_swapped = arith.cmpi ult, %i, %c2 : index
         %row = arith.select %is_swapped, %other, %i : index
         %z = tensor.extract %wide_a[%row, %k] : !sums
         %term = arith.mulf %z, %y : !sum",
    ),
];

/// The types of the factors, the sums and the result.
type Types = [ElementType; 3];

fn source([factor, sum, result]: Types, product: &str) -> String {
    let convert = |value: &str, from: ElementType, to: ElementType| {
        let op = if from == to {
            "tensor.cast"
        } else if to == F32 {
            "arith.extf"
        } else {
            "arith.truncf"
        };
        format!("{op} {value} : tensor<?x?x{from}> to tensor<?x?x{to}>")
    };
    format!(
        "!sum = {sum}
         !factors = tensor<?x?x{factor}>
         !sums = tensor<?x?x{sum}>
         func.func @f(%a: !factors, %b: !factors, %c: !sums) -> tensor<?x?x{result}> {{
           %wide_a = {}
           %wide_b = {}
           %sums = {product} -> !sums
           %result = {}
           return %result : tensor<?x?x{result}>
         }}",
        convert("%a", factor, sum),
        convert("%b", factor, sum),
        convert("%sums", sum, result),
    )
}

fn faulty_product(fault: &str) -> String {
    format!(
        r#"linalg.generic {{
             indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
             iterator_types = ["parallel", "parallel", "reduction"]
           }} ins(%wide_a, %wide_b : !sums, !sums) outs(%c : !sums) {{
           ^bb0(%x: !sum, %y: !sum, %old: !sum):
             %i = linalg.index 0 : index
             %k = linalg.index 2 : index
             %c2 = arith.constant 2 : index
             %zero = arith.constant 0.0 : !sum
             %is_step = arith.cmpi eq, %k, %c2 : index
             %product = arith.mulf %x, %y : !sum
             {fault}
             %new = arith.addf %old, %term : !sum
             linalg.yield %new : !sum
           }}"#
    )
}

fn check(
    reference: &Reference,
    program: &Program,
    [factor, sum, _]: Types,
    depth: usize,
) -> Result<Agreement> {
    let mut rng = StdRng::seed_from_u64(depth as u64);
    let arguments = [
        (factor, [SIDE, depth]),
        (factor, [depth, SIDE]),
        (sum, [SIDE; 2]),
    ]
    .map(|(element, shape)| Array::random(element, &shape, &mut rng));
    let results = program.call("f", &arguments).unwrap();
    reference.check_loaded(program, "f", &arguments, &arguments, &results)
}

fn tells_right_from_wrong(types: Types) {
    let load = |source: &str| {
        Compiler::new(Target::Native)
            .compile(source)
            .unwrap()
            .load()
            .unwrap()
    };
    let matmul = source(
        types,
        "linalg.matmul ins(%a, %b : !factors, !factors) outs(%c : !sums)",
    );
    let (reference, right) = (Reference::new(&matmul, "matmul").unwrap(), load(&matmul));
    let wrong = FAULTS.map(|(name, fault)| (name, load(&source(types, &faulty_product(fault)))));
    for depth in [3, 62, 500, 4096] {
        let agreement = check(&reference, &right, types, depth).unwrap();
        assert!(
            agreement.undecided == 0 || types[1] != F32,
            "K = {depth}: {agreement:?}"
        );
        for (name, program) in &wrong {
            let verdict = check(&reference, program, types, depth);
            assert!(
                matches!(verdict, Err(Error::WrongResult(_))),
                "{name} at K = {depth}: {verdict:?}"
            );
        }
    }
}

#[test]
fn in_sums_of_f32() {
    tells_right_from_wrong([F32; 3]);
    tells_right_from_wrong([F16, F32, F16]);
    tells_right_from_wrong([BF16, F32, BF16]);
}

#[test]
fn in_sums_of_f16() {
    tells_right_from_wrong([F16; 3]);
}

#[test]
fn in_sums_of_bf16() {
    tells_right_from_wrong([BF16; 3]);
}
