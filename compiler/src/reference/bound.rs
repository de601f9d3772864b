//! How far a float may be from the reference: `2·(K + 2)·ε·S + 2·ε′·S`.

use matrix_dialects::{Op, Type};

use super::Agreement;
use crate::{Array, ElementType, Outcome};

/// The epsilons of a module's narrowest float types, or 0 where it has none.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// Of those in which it sums.
    sums: f64,
    /// Of those to which it rounds at all.
    roundings: f64,
}

impl Precision {
    pub fn of(module: Op) -> Self {
        let mut precision = Self {
            sums: 0.0,
            roundings: 0.0,
        };
        for op in module.walk() {
            let narrowest = op
                .results()
                .iter()
                .map(|result| epsilon(result.ty().element()))
                .fold(0.0, f64::max);
            if is_sum(op) {
                precision.sums = precision.sums.max(narrowest);
            }
            let is_exact = op.is("arith.constant") || op.is("arith.extf") || op.is("arith.select");
            if is_sum(op)
                || op.is("linalg.softmax")
                || (matches!(op.dialect(), "arith" | "math") && !is_exact)
            {
                precision.roundings = precision.roundings.max(narrowest);
            }
        }
        precision
    }
}

fn is_sum(op: Op) -> bool {
    let reduces = |linalg: Op| {
        let last = linalg.indexing_maps().and_then(|maps| maps.last().copied());
        last.is_some_and(|map| {
            map.linear_forms()
                .is_none_or(|subscripts| subscripts.len() < map.input_count())
        })
    };
    match op.name() {
        "vector.contract"
        | "vector.outerproduct"
        | "vector.reduction"
        | "vector.multi_reduction"
        | "linalg.softmax" => true,
        "arith.addf" | "math.fma" => op
            .parent()
            .is_some_and(|parent| parent.dialect() == "linalg" && reduces(parent)),
        _ => false,
    }
}

fn epsilon(ty: Type) -> f64 {
    let fraction_bits = match ty.bits().filter(|_| ty.is_float()) {
        None => return 0.0,
        Some(64..) => 52,
        Some(32) => 23,
        Some(16) if ty.is_f16() => 10,
        Some(16) => 7,
        Some(_) => 2,
    };
    0.5f64.powi(fraction_bits)
}

pub(super) struct Bound {
    /// The share of a sum of magnitudes that is allowed.
    relative: f64,
    depth: f64,
}

impl Bound {
    /// K is the sum of the contractions' depths. A dynamic one counts as the largest size of an argument.
    pub fn new(precision: Precision, contractions: &[Outcome], arguments: &[Array]) -> Self {
        let largest = arguments
            .iter()
            .flat_map(|array| array.shape())
            .max()
            .map_or(1.0, |&size| size as f64);
        let depths = contractions
            .iter()
            .map(|outcome| outcome.depth.map_or(largest, |depth| depth as f64));
        let depth = depths.reduce(|sum, depth| sum + depth).unwrap_or(largest) + 2.0;
        Self {
            relative: 2.0 * (depth * precision.sums + precision.roundings),
            depth,
        }
    }

    /// Adds one output to `agreement`, or says where it is wrong.
    pub fn compare(
        &self,
        got: &Array,
        expected: &Array,
        magnitudes: &Array,
        agreement: &mut Agreement,
    ) -> Result<(), String> {
        if (got.element(), got.shape()) != (expected.element(), expected.shape()) {
            return Err(format!(
                "its shape is {:?}, not {:?}",
                got.shape(),
                expected.shape()
            ));
        }
        let mut wrong = Vec::new();
        for i in (0..got.len()).filter(|&i| got.get_bits(i) != expected.get_bits(i)) {
            let (value, wanted) = (got.get_f64(i), expected.get_f64(i));
            let magnitude = (i < magnitudes.len())
                .then(|| magnitudes.get_f64(i).abs())
                .filter(|size| size.is_finite());
            let scale = magnitude.unwrap_or(0.0).max(wanted.abs());
            let (error, allowed) = (
                (value - wanted).abs(),
                self.relative * scale + self.underflow(got.element()),
            );
            if !got.element().is_float() {
                wrong.push((
                    i,
                    format!("{}, not {}", got.get_i64(i), expected.get_i64(i)),
                ));
            } else if error.is_finite() && error <= allowed {
                agreement.largest_error = agreement.largest_error.max(error);
                agreement.share_of_bound = agreement.share_of_bound.max(error / allowed);
            } else if !(value.is_nan() && wanted.is_nan()) {
                wrong.push((i, format!("{value:e}, not {wanted:e} within {allowed:.1e}")));
            }
        }
        agreement.values += got.len();
        match wrong.first() {
            Some((i, how)) => Err(format!(
                "{} of {} values, the first at {:?}: {how}",
                wrong.len(),
                got.len(),
                indices(*i, got.shape())
            )),
            None => Ok(()),
        }
    }

    /// An engine may flush each subnormal product to zero.
    fn underflow(&self, element: ElementType) -> f64 {
        let smallest = match element {
            ElementType::F64 => f64::MIN_POSITIVE,
            ElementType::F16 => 0.5f64.powi(24),
            _ => f32::MIN_POSITIVE.into(),
        };
        self.depth * smallest
    }
}

fn indices(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut indices = vec![0; shape.len()];
    for (index, size) in indices.iter_mut().zip(shape).rev() {
        (*index, position) = (position % size, position / size);
    }
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(
        element: ElementType,
        got: f64,
        expected: f64,
        magnitude: f64,
    ) -> Result<(), String> {
        let precision = Precision {
            sums: f32::EPSILON.into(),
            roundings: f32::EPSILON.into(),
        };
        let bound = Bound::new(precision, &[], &[Array::zeros(element, &[100])]);
        let [got, expected, magnitude] =
            [got, expected, magnitude].map(|x| Array::from_f64(element, &[1], |_| x));
        bound.compare(&got, &expected, &magnitude, &mut Agreement::default())
    }

    #[test]
    fn floats_may_differ_by_rounding_only() {
        assert!(compare(ElementType::F32, 1.0005, 1.0, 25.0).is_ok());
        assert!(compare(ElementType::F32, 1.001, 1.0, 25.0).is_err());
        assert!(compare(ElementType::F32, -f64::NAN, f64::NAN, f64::NAN).is_ok());
        for (got, expected) in [
            (f64::NAN, 1.0),
            (1.0, f64::NAN),
            (1.0, f64::INFINITY),
            (2.0, 1.0),
        ] {
            assert!(compare(ElementType::F32, got, expected, f64::INFINITY).is_err());
        }
    }

    #[test]
    fn integers_may_not_differ() {
        let error = compare(ElementType::I32, 1e9 + 1.0, 1e9, 2e9).unwrap_err();
        assert_eq!(
            error,
            "1 of 1 values, the first at [0]: 1000000001, not 1000000000"
        );
    }
}
