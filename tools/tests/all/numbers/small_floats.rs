//! fp8 and fp4 against a list of each format's numbers.

use matrix_compiler::{Array, ElementType::*};

use crate::machine::{Machine, on_every_target};

on_every_target!(conversions_round_to_nearest_even);
on_every_target!(scales_are_powers_of_two);
on_every_target!(products_and_constants_are_exact);

struct Format {
    name: &'static str,
    bits: u32,
    fraction_bits: u32,
    least_exponent: i32,
    /// The number of finite magnitudes.
    count: usize,
    /// What a number becomes that rounds past the last of them.
    overflow: f64,
}

const FORMATS: [Format; 3] = [
    Format {
        name: "f8E4M3FN",
        bits: 8,
        fraction_bits: 3,
        least_exponent: -6,
        count: 127,
        overflow: f64::NAN,
    },
    Format {
        name: "f8E5M2",
        bits: 8,
        fraction_bits: 2,
        least_exponent: -14,
        count: 124,
        overflow: f64::INFINITY,
    },
    Format {
        name: "f4E2M1FN",
        bits: 4,
        fraction_bits: 1,
        least_exponent: 0,
        count: 8,
        overflow: 6.0,
    },
];

impl Format {
    /// The magnitude with this number, as if the format had no end.
    fn size(&self, code: usize) -> f64 {
        let (binade, one) = (code >> self.fraction_bits, 1 << self.fraction_bits);
        let significand = if binade == 0 { code } else { one + code % one };
        significand as f64 / one as f64 * 2f64.powi(self.least_exponent + binade.max(1) as i32 - 1)
    }

    fn value(&self, code: usize) -> f64 {
        let half = 1 << (self.bits - 1);
        let sign = if code & half == 0 { 1.0 } else { -1.0 };
        sign * match code % half {
            code if code < self.count => self.size(code),
            code if code == self.count => self.overflow,
            _ => f64::NAN,
        }
    }

    fn nearest(&self, x: f64) -> f64 {
        let goes_up = |&code: &usize| {
            let middle = self.size(code).midpoint(self.size(code + 1));
            x.abs() > middle || x.abs() == middle && code % 2 == 1
        };
        match (0..self.count).take_while(goes_up).count() {
            _ if x.is_nan() => x,
            code if code == self.count => self.overflow.copysign(x),
            code => self.size(code).copysign(x),
        }
    }
}

fn assert_same(given: &Array, wanted: impl Fn(usize) -> f64, what: &str) {
    assert!(!given.is_empty());
    for i in 0..given.len() {
        let (given, wanted) = (given.get_f64(i), wanted(i));
        let is_same = given.to_bits() == wanted.to_bits() || given.is_nan() && wanted.is_nan();
        assert!(is_same, "{what}: element {i} is {wanted}, not {given}");
    }
}

fn conversions_round_to_nearest_even(machine: &Machine) {
    for format in &FORMATS {
        let (small, bits, wide_types) = (format.name, format.bits, [BF16, F16, F32, F64]);
        let functions = wide_types.map(|wide| {
            format!(
                "func.func @decode_{wide}(%words: tensor<?xi32>) -> tensor<?x{wide}> {{
                   %bits = arith.trunci %words : tensor<?xi32> to tensor<?xi{bits}>
                   %small = arith.bitcast %bits : tensor<?xi{bits}> to tensor<?x{small}>
                   %y = arith.extf %small : tensor<?x{small}> to tensor<?x{wide}>
                   return %y : tensor<?x{wide}>
                 }}
                 func.func @round_{wide}(%x: tensor<?x{wide}>) -> tensor<?xf32> {{
                   %small = arith.truncf %x : tensor<?x{wide}> to tensor<?x{small}>
                   %y = arith.extf %small : tensor<?x{small}> to tensor<?xf32>
                   return %y : tensor<?xf32>
                 }}"
            )
        });
        let program = machine
            .load(&functions.concat())
            .unwrap_or_else(|error| panic!("{small}: {error}"));
        let codes = Array::from_i64(I32, &[1 << bits], |i| i as i64);
        for (wide, precision) in wide_types.into_iter().zip([8, 11, 24, 53]) {
            let given = program.call(&format!("decode_{wide}"), [&codes]).unwrap();
            assert_same(
                &given[0],
                |i| format.value(i),
                &format!("{small} to {wide}"),
            );

            let step = 0.5f64.powi(precision - 1);
            let mut points = vec![1e-30, 1e30, f64::INFINITY];
            points.extend((!format.overflow.is_finite()).then_some(f64::NAN));
            for code in 0..=format.count {
                let middle = format.size(code).midpoint(format.size(code + 1));
                points.extend([
                    format.size(code),
                    middle * (1.0 - step),
                    middle,
                    middle * (1.0 + step),
                ]);
            }
            let x = Array::from_f64(wide, &[2 * points.len()], |i| {
                points[i / 2] * [1.0, -1.0][i % 2]
            });
            let given = program.call(&format!("round_{wide}"), [&x]).unwrap();
            assert_same(
                &given[0],
                |i| format.nearest(x.get_f64(i)),
                &format!("{wide} to {small}"),
            );
        }
    }
}

