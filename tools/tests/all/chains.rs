//! Drawn chains of maps and reductions, and the norms as front ends spell them.

use std::ops::Range;

use crate::tensors::{Function, Start, Tensor, literal};
use matrix_compiler::ElementType::{self, BF16, F16, F32, F64, I8, I16, I32, I64};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

/// A test's seeds. `MATRIX_DRAWS=FIRST..END` gives others, for a longer search.
pub fn seeds(count: u64) -> Range<u64> {
    std::env::var("MATRIX_DRAWS").map_or(0..count, |range| {
        let (first, end) = range.split_once("..").expect("a range is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// An op for floats, the same for integers, and what both compute.
pub type Binary = (&'static str, &'static str, fn(f64, f64) -> f64);

pub const ADD: Binary = ("addf", "addi", |x, y| x + y);
pub const SUBTRACT: Binary = ("subf", "subi", |x, y| x - y);
pub const MULTIPLY: Binary = ("mulf", "muli", |x, y| x * y);
pub const DIVIDE: Binary = ("divf", "divsi", |x, y| x / y);
pub const MAXIMUM: Binary = (
    "maximumf",
    "maxsi",
    |x, y| if x > y || x.is_nan() { x } else { y },
);
pub const MINIMUM: Binary = (
    "minimumf",
    "minsi",
    |x, y| if x < y || x.is_nan() { x } else { y },
);

/// A tensor with a letter for each dimension.
pub type Lettered = (Tensor, String);

pub fn spelled(op: Binary, ty: ElementType, operands: &str) -> String {
    format!(
        "%s = arith.{} {operands} : {ty}",
        if ty.is_float() { op.0 } else { op.1 }
    )
}

pub fn binary(f: &mut Function, op: Binary, x: &Lettered, y: &Lettered, letters: &str) -> Lettered {
    let (ty, subscripts) = (x.0.element, format!("{},{}->{letters}", x.1, y.1));
    let body = spelled(op, ty, "%a, %b");
    let result = f.generic(
        &subscripts,
        &[&x.0, &y.0],
        (ty, Start::Empty),
        &body,
        |x, _| op.2(x[0], x[1]),
    );
    (result, letters.into())
}

pub fn unary(f: &mut Function, x: &Lettered, body: &str, compute: impl Fn(f64) -> f64) -> Lettered {
    let (subscripts, output) = (format!("{0}->{0}", x.1), (x.0.element, Start::Empty));
    (
        f.generic(&subscripts, &[&x.0], output, body, |x, _| compute(x[0])),
        x.1.clone(),
    )
}

pub fn reduce(f: &mut Function, op: Binary, x: &Lettered, start: Start, letters: &str) -> Lettered {
    let (ty, subscripts) = (x.0.element, format!("{}->{letters}", x.1));
    let body = spelled(op, ty, "%out, %a");
    (
        f.generic(&subscripts, &[&x.0], (ty, start), &body, |x, _| {
            op.2(x[1], x[0])
        }),
        letters.into(),
    )
}

pub fn drawn_shape(rng: &mut StdRng, rank: usize) -> Vec<(usize, bool)> {
    let long = rng.random_range(0..rank);
    let size = |i| {
        let sizes: &[usize] = match i == long {
            true => &[5, 48, 64, 100, 257, 512, 1200, 4100],
            false => &[1, 2, 3, 4, 8],
        };
        (*sizes.choose(rng).unwrap(), rng.random_bool(0.15))
    };
    (0..rank).map(size).collect()
}

/// Ops on whole numbers, each of any earlier values. None is kept that might be rounded twice.
pub fn drawn_chain(rng: &mut StdRng) -> (Function, Vec<Tensor>) {
    let ty = *[F32, F32, F32, F16, BF16, F64, I8, I16, I32, I64]
        .choose(rng)
        .unwrap();
    let (mut f, letters) = (Function::default(), &"xyz"[..rng.random_range(1..=3)]);
    let shape = drawn_shape(rng, letters.len());
    let some_of = |rng: &mut StdRng, letters: &str| -> String {
        letters.chars().filter(|_| rng.random_bool(0.5)).collect()
    };
    let rows = some_of(rng, letters);
    let mut values: Vec<Lettered> = Vec::new();
    for own in [
        letters.into(),
        letters.into(),
        rows.clone(),
        some_of(rng, letters),
    ] {
        let own_shape: Vec<_> = own
            .chars()
            .map(|it| shape[letters.find(it).unwrap()])
            .collect();
        let nans = if ty.is_float() && rng.random_bool(0.1) {
            0.002
        } else {
            0.0
        };
        let draw = || {
            if rng.random_bool(nans) {
                f64::NAN
            } else {
                rng.random_range(-3..=3).into()
            }
        };
        values.push((f.argument(ty, &own_shape, draw), own));
    }
    for _ in 0..rng.random_range(2..9) {
        let recent = values.len() - 2 + usize::from(rng.random_bool(0.7));
        let (x, y) = (values[recent].clone(), values.choose(rng).unwrap().clone());
        let size = |it: &Tensor| {
            it.data
                .iter()
                .map(|it| it.abs())
                .filter(|it| !it.is_nan())
                .sum::<f64>()
        };
        let exact = 2_f64.powi(match ty {
            F16 => 11,
            BF16 => 8,
            F32 => 24,
            _ => 50,
        });
        let value = match rng.random_range(0..11) {
            0..3 if !x.1.is_empty() => {
                let kept = match rng.random_bool(0.8) {
                    true => x.1.chars().filter(|&it| rows.contains(it)).collect(),
                    false => some_of(rng, &x.1),
                };
                let can_add = size(&x.0) + size(&y.0) + 2.0 < exact;
                let op = [MAXIMUM, MINIMUM, ADD, ADD, SUBTRACT]
                    [rng.random_range(0..if can_add { 5 } else { 2 })];
                let start = if y.1 == kept {
                    Start::From(&y.0)
                } else {
                    Start::Fill(-2.0)
                };
                reduce(&mut f, op, &x, start, &kept)
            }
            3 if x.1.len() > 1 => {
                let turned = format!("{}{}", &x.1[1..], &x.1[..1]);
                binary(&mut f, ADD, &x, &x, &turned)
            }
            4 if x.1.len() > 1 && !x.0.shape[1].1 => {
                let joined = (f.collapse(&x.0, 0), x.1[1..].to_owned());
                let body = format!(
                    "%c = arith.constant {}; {}",
                    literal(1.0, ty),
                    spelled(ADD, ty, "%a, %c")
                );
                let more = unary(&mut f, &joined, &body, |x| x + 1.0);
                (f.expand(&more.0, 0, x.0.shape[1].0), x.1)
            }
            5 if x.0.shape.iter().all(|it| !it.1)
                && x.0.shape.first().is_some_and(|it| it.0 % 2 == 0) =>
            {
                // The halves, or the odd and even elements, change places, as in a rotary embedding.
                let half = x.0.shape[0].0 / 2;
                let (second, step) = *[(half, 1), (1, 2)].choose(rng).unwrap();
                let [low, high] = [0, second].map(|first| f.slice(&x.0, [first, half, step]));
                let high = (high, x.1.clone());
                let doubled = binary(&mut f, ADD, &high, &high, &x.1).0;
                let joined = (f.concatenate([&doubled, &low], 0), x.1.clone());
                binary(&mut f, SUBTRACT, &joined, &x, &x.1)
            }
            _ => {
                let can_multiply = size(&x.0) * size(&y.0) < 2_f64.powi(40) && ty != F16;
                let op = [MAXIMUM, ADD, SUBTRACT, MULTIPLY]
                    [rng.random_range(0..3 + usize::from(can_multiply))];
                let both: String = letters
                    .chars()
                    .filter(|&it| x.1.contains(it) || y.1.contains(it))
                    .collect();
                binary(&mut f, op, &x, &y, &both)
            }
        };
        values.push(value);
    }
    let last = values.pop().into_iter();
    let results = last.chain(values.into_iter().skip(4).filter(|_| rng.random_bool(0.25)));
    (f, results.map(|it| it.0).collect())
}

pub fn softmax(f: &mut Function, x: &Lettered, rows: &str) -> Lettered {
    let top = reduce(f, MAXIMUM, x, Start::Fill(-1e30), rows);
    let shifted = binary(f, SUBTRACT, x, &top, &x.1);
    let powers = unary(f, &shifted, "%s = math.exp %a : f32", f64::exp);
    let total = reduce(f, ADD, &powers, Start::Fill(0.0), rows);
    binary(f, DIVIDE, &powers, &total, &x.1)
}

pub fn mean(f: &mut Function, x: &Lettered, rows: &str) -> Lettered {
    let total = reduce(f, ADD, x, Start::Fill(0.0), rows);
    let count = (x.0.data.len() / total.0.data.len()) as f64;
    let body = format!(
        "%n = arith.constant {}; %s = arith.divf %a, %n : f32",
        literal(count, F32)
    );
    unary(f, &total, &body, |x| x / count)
}

pub fn rms_norm(f: &mut Function, x: &Lettered, rows: &str) -> Lettered {
    let squares = binary(f, MULTIPLY, x, x, &x.1);
    let variance = mean(f, &squares, rows);
    let body =
        "%e = arith.constant 0.125 : f32; %x = arith.addf %a, %e : f32; %s = math.rsqrt %x : f32";
    let factor = unary(f, &variance, body, |x| (x + 0.125).sqrt().recip());
    binary(f, MULTIPLY, x, &factor, &x.1)
}

pub fn layer_norm(f: &mut Function, x: &Lettered, rows: &str) -> Lettered {
    let mean = mean(f, x, rows);
    let centred = binary(f, SUBTRACT, x, &mean, &x.1);
    rms_norm(f, &centred, rows)
}
