//! The functions that Vulkan lacks or that drivers get wrong, against the host's, over their whole range.

use matrix_compiler::{Array, Compiler, ElementType, Target};
use matrix_runtime::vulkan::Device;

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
