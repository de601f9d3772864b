//! The functions that Vulkan lacks or that drivers get wrong, against the host's, over their whole range.

use matrix_compiler::{Array, Compiler, ElementType, Target};
use matrix_runtime::vulkan::Device;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::gemm::device;

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

type Function = fn(f64) -> f64;

/// The results of `op`, an element-wise op that names its operands `%0`, `%1` and so on.
fn apply(device: &Device, op: &str, operands: &[&Array]) -> Array {
    let ty = format!("tensor<?x{}>", operands[0].element());
    let names: Vec<_> = (0..operands.len()).map(|i| format!("%{i}: {ty}")).collect();
    let names = names.join(", ");
    let source = format!("func.func @f({names}) -> {ty} {{ %y = {op} : {ty} return %y : {ty} }}");
    run(device, &source, operands)
}

fn run(device: &Device, source: &str, operands: &[&Array]) -> Array {
    let compiler = Compiler::new(Target::Vulkan).device(device.profile().clone());
    let program = compiler.compile(source).unwrap().load_on(device).unwrap();
    program
        .call("f", operands.iter().copied())
        .unwrap()
        .remove(0)
}

fn is_same(given: f64, wanted: f64) -> bool {
    given.to_bits() == wanted.to_bits() || given.is_nan() && wanted.is_nan()
}

