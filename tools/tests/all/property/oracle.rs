//! A case's inputs, and its outputs by plain loops.
//!
//! Floats are whole numbers whose partial sums are all exact, so every order of summation gives the same bits.

use matrix_compiler::{Array, ElementType};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    case::{Case, Layout, Role, Spelling, Step},
    source::{SCALE, SHIFT, ZERO_POINTS},
};

/// One call of a case's function.
pub struct Run {
    pub arguments: Vec<Array>,
    /// The six buffers as they are afterwards, or on tensors the two results.
    pub expected: Vec<Array>,
}

/// The first round has the case's own sizes, and later ones draw smaller dynamic sizes.
pub fn run(case: &Case, round: u64) -> Run {
    let mut rng = StdRng::seed_from_u64(case.seed.wrapping_add(round));
    let sizes: Vec<usize> = (case.loops.iter())
        .map(|each| match rng.random_range(0..16) {
            _ if round == 0 || !each.dynamic => each.size,
            0 => 0,
            1 => each.size.min(1),
            _ => rng.random_range(each.size.min(1)..=each.size),
        })
        .collect();
    let wide_factor = (case.seed % 2) as usize;
    let mut arguments: Vec<Array> = (0..6)
        .map(|i| draw(case, i, &sizes, i == wide_factor || i > 1, &mut rng))
        .collect();
    if let Some(factor) = case.constant.filter(|_| round > 0) {
        arguments[factor] = constant(case, factor);
    }
    let mut expected = arguments.clone();
    (expected[2], expected[5]) = outputs(case, &sizes, &arguments);
    if case.tensors {
        expected = vec![expected[2].clone(), expected[5].clone()];
    }
    let steps = case.layouts.map(|layout| {
        if let Layout::Window { step, .. } = layout {
            step
        } else {
            1
        }
    });
    let scalars = sizes.iter().map(|&size| size as i64).chain(steps);
    arguments.extend(scalars.map(|value| Array::from_i64(ElementType::Index, &[], |_| value)));
    Run {
        arguments,
        expected,
    }
}

/// A constant factor keeps its values from the first round.
pub fn constant(case: &Case, factor: usize) -> Array {
    run(case, 0).arguments.swap_remove(factor)
}

fn draw(case: &Case, argument: usize, sizes: &[usize], wide: bool, rng: &mut StdRng) -> Array {
    let (element, loops, layout) = case.argument(argument);
    let shape: Vec<usize> = loops
        .iter()
        .enumerate()
        .map(|(i, &each)| layout.whole_size(sizes[each], i + 1 == loops.len()))
        .collect();
    let largest: i64 = match element {
        _ if !element.is_float() => return Array::random(element, &shape, rng),
        _ if !wide || case.types.elements[2] == ElementType::F16 => 3,
        ElementType::BF16 => 255,
        ElementType::F16 => 2047,
        ElementType::F32 => 4095,
        _ => 1 << 30,
    };
    let count = shape.iter().product::<usize>().max(4);
    Array::from_f64(element, &shape, |_| match rng.random_range(0..2 * count) {
        special @ 0..3 if case.specials => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][special],
        _ => rng.random_range(-largest..=largest) as f64,
    })
}

/// Where an argument's element lies for a point of the loops: `start + Σ point[i] · strides[i]`.
struct Place {
    start: i64,
    strides: Vec<i64>,
}

impl Place {
    fn of(case: &Case, argument: usize, sizes: &[usize], array: &Array) -> Self {
        let (_, loops, layout) = case.argument(argument);
        let mut place = Self {
            start: 0,
            strides: vec![0; sizes.len()],
        };
        for (i, &each) in loops.iter().enumerate() {
            let (first, step) = match layout {
                Layout::Window { margin, .. } if i + 1 < loops.len() => (margin, 1),
                Layout::Window {
                    margin, step: ..0, ..
                } => (margin + sizes[each] - 1, -1),
                Layout::Window { margin, step, .. } => (margin, step),
                _ => (0, 1),
            };
            let stride = array.shape()[i + 1..].iter().product::<usize>() as i64;
            place.start += first as i64 * stride;
            place.strides[each] = step * stride;
        }
        place
    }

    fn at(&self, point: &[i64]) -> usize {
        (self.start
            + point
                .iter()
                .zip(&self.strides)
                .map(|(index, stride)| index * stride)
                .sum::<i64>()) as usize
    }
}

