//! The functions that are built from series, against the C library's, over their whole range.

use matrix_compiler::{Array, Compiler, ElementType, Target};

use super::gemm::device;

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

#[test]
fn expansions_are_accurate_everywhere() {
    use ElementType::{F32, F64};
    type Function = fn(f64) -> f64;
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
    let compiler = Compiler::new(Target::Vulkan).device(device.profile().clone());
    for (name, element, function) in cases {
        let ty = format!("tensor<?x{element}>");
        let source = format!(
            "func.func @f(%x: {ty}) -> {ty} {{ %y = math.{name} %x : {ty} return %y : {ty} }}"
        );
        let program = compiler.compile(source).unwrap().load_on(&device).unwrap();
        let x = Array::from_f64(element, &[points.len()], |i| points[i]);
        let y = program.call("f", [&x]).unwrap().remove(0);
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
