//! Every `math` op against the host's `f64` functions, at zero, tiny, huge, infinite and NaN arguments.

use std::f64::consts::{FRAC_PI_2, PI};

use matrix_compiler::{
    Array,
    ElementType::{self, *},
    Program, Target,
};

use crate::machine::{Machine, on_every_target};

on_every_target!(floats_are_accurate);
on_every_target!(integers_are_exact);

unsafe extern "C" {
    safe fn acosh(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

const LANES: usize = 4;

type Function = dyn Fn(&[f64]) -> f64;

/// An op, spelled with the operands `%0`, `%1` and `%2` of the type `!T`, and the result `%y`.
struct Spelling {
    name: &'static str,
    arity: usize,
    body: String,
}

struct Case {
    op: Spelling,
    /// The values of each operand. It is tried on all their combinations.
    operands: Vec<Vec<f64>>,
    is_exact: bool,
    wanted: Box<Function>,
}

impl Case {
    fn new(
        name: &'static str,
        operands: &[&[f64]],
        wanted: impl Fn(&[f64]) -> f64 + 'static,
    ) -> Self {
        Self {
            op: Spelling::new(name, operands.len()),
            operands: operands.iter().map(|it| it.to_vec()).collect(),
            is_exact: false,
            wanted: Box::new(wanted),
        }
    }

    fn exact(self) -> Self {
        Self {
            is_exact: true,
            ..self
        }
    }

    fn spelled(mut self, body: impl Into<String>) -> Self {
        self.op.body = body.into();
        self
    }

    fn arrays(&self, element: ElementType) -> Vec<Array> {
        let count = self.operands.iter().map(Vec::len).product::<usize>();
        let mut period = 1;
        let array = |values: &Vec<f64>| {
            let value = |i| values[i / period % values.len()];
            let array = Array::from_f64(element, &[count.next_multiple_of(LANES)], value);
            period *= values.len();
            array
        };
        self.operands.iter().map(array).collect()
    }
}

impl Spelling {
    fn new(name: &'static str, arity: usize) -> Self {
        let body = format!(
            "%y = math.{name} {} : !T",
            ["%0", "%1", "%2"][..arity].join(", ")
        );
        Self { name, arity, body }
    }

    /// On tensors an op is in a linalg body, which may get other code than a vector does.
    fn functions(&self, element: ElementType) -> String {
        let function = |(form, shape)| {
            let arguments = Vec::from_iter((0..self.arity).map(|i| format!("%{i}: !T")));
            let (name, arguments, body) = (self.name, arguments.join(", "), &self.body);
            format!(
                "func.func @{name}_of_{form}({arguments}) -> !T {{\n{body}\nreturn %y : !T\n}}\n"
            )
            .replace("!T", &format!("{form}<{shape}x{element}>"))
            .replace("!flags", &format!("{form}<{shape}xi1>"))
            .replace("!words", &format!("{form}<{shape}xi32>"))
        };
        [("tensor", "?".into()), ("vector", LANES.to_string())]
            .map(function)
            .concat()
    }

    /// The results on tensors and on vectors.
    fn run(&self, program: &Program, operands: &[Array]) -> [Array; 2] {
        let call = |form, operands: &[Array]| {
            let name = format!("{}_of_{form}", self.name);
            program.call(&name, operands).unwrap().remove(0)
        };
        let (element, count) = (operands[0].element(), operands[0].len());
        let mut bytes = Vec::new();
        for first in (0..count).step_by(LANES) {
            let range = first * element.bytes()..(first + LANES) * element.bytes();
            let lanes = |it: &Array| {
                Array::from_bytes(element, &[LANES], &it.bytes()[range.clone()]).unwrap()
            };
            bytes.extend(call("vector", &Vec::from_iter(operands.iter().map(lanes))).bytes());
        }
        [
            call("tensor", operands),
            Array::from_bytes(element, &[count], &bytes).unwrap(),
        ]
    }
}

/// The precision of a float type, and the exponent of its largest numbers.
fn format(element: ElementType) -> (i32, i32) {
    match element {
        F16 => (11, 15),
        BF16 => (8, 127),
        F32 => (24, 127),
        _ => (53, 1023),
    }
}

/// Each with both signs.
fn signed(sizes: &[f64]) -> Vec<f64> {
    sizes.iter().flat_map(|&it| [it, -it]).collect()
}

fn float_cases(element: ElementType, target: Target) -> Vec<Case> {
    let (precision, exponent) = format(element);
    let (least_normal, step) = (0.5f64.powi(exponent - 1), 0.5f64.powi(precision - 1));
    let largest = 2f64.powi(exponent) * (2.0 - step);
    let mut sizes = vec![
        0.0,
        least_normal,
        1.3 * least_normal.sqrt(),
        0.3,
        1.0,
        3.0,
        largest,
        f64::INFINITY,
        f64::NAN,
    ];
    // Vulkan may flush subnormals.
    sizes.extend((target != Target::Vulkan).then_some(least_normal / 8.0));
    let edges = &signed(&sizes)[..];
    sizes.extend([1.0 - step, 1.0 + step, FRAC_PI_2, PI, 1.3 * largest.sqrt()]);
    // Just inside and outside the range of `exp`, and of `sinh` and `cosh`.
    sizes.extend([-0.3, 0.3, 1.0].map(|it| largest.ln() + it));
    sizes.extend(
        (-24..48)
            .map(|i| 1.37f64.powi(i))
            .chain([0.5, 1.5, 2.5, 9.0]),
    );
    sizes.extend(
        (0..exponent)
            .step_by(exponent as usize / 15)
            .map(|i| 1.7 * 2f64.powi(i)),
    );
    let all = &signed(&sizes)[..];
    let unary = |name, function: fn(f64) -> f64| Case::new(name, &[all], move |x| function(x[0]));
    let test = |name, holds: Box<dyn Fn(f64) -> bool>| {
        let spelling = format!("%b = math.{name} %0 : !T\n%y = arith.uitofp %b : !flags to !T");
        Case::new(name, &[all], move |x| holds(x[0]).into())
            .spelled(spelling)
            .exact()
    };
    vec![
        unary("absf", f64::abs).exact(),
        unary("acos", f64::acos),
        unary("acosh", |x| acosh(x)),
        unary("asin", f64::asin),
        unary("asinh", |x| asinh(x)),
        unary("atan", f64::atan),
        Case::new("atan2", &[edges, edges], |x| x[0].atan2(x[1])),
        unary("atanh", |x| atanh(x)),
        unary("cbrt", f64::cbrt),
        unary("ceil", f64::ceil).exact(),
        Case::new("clampf", &[all, &[-0.5], &[2.0]], |x| {
            x[0].clamp(x[1], x[2])
        })
        .spelled("%y = math.clampf %0 to [%1, %2] : !T")
        .exact(),
        Case::new("copysign", &[edges, edges], |x| x[0].copysign(x[1])).exact(),
        unary("cos", f64::cos),
        unary("cosh", f64::cosh),
        unary("erf", |x| erf(x)),
        unary("erfc", |x| erfc(x)),
        unary("exp", f64::exp),
        unary("exp2", f64::exp2),
        unary("expm1", f64::exp_m1),
        unary("floor", f64::floor).exact(),
        Case::new("fma", &[edges, edges, &[0.25, f64::INFINITY]], |x| {
            x[0].mul_add(x[1], x[2])
        }),
        Case::new("fpowi", &[edges, &signed(&[0.0, 1.0, 2.0, 7.0])], |x| {
            x[0].powf(x[1])
        })
        .spelled("%n = arith.fptosi %1 : !T to !words\n%y = math.fpowi %0, %n : !T, !words"),
        test("isfinite", Box::new(f64::is_finite)),
        test("isinf", Box::new(f64::is_infinite)),
        test("isnan", Box::new(f64::is_nan)),
        test(
            "isnormal",
            Box::new(move |x| x.is_finite() && x.abs() >= least_normal),
        ),
        unary("log", f64::ln),
        unary("log10", f64::log10),
        unary("log1p", f64::ln_1p),
        unary("log2", f64::log2),
        Case::new("powf", &[edges, edges], |x| x[0].powf(x[1])),
        unary("round", f64::round).exact(),
        unary("roundeven", f64::round_ties_even).exact(),
        unary("rsqrt", |x| x.sqrt().recip()),
        unary("sin", f64::sin),
        unary("sincos", |x| x.sin() * x.cos().abs()).spelled(
            "%s, %c = math.sincos %0 : !T\n%a = math.absf %c : !T\n%y = arith.mulf %s, %a : !T",
        ),
        unary("sinh", f64::sinh),
        unary("sqrt", f64::sqrt),
        unary("tan", f64::tan),
        unary("tanh", f64::tanh),
        unary("trunc", f64::trunc).exact(),
    ]
}

/// How far a result may be off, in steps of its type.
fn allowed_steps(element: ElementType, target: Target, wanted: f64) -> f64 {
    match (element, target) {
        (F16 | BF16, _) => 2.0,
        // Vulkan allows its `exp` an error that grows with the argument.
        (F32, Target::Vulkan) => 16.0 + 2.0 * wanted.abs().ln().abs(),
        _ => 6.0,
    }
}

fn is_right(case: &Case, element: ElementType, target: Target, given: f64, wanted: f64) -> bool {
    let (precision, exponent) = format(element);
    let least_normal = 0.5f64.powi(exponent - 1);
    if given.to_bits() == wanted.to_bits() || given.is_nan() && wanted.is_nan() {
        return true;
    }
    if case.is_exact || wanted == 0.0 || !wanted.is_finite() {
        return false;
    }
    let step = wanted.abs().max(least_normal) * 0.5f64.powi(precision - 1);
    let is_flushed = given == 0.0 && wanted.abs() < least_normal;
    is_flushed || (given - wanted).abs() <= allowed_steps(element, target, wanted) * step
}

/// The ops that Vulkan has for `f64`, besides the exact ones.
const VULKAN_DOUBLES: &[&str] = &["exp", "fma", "fpowi", "log", "rsqrt", "sqrt"];

fn floats_are_accurate(machine: &Machine) {
    let (target, mut wrong) = (machine.target, Vec::new());
    for element in [BF16, F16, F32, F64] {
        let exists = |case: &Case| {
            (target, element) != (Target::Vulkan, F64)
                || case.is_exact
                || VULKAN_DOUBLES.contains(&case.op.name)
        };
        let (cases, refused): (Vec<_>, Vec<_>) =
            float_cases(element, target).into_iter().partition(exists);
        for case in refused {
            let refusal = machine
                .load(&case.op.functions(element))
                .err()
                .unwrap()
                .to_string();
            let is_named = refusal.contains("Vulkan has no math.") && refusal.contains("for f64");
            assert!(is_named, "{refusal}");
        }
        let source: String = cases.iter().map(|it| it.op.functions(element)).collect();
        let program = machine
            .load(&source)
            .unwrap_or_else(|error| panic!("{element}: {error}"));
        for case in &cases {
            let operands = case.arrays(element);
            let at = |i| Vec::from_iter(operands.iter().map(|it| it.get_f64(i)));
            let wanted = Array::from_f64(element, operands[0].shape(), |i| (case.wanted)(&at(i)));
            for (form, given) in ["tensor", "vector"]
                .iter()
                .zip(case.op.run(&program, &operands))
            {
                let results =
                    (0..given.len()).map(|i| (at(i), given.get_f64(i), wanted.get_f64(i)));
                let faults = results
                    .filter(|&(_, given, wanted)| !is_right(case, element, target, given, wanted));
                wrong.extend(faults.take(4).map(|(x, given, wanted)| {
                    format!(
                        "{}{x:?} on a {form} of {element} is {wanted:?}, not {given:?}",
                        case.op.name
                    )
                }));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn integers_are_exact(machine: &Machine) {
    // Of the value with its sign, its bits alone, and their number.
    type Counter = fn(i64, u64, u32) -> i64;
    let functions: [(&str, Counter); 4] = [
        ("absi", |x, _, _| x.wrapping_abs()),
        ("ctlz", |_, x, bits| (x.leading_zeros() + bits - 64).into()),
        ("cttz", |_, x, bits| x.trailing_zeros().min(bits).into()),
        ("ctpop", |_, x, _| x.count_ones().into()),
    ];
    for (element, bits) in [(I8, 8), (I16, 16), (I32, 32), (I64, 64)] {
        let least = i64::MIN >> (64 - bits);
        let values = [
            0,
            1,
            -1,
            2,
            -2,
            3,
            -7,
            12,
            least,
            !least,
            least / 2,
            -(least / 4),
        ];
        let exponents = [0_i64, 1, 2, 5, 63, 127, -1, -2];
        let shape = [values.len() * exponents.len()];
        let x = Array::from_i64(element, &shape, |i| values[i % values.len()]);
        // Zero has no negative power.
        let exponent =
            |i: usize| exponents[i / values.len()] & if x.get_i64(i) == 0 { 127 } else { -1 };
        let power = |i| match (x.get_i64(i), exponent(i)) {
            (x @ (1 | -1), n) => x.pow(n.unsigned_abs() as u32),
            (x, n) => u32::try_from(n).map_or(0, |n: u32| x.wrapping_pow(n)),
        };
        let operands = [x.clone(), Array::from_i64(element, &shape, exponent)];
        let mut cases = vec![("ipowi", 2, Array::from_i64(element, &shape, power))];
        cases.extend(functions.map(|(name, function)| {
            let wanted = |i| function(x.get_i64(i), x.get_bits(i), bits);
            (name, 1, Array::from_i64(element, &shape, wanted))
        }));
        let source: String = cases
            .iter()
            .map(|it| Spelling::new(it.0, it.1).functions(element))
            .collect();
        let program = machine
            .load(&source)
            .unwrap_or_else(|error| panic!("{element}: {error}"));
        for (name, arity, wanted) in cases {
            for given in Spelling::new(name, arity).run(&program, &operands[..arity]) {
                let numbers =
                    |array: &Array| Vec::from_iter((0..array.len()).map(|i| array.get_i64(i)));
                assert_eq!(numbers(&given), numbers(&wanted), "{name} of {element}");
            }
        }
    }
}
