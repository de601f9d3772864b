//! Rounding to bf16, at and next to its ties.

use matrix_compiler::{Array, ElementType::*, Target};

use crate::machine::{Machine, on_every_target};

on_every_target!(wide_numbers_are_rounded_once);
on_every_target!(sums_tie_to_even);

/// Each tie below 2^`bits` and its two neighbours, with the nearest bf16.
fn near_ties(bits: u32) -> Vec<(i128, f64)> {
    let mut cases = Vec::new();
    for unit in (1..=bits - 8).map(|it| 1_i128 << it) {
        for below in [128, 129, 254, 255] {
            let tie = below * unit + unit / 2;
            let nearest = [below, below + below % 2, below + 1].map(|it| (it * unit) as f64);
            cases.extend([tie - 1, tie, tie + 1].into_iter().zip(nearest));
        }
    }
    cases
}

fn wide_numbers_are_rounded_once(machine: &Machine) {
    let conversions = [
        ("sitofp", I32, 31),
        ("uitofp", I32, 32),
        ("sitofp", I64, 63),
        ("uitofp", I64, 64),
        ("truncf", F64, 53),
    ];
    let module = String::from_iter(conversions.map(|(op, ty, _)| {
        format!(
            "func.func @{op}_{ty}(%x: tensor<?x{ty}>, %y: tensor<?xbf16>) -> tensor<?xbf16> {{
           %z = linalg.map {{ arith.{op} }} ins(%x : tensor<?x{ty}>) outs(%y : tensor<?xbf16>)
           return %z : tensor<?xbf16>
         }}\n"
        )
    }));
    let program = machine.load(&module).unwrap();
    for (op, ty, bits) in conversions {
        let mut cases = near_ties(bits);
        if op != "uitofp" {
            cases.extend(near_ties(bits).iter().map(|&(x, y)| (-x, -y)));
        }
        let x = match ty {
            F64 => Array::from_f64(ty, &[cases.len()], |i| cases[i].0 as f64),
            _ => Array::from_i64(ty, &[cases.len()], |i| cases[i].0 as i64),
        };
        let y = program.call(
            &format!("{op}_{ty}"),
            &[x, Array::zeros(BF16, &[cases.len()])],
        );
        let y = &y.unwrap()[0];
        for (i, (x, nearest)) in cases.into_iter().enumerate() {
            assert_eq!(y.get_f64(i), nearest, "{op} of the {ty} {x}");
        }
    }
}

fn sums_tie_to_even(machine: &Machine) {
    let source = "
      func.func @f(%x: tensor<128xbf16>, %y: tensor<128xbf16>) -> tensor<128xbf16> {
        %z = arith.addf %x, %y : tensor<128xbf16>
        return %z : tensor<128xbf16>
      }";
    let x = Array::from_f64(BF16, &[128], |i| 128.0 + i as f64);
    let half = Array::from_f64(BF16, &[128], |_| 0.5);
    let sums = &machine.load(source).unwrap().call("f", &[x, half]).unwrap()[0];
    for i in 0..128 {
        assert_eq!(sums.get_f64(i), (128 + i + i % 2) as f64);
    }
}

#[test]
fn an_arm_cpu_without_the_feature_rounds_alike() {
    let machine = Machine::new(Target::ArmNeon);
    sums_tie_to_even(&machine);
    wide_numbers_are_rounded_once(&machine);
}