#[test]
fn roundings_are_exact_at_halves_of_every_magnitude() {
    use ElementType::{BF16, F16, F32, F64};
    let cases: [(&str, Function); 5] = [
        ("floor", f64::floor),
        ("ceil", f64::ceil),
        ("trunc", f64::trunc),
        ("round", f64::round),
        ("roundeven", f64::round_ties_even),
    ];
    let (device, mut wrong) = (device(), Vec::new());
    for (element, fraction_bits) in [(BF16, 7), (F16, 10), (F32, 23), (F64, 52)] {
        let powers = (0..fraction_bits + 3).map(|exponent| 2_f64.powi(exponent));
        let halves = powers.flat_map(|power| [-0.5, 0.5, 1.5, 2.5].map(|it| power + it));
        let step = 0.5_f64.powi(fraction_bits);
        let near = halves.flat_map(|half| [1.0 - step / 2.0, 1.0, 1.0 + step].map(|it| half * it));
        let mut points: Vec<_> = near.chain([0.0, 1e30, f64::INFINITY, f64::NAN]).collect();
        points.extend(points.clone().iter().map(|x| -x));
        let x = Array::from_f64(element, &[points.len()], |i| points[i]);
        for (name, function) in cases {
            let y = apply(&device, &format!("math.{name} %0"), &[&x]);
            let mut pairs = (0..x.len()).map(|i| (x.get_f64(i), y.get_f64(i)));
            if let Some((x, y)) = pairs.find(|&(x, y)| !is_same(y, function(x))) {
                wrong.push(format!(
                    "{name}({x}: {element}) is {}, not {y}",
                    function(x)
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn remainders_are_exact_for_quotients_of_every_magnitude() {
    use ElementType::{BF16, F16, F32, F64};
    let specials = [0.0, 1.0, 0.1, 3.0, 4.0, 1e30, f64::INFINITY, f64::NAN];
    let signed = specials.into_iter().flat_map(|it| [it, -it]);
    let divisors: Vec<_> = signed.clone().collect();
    let sizes =
        (0..70).flat_map(|exponent| [1.0, -1.0].map(|sign| sign * (2_f64.powi(exponent) + 1.5)));
    let dividends: Vec<_> = signed.chain(sizes).collect();
    let (device, mut wrong) = (device(), Vec::new());
    for element in [BF16, F16, F32, F64] {
        let shape = [dividends.len() * divisors.len()];
        let x = Array::from_f64(element, &shape, |i| dividends[i / divisors.len()]);
        let y = Array::from_f64(element, &shape, |i| divisors[i % divisors.len()]);
        let rest = apply(&device, "arith.remf %0, %1", &[&x, &y]);
        let mut triples = (0..x.len()).map(|i| [&x, &y, &rest].map(|array| array.get_f64(i)));
        if let Some([x, y, rest]) = triples.find(|&[x, y, rest]| !is_same(rest, x % y)) {
            wrong.push(format!("{x} % {y}: {element} is {}, not {rest}", x % y));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn expansions_are_accurate_everywhere() {
    use ElementType::{F32, F64};
    let cases: [(&str, ElementType, Function); 6] = [
        ("erf", F32, |x| erf(x)),
        ("tanh", F32, f64::tanh),
        ("expm1", F32, f64::exp_m1),
        ("log1p", F32, f64::ln_1p),
        ("exp", F64, f64::exp),
        ("log", F64, f64::ln),
    ];
    let sizes = (-600..=300).map(|i| 1.037_f64.powi(i));
    let mut points: Vec<_> = sizes.chain([0.0, 1e30, f64::INFINITY, f64::NAN]).collect();
    points.extend(points.clone().iter().map(|x| -x));
    let device = device();
    for (name, element, function) in cases {
        let x = Array::from_f64(element, &[points.len()], |i| points[i]);
        let y = apply(&device, &format!("math.{name} %0"), &[&x]);
        let wanted = Array::from_f64(element, x.shape(), |i| function(x.get_f64(i)));
        for i in 0..x.len() {
            let [x, given, wanted] = [&x, &y, &wanted].map(|array| array.get_f64(i));
            // Vulkan allows its own exp an error that grows with the argument.
            let relative = match element {
                F32 => 1e-6 * if name == "expm1" { x.max(1.0) } else { 1.0 },
                _ => 1e-15,
            };
            let is_close = wanted.is_finite()
                && (given - wanted).abs() <= relative * wanted.abs() + f64::MIN_POSITIVE;
            assert!(
                is_close || given == wanted || given.is_nan() && wanted.is_nan(),
                "{name}({x}) is {wanted}, not {given}"
            );
        }
    }
}

/// Each with both signs.
fn signed(sizes: &[f64]) -> Vec<f64> {
    sizes.iter().flat_map(|&it| [it, -it]).collect()
}

/// Zeros, infinities and NaN must be the same, and other numbers within a share of their size.
fn is_near(given: f64, wanted: f64, share: f64) -> bool {
    is_same(given, wanted) || wanted.is_normal() && (given / wanted - 1.0).abs() <= share
}

#[test]
fn powers_have_the_special_cases_of_c() {
    use ElementType::{BF16, F16, F32};
    let bases = signed(&[0.0, 0.5, 1.0, 1.5, 3.0, f64::INFINITY, f64::NAN]);
    let mut exponents = bases.clone();
    exponents.extend(signed(&[2.0, 5.0, 1001.0, 16_777_215.0, 1e30]));
    let device = device();
    for (element, share) in [(BF16, 1e-2), (F16, 1e-3), (F32, 1e-5)] {
        let shape = [bases.len() * exponents.len()];
        let x = Array::from_f64(element, &shape, |i| bases[i / exponents.len()]);
        let y = Array::from_f64(element, &shape, |i| exponents[i % exponents.len()]);
        let given = apply(&device, "math.powf %0, %1", &[&x, &y]);
        let wanted = Array::from_f64(element, &shape, |i| x.get_f64(i).powf(y.get_f64(i)));
        for i in 0..x.len() {
            let [x, y, given, wanted] = [&x, &y, &given, &wanted].map(|it| it.get_f64(i));
            assert!(
                is_near(given, wanted, share),
                "pow({x}, {y}): {element} is {wanted}, not {given}"
            );
        }
    }
}

#[test]
fn integer_powers_keep_the_sign_of_an_odd_exponent() {
    use ElementType::{F32, F64, I32};
    let bases = signed(&[0.0, 0.5, 1.0, 3.0, f64::INFINITY, f64::NAN]);
    let exponents = [
        0,
        1,
        -1,
        2,
        -2,
        3,
        -3,
        4,
        7,
        -6,
        16_777_217,
        i32::MAX,
        i32::MIN,
    ];
    let device = device();
    for element in [F32, F64] {
        let (ty, shape) = (format!("tensor<{}x{element}>", bases.len()), [bases.len()]);
        let x = Array::from_f64(element, &shape, |i| bases[i]);
        let integers = format!("tensor<{}xi32>", bases.len());
        for n in exponents {
            let counts = Array::from_i64(I32, &shape, |_| n.into());
            let wanted = Array::from_f64(element, &shape, |i| bases[i].powf(n.into()));
            for exponent in ["%given", "%constant"] {
                let source = format!(
                    "func.func @f(%x: {ty}, %given: {integers}) -> {ty} {{
                       %constant = arith.constant dense<{n}> : {integers}
                       %y = math.fpowi %x, {exponent} : {ty}, {integers}
                       return %y : {ty}
                     }}"
                );
                let given = run(&device, &source, &[&x, &counts]);
                for (i, x) in bases.iter().enumerate() {
                    let [given, wanted] = [&given, &wanted].map(|it| it.get_f64(i));
                    assert!(
                        is_near(given, wanted, 1e-6),
                        "{x} to the {exponent} {n} is {wanted}, not {given}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_unsigned_byte_survives_a_signed_conversion() {
    let source = "func.func @f(%x: tensor<256xf32>) -> tensor<256xi32> {
      %byte = arith.fptosi %x : tensor<256xf32> to tensor<256xi8>
      %y = arith.extui %byte : tensor<256xi8> to tensor<256xi32>
      return %y : tensor<256xi32>
    }";
    let [x, wanted] =
        [ElementType::F32, ElementType::I32].map(|it| Array::from_i64(it, &[256], |i| i as i64));
    assert_eq!(run(&device(), source, &[&x]), wanted);
}

#[test]
fn fused_products_are_not_reassociated() {
    let source = "func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
      %one = arith.constant dense<1.0> : tensor<8xf32>
      %up = arith.constant dense<12582912.0> : tensor<8xf32>
      %down = arith.constant dense<-12582912.0> : tensor<8xf32>
      %raised = math.fma %x, %one, %up : tensor<8xf32>
      %y = math.fma %raised, %one, %down : tensor<8xf32>
      return %y : tensor<8xf32>
    }";
    let [x, wanted] =
        [0.25, 0.0].map(|rest| Array::from_f64(ElementType::F32, &[8], |i| i as f64 + rest));
    assert_eq!(run(&device(), source, &[&x]), wanted);
}

/// Chains of sums and products with constants, which a driver would gladly fuse or reassociate.
#[test]
fn drawn_arithmetic_is_rounded_after_each_op() {
    type Operator = fn(f32, f32) -> f32;
    let operators: [(&str, Operator); 3] = [
        ("addf", |x, y| x + y),
        ("subf", |x, y| x - y),
        ("mulf", |x, y| x * y),
    ];
    let (device, constants) = (device(), [12_582_912.0, 0.1, 3.0_f32]);
    for seed in 0..24 {
        let mut rng = StdRng::seed_from_u64(seed);
        let x: Vec<f32> = (0..64).map(|_| rng.random_range(-99.0..99.0)).collect();
        let (mut body, mut wanted, mut other) = (String::new(), x.clone(), 0);
        for step in 0..4 {
            let (name, operator) = operators[rng.random_range(0..3)];
            // The same constant twice in a row is what cancels.
            if rng.random_bool(0.4) {
                other = rng.random_range(0..constants.len());
            }
            // Flags that free neither fusing nor reassociation.
            let flags = [
                "none",
                "nnan,ninf",
                ["contract", "none"][usize::from(name == "mulf")],
            ];
            let (flags, constant) = (flags[rng.random_range(0..3)], constants[other]);
            body += &format!(
                "%c{step} = arith.constant {constant:?} : f32
                 %v{} = arith.{name} %v{step}, %c{step} fastmath<{flags}> : f32\n",
                step + 1
            );
            (wanted.iter_mut()).for_each(|it| *it = operator(*it, constant));
        }
        let source = format!(
            "func.func @f(%x: tensor<64xf32>) -> tensor<64xf32> {{
               %y = linalg.map ins(%x : tensor<64xf32>) outs(%x : tensor<64xf32>) (%v0: f32, %old: f32) {{
                 {body} linalg.yield %v4 : f32
               }}
               return %y : tensor<64xf32>
             }}"
        );
        let x = Array::from_f64(ElementType::F32, &[64], |i| x[i].into());
        let given = run(&device, &source, &[&x]).to_vec::<f32>().unwrap();
        assert_eq!(given, wanted, "{source}");
    }
}