/// Calls `visit` for every point below `sizes`.
fn for_each_point(sizes: &[usize], mut visit: impl FnMut(&[i64])) {
    let mut point = vec![0; sizes.len()];
    for _ in 0..sizes.iter().product() {
        visit(&point);
        for (index, &size) in point.iter_mut().zip(sizes) {
            *index = (*index + 1) % size as i64;
            if *index != 0 {
                break;
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Number {
    Float(f64),
    Integer(i64),
}

use Number::{Float, Integer};

impl Number {
    fn with(self, other: Self, float: fn(f64, f64) -> f64, integer: fn(i64, i64) -> i64) -> Self {
        match (self, other) {
            (Float(x), Float(y)) => Float(float(x, y)),
            (Integer(x), Integer(y)) => Integer(integer(x, y)),
            _ => unreachable!("a case has floats or integers"),
        }
    }

    fn plus(self, other: Self) -> Self {
        self.with(other, |x, y| x + y, i64::wrapping_add)
    }

    fn times(self, other: Self) -> Self {
        self.with(other, |x, y| x * y, i64::wrapping_mul)
    }

    fn max(self, other: Self) -> Self {
        self.with(
            other,
            |x, y| if x.is_nan() { x } else { x.max(y) },
            i64::max,
        )
    }

    fn rounded(self, element: ElementType) -> Self {
        numbers(&array(element, &[], &[self]), true)[0]
    }
}

fn numbers(array: &Array, signed: bool) -> Vec<Number> {
    let number = |i| match array.element().is_float() {
        true => Float(array.get_f64(i)),
        false if signed => Integer(array.get_i64(i)),
        false => Integer(array.get_bits(i) as i64),
    };
    (0..array.len()).map(number).collect()
}

fn array(element: ElementType, shape: &[usize], numbers: &[Number]) -> Array {
    match element.is_float() {
        true => Array::from_f64(element, shape, |i| {
            if let Float(x) = numbers[i] {
                x
            } else {
                unreachable!()
            }
        }),
        false => Array::from_i64(element, shape, |i| {
            if let Integer(x) = numbers[i] {
                x
            } else {
                unreachable!()
            }
        }),
    }
}

/// C and the narrowed sums.
fn outputs(case: &Case, sizes: &[usize], arguments: &[Array]) -> (Array, Array) {
    let sum = case.types.elements[2];
    let whole = |value: i64| {
        if sum.is_float() {
            Float(value as f64)
        } else {
            Integer(value)
        }
    };
    let places: Vec<Place> = (0..6)
        .map(|i| Place::of(case, i, sizes, &arguments[i]))
        .collect();
    let mut values: Vec<Vec<Number>> = (0..6)
        .map(|i| numbers(&arguments[i], case.types.signed.get(i) != Some(&false)))
        .collect();
    let resized = |depth: fn(usize) -> usize| -> Vec<usize> {
        let size = |(i, &size): (usize, &usize)| {
            if case.loops[i].role == Role::K {
                depth(size)
            } else {
                size
            }
        };
        sizes.iter().enumerate().map(size).collect()
    };
    let outputs = resized(|_| 1);
    let products = resized(if case.is_masked() {
        |size| size.saturating_sub(1)
    } else {
        |size| size
    });
    let zero_points = if case.spelling == Spelling::QuantizedMatmul {
        ZERO_POINTS
    } else {
        [0, 0]
    };

    if let Some(start) = case.fill {
        for_each_point(&outputs, |point| {
            values[2][places[2].at(point)] = whole(start)
        });
    }
    for_each_point(&products, |point| {
        let [a, b] = [0, 1].map(|i| values[i][places[i].at(point)].plus(whole(-zero_points[i])));
        let c = &mut values[2][places[2].at(point)];
        *c = if case.maximum {
            c.max(a.times(b).rounded(sum))
        } else {
            c.plus(a.times(b))
        };
    });
    for_each_point(&outputs, |point| {
        let mut x = values[2][places[2].at(point)].rounded(sum);
        for &step in &case.epilogue {
            x = match step.argument() {
                Some(other) => x.plus(values[other][places[other].at(point)]),
                None if step == Step::Scale => x.times(whole(SCALE)),
                None => x.max(whole(0)),
            }
            .rounded(sum);
        }
        values[2][places[2].at(point)] = x;
        if case.requantises {
            values[5][places[5].at(point)] = if let Integer(x) = x {
                Integer((x >> SHIFT).clamp(-128, 127))
            } else {
                x
            };
        }
    });
    [2, 5]
        .map(|i| array(arguments[i].element(), arguments[i].shape(), &values[i]))
        .into()
}