fn scales_are_powers_of_two(machine: &Machine) {
    let source = "
      func.func @f(%codes: tensor<255xi8>, %x: tensor<255xf32>) -> (tensor<255xf32>, tensor<255xi8>) {
        %numbers = arith.constant dense<-1.5> : tensor<255xf4E2M1FN>
        %scales = arith.bitcast %codes : tensor<255xi8> to tensor<255xf8E8M0FNU>
        %y = arith.scaling_extf %numbers, %scales : tensor<255xf4E2M1FN>, tensor<255xf8E8M0FNU> to tensor<255xf32>
        %rounded = arith.truncf %x : tensor<255xf32> to tensor<255xf8E8M0FNU>
        %bits = arith.bitcast %rounded : tensor<255xf8E8M0FNU> to tensor<255xi8>
        return %y, %bits : tensor<255xf32>, tensor<255xi8>
      }";
    // Code 0 is subnormal in `f32`, which Vulkan may flush.
    let scale = |i| {
        if i == 254 {
            f64::NAN
        } else {
            2f64.powi(i as i32 - 126)
        }
    };
    let codes = Array::from_i64(I8, &[255], |i| i as i64 + 1);
    let x = Array::from_f64(F32, &[255], |i| 1.75 * scale(i));
    let given = machine
        .load(source)
        .unwrap()
        .call("f", [&codes, &x])
        .unwrap();
    assert_same(&given[0], |i| -1.5 * scale(i), "the scaled numbers");
    assert_eq!(given[1], codes);
}

fn products_and_constants_are_exact(machine: &Machine) {
    let source = "
      func.func @f(%x: tensor<5x3xf32>) -> (tensor<5x2xf32>, tensor<5x3xf32>) {
        %a = arith.truncf %x : tensor<5x3xf32> to tensor<5x3xf8E4M3FN>
        %b = arith.constant dense<[[0.5, -6.0], [1.5, 3.0], [-1.0, 4.0]]> : tensor<3x2xf4E2M1FN>
        %zero = arith.constant dense<0.0> : tensor<5x2xf32>
        %c = linalg.matmul ins(%a, %b : tensor<5x3xf8E4M3FN>, tensor<3x2xf4E2M1FN>) outs(%zero : tensor<5x2xf32>) -> tensor<5x2xf32>
        %scale = arith.constant dense<1.125> : tensor<5x3xf8E4M3FN>
        %scaled = arith.mulf %a, %scale : tensor<5x3xf8E4M3FN>
        %d = arith.extf %scaled : tensor<5x3xf8E4M3FN> to tensor<5x3xf32>
        return %c, %d : tensor<5x2xf32>, tensor<5x3xf32>
      }";
    let x = Array::from_f64(F32, &[5, 3], |i| 1.7 * i as f64 - 9.0);
    let given = machine.load(source).unwrap().call("f", [&x]).unwrap();
    let (a, b) = (
        |i| FORMATS[0].nearest(x.get_f64(i)),
        [[0.5, -6.0], [1.5, 3.0], [-1.0, 4.0]],
    );
    assert_same(
        &given[0],
        |i| (0..3).map(|k| a(i / 2 * 3 + k) * b[k][i % 2]).sum(),
        "the product",
    );
    assert_same(
        &given[1],
        |i| FORMATS[0].nearest(a(i) * 1.125),
        "the scaled factor",
    );
}
