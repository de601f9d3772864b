//! Float programs, drawn from what models are made of and from what magnifies rounding.
//!
//! `MATRIX_CHECK_PROGRAMS` and `MATRIX_CHECK_SEED` choose how many each target gets, and which.

use std::{env, fmt::Write};

use matrix_compiler::{
    Array,
    ElementType::{self, BF16, F16, F32},
    Reference, Target,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::machine::{Machine, on_every_target};

on_every_target!(right_results_raise_no_alarm);

const PROGRAMS: u64 = 6;
/// Programs that share one module.
const BATCH: u64 = 6;
const ARGUMENTS: usize = 3;

/// Each makes `%v` from the earlier values `%x` and `%y`. Its other values start with `%v` too.
const STEPS: &[&str] = &[
    "%v = linalg.matmul ins(%x, %y : !T, !T) outs(%zeros : !T) -> !T",
    "%v = linalg.matmul ins(%x, %0 : !T, !T) outs(%y : !T) -> !T",
    "%v.sums = linalg.matmul ins(%x, %1 : !T, !T) outs(%wide_zeros : !wide) -> !wide
     %v = NARROW %v.sums : !wide to !T",
    "%v = arith.addf %x, %y : !T",
    "%v = arith.subf %x, %y : !T",
    "%v = arith.mulf %x, %y : !T",
    "%v = arith.divf %x, %y : !T",
    "%v = arith.minimumf %x, %y : !T",
    "%v = arith.maximumf %x, %zeros : !T",
    "%v = math.exp %x : !T",
    "%v = math.erf %x : !T",
    "%v = math.tanh %x : !T",
    "%v = math.sin %x : !T",
    "%v = math.floor %x : !T",
    "%v.size = math.absf %x : !T
     %v = math.log %v.size : !T",
    "%v.less = arith.cmpf olt, %x, %y : !T
     %v = arith.select %v.less, %x, %2 : !flags, !T",
    "%v = linalg.transpose ins(%x : !T) outs(%zeros : !T) permutation = [1, 0]",
    "%v = linalg.softmax dimension(1) ins(%x : !T) outs(%zeros : !T) -> !T",
    "%v.squares = arith.mulf %x, %x : !T
     %v.sums = linalg.reduce { arith.addf } ins(%v.squares : !T) outs(%ones : !row) dimensions = [1]
     %v.scale = math.rsqrt %v.sums : !row
     %v.scales = linalg.broadcast ins(%v.scale : !row) outs(%zeros : !T) dimensions = [1]
     %v = arith.mulf %x, %v.scales : !T",
];

struct Drawn {
    source: String,
    arguments: Vec<Array>,
    element: ElementType,
}

fn draw(name: &str, rng: &mut StdRng) -> Drawn {
    let (element, side) = (
        *[F32, F32, F16, BF16].choose(rng).unwrap(),
        rng.random_range(5..=48),
    );
    let mut source = format!(
        "func.func @{name}(%0: !T, %1: !T, %2: !T) -> (!T, !T) {{
         %zeros = arith.constant dense<0.0> : !T
         %wide_zeros = arith.constant dense<0.0> : !wide
         %ones = arith.constant dense<1.0> : !row\n"
    );
    let mut values = Vec::from_iter((0..ARGUMENTS).map(|i| format!("%{i}")));
    for i in 0..rng.random_range(4..=12) {
        // A third of the steps are matmuls.
        let choices = if rng.random_bool(0.25) {
            &STEPS[..3]
        } else {
            STEPS
        };
        let step = choices
            .choose(rng)
            .unwrap()
            .replace("%v", &format!("%v{i}"));
        let step = step.replace("%x", values.last().unwrap());
        writeln!(
            source,
            "{}",
            step.replace("%y", values.choose(rng).unwrap())
        )
        .unwrap();
        values.push(format!("%v{i}"));
    }
    let (last, other) = (values.last().unwrap(), values.choose(rng).unwrap());
    writeln!(source, "return {last}, {other} : !T, !T\n}}").unwrap();
    let source = source
        .replace(
            "NARROW",
            if element == F32 {
                "tensor.cast"
            } else {
                "arith.truncf"
            },
        )
        .replace("!T", &format!("tensor<{side}x{side}x{element}>"))
        .replace("!wide", &format!("tensor<{side}x{side}xf32>"))
        .replace("!flags", &format!("tensor<{side}x{side}xi1>"))
        .replace("!row", &format!("tensor<{side}x{element}>"));
    let arguments = (0..ARGUMENTS)
        .map(|_| Array::random(element, &[side; 2], rng))
        .collect();
    Drawn {
        source,
        arguments,
        element,
    }
}

fn right_results_raise_no_alarm(machine: &Machine) {
    let setting =
        |name, default| env::var(name).map_or(default, |it| it.parse().expect("it is a number"));
    let (count, seed) = (
        setting("MATRIX_CHECK_PROGRAMS", PROGRAMS),
        setting("MATRIX_CHECK_SEED", 0),
    );
    let position = Target::ALL
        .iter()
        .position(|&it| it == machine.target)
        .unwrap();
    let mut rng = StdRng::seed_from_u64(8 * seed + position as u64);
    let (mut alarms, mut matches, mut undecided) = (Vec::new(), 0, Vec::new());
    for first in (0..count).step_by(BATCH as usize) {
        let names = Vec::from_iter((first..count.min(first + BATCH)).map(|i| format!("f{i}")));
        let batch = Vec::from_iter(names.iter().map(|name| draw(name, &mut rng)));
        let module: String = batch.iter().map(|it| &*it.source).collect();
        let program = machine
            .load(&module)
            .unwrap_or_else(|error| panic!("{error}\n{module}"));
        let reference = Reference::new(&module, "drawn").unwrap();
        for (
            name,
            Drawn {
                source,
                arguments,
                element,
            },
        ) in names.iter().zip(batch)
        {
            let results = program.call(name, &arguments).unwrap();
            match reference.check_loaded(&program, name, &arguments, &arguments, &results) {
                Ok(agreement) if agreement.undecided == 0 => matches += 1,
                Ok(_) => undecided.push(element.to_string()),
                Err(error) => alarms.push(format!("{error}\n{source}")),
            }
        }
    }
    undecided.sort();
    println!(
        "{}: {matches} match, {} alarms, undecided: {undecided:?}",
        machine.target,
        alarms.len()
    );
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
    assert!(
        3 * undecided.iter().filter(|it| *it == "f32").count() as u64 <= count,
        "too many are undecided: {undecided:?}"
    );
}
