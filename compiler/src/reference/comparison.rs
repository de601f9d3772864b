//! One output beside the reference's, with a bound for each value that differs.

use super::Agreement;
use crate::Array;

/// A bound is this many times the furthest that a run with noise has moved its value.
const MARGIN: f64 = 1.5;

/// An error above this share of a value's size is too large to call a match, whatever its bound.
const LARGE_ERROR: f64 = 1.0 / 32.0;

/// A bound above this share of a value's size could hide one term of a long sum.
const COARSE_BOUND: f64 = 1.0 / 1024.0;

pub(super) struct Comparison<'a> {
    got: &'a Array,
    expected: &'a Array,
    differences: Vec<Difference>,
    /// The median size of the values. One that is smaller has mostly lost its digits by cancelling.
    typical: f64,
    /// Whether the module can magnify an error without limit, as a division does near 0.
    has_poles: bool,
}

struct Difference {
    position: usize,
    error: f64,
    bound: f64,
    /// Whether no bound holds, since noise has made the value infinite, or taken all its digits near a pole.
    is_unstable: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(got: &'a Array, expected: &'a Array, has_poles: bool) -> Result<Self, String> {
        if (got.element(), got.shape()) != (expected.element(), expected.shape()) {
            return Err(format!(
                "its shape is {:?}, not {:?}",
                got.shape(),
                expected.shape()
            ));
        }
        let difference = |position| Difference {
            position,
            error: distance(got, expected, position),
            bound: 0.0,
            is_unstable: false,
        };
        let differences = (0..got.len()).map(difference).filter(|it| it.error > 0.0);
        let sizes = (0..expected.len()).map(|i| expected.get_f64(i).abs());
        let mut sizes: Vec<f64> = sizes.filter(|size| size.is_normal()).collect();
        let typical = match sizes.len() {
            0 => 0.0,
            count => *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        };
        Ok(Self {
            got,
            expected,
            differences: differences.collect(),
            typical,
            has_poles,
        })
    }

    /// Widens the bounds to hold another correct answer.
    pub fn admit(&mut self, sample: &Array) {
        if sample.shape() != self.expected.shape() {
            return;
        }
        for i in 0..self.differences.len() {
            let (size, it) = (self.size(&self.differences[i]), &mut self.differences[i]);
            let moved = distance(sample, self.expected, it.position);
            it.is_unstable |= moved.is_infinite() || self.has_poles && moved > size / 2.0;
            if moved.is_finite() {
                it.bound = it.bound.max(MARGIN * moved);
            }
        }
    }

    /// Whether no further sample could change the verdict.
    pub fn is_settled(&self) -> bool {
        let is_settled =
            |it: &Difference| it.error <= it.bound || it.is_unstable && self.is_large(it);
        self.differences.iter().all(is_settled)
    }

    /// Leaves undecided what is finite on one side only.
    pub fn excuse_infinities(&mut self) {
        for it in &mut self.differences {
            it.is_unstable |= it.error.is_infinite();
        }
    }

    /// How many values passed by a bound that could hide a fault.
    pub fn coarse_values(&self) -> usize {
        let is_coarse =
            |it: &&Difference| it.is_unstable || it.bound > COARSE_BOUND * self.size(it);
        self.differences.iter().filter(is_coarse).count()
    }

    /// Adds this output to `agreement`, or says where it is wrong.
    pub fn conclude(&self, agreement: &mut Agreement) -> Result<(), String> {
        if let Some(first) = self.outliers().next() {
            let (count, all) = (self.outliers().count(), self.got.len());
            let at = indices(first.position, self.got.shape());
            return Err(format!(
                "{count} of {all} values, the first at {at:?}: {}",
                self.describe(first)
            ));
        }
        agreement.values += self.got.len();
        for it in &self.differences {
            agreement.largest_error = agreement.largest_error.max(it.error);
            agreement.share_of_bound = agreement.share_of_bound.max((it.error / it.bound).min(1.0));
            agreement.undecided += usize::from(it.error > it.bound || self.is_large(it));
        }
        Ok(())
    }

    fn outliers(&self) -> impl Iterator<Item = &Difference> {
        (self.differences.iter()).filter(|it| it.error > it.bound && !it.is_unstable)
    }

    fn is_large(&self, difference: &Difference) -> bool {
        difference.error > LARGE_ERROR * self.size(difference)
    }

    fn size(&self, difference: &Difference) -> f64 {
        let size = self.expected.get_f64(difference.position).abs();
        if size.is_finite() {
            size.max(self.typical)
        } else {
            self.typical
        }
    }

    fn describe(
        &self,
        &Difference {
            position, bound, ..
        }: &Difference,
    ) -> String {
        let [got, expected] =
            [self.got, self.expected].map(|array| match array.element().is_float() {
                true => format!("{:e}", array.get_f64(position)),
                false => array.get_i64(position).to_string(),
            });
        match bound > 0.0 {
            true => format!("{got}, not {expected} within {bound:.1e}"),
            false => format!("{got}, not {expected}"),
        }
    }
}

/// NaNs are all alike, and infinitely far from anything else.
fn distance(first: &Array, second: &Array, position: usize) -> f64 {
    if !first.element().is_float() {
        return first.get_i64(position).abs_diff(second.get_i64(position)) as f64;
    }
    match (first.get_f64(position), second.get_f64(position)) {
        (x, y) if x == y || (x.is_nan() && y.is_nan()) => 0.0,
        (x, y) if x.is_nan() || y.is_nan() => f64::INFINITY,
        (x, y) => (x - y).abs(),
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
    use crate::ElementType::{self, F32, I32};

    /// The number of undecided values.
    fn compare(element: ElementType, [got, expected, sample]: [f64; 3]) -> Result<usize, String> {
        let [got, expected, sample] =
            [got, expected, sample].map(|x| Array::from_f64(element, &[1], |_| x));
        let (mut comparison, mut agreement) = (
            Comparison::new(&got, &expected, true)?,
            Agreement::default(),
        );
        comparison.admit(&sample);
        comparison
            .conclude(&mut agreement)
            .map(|()| agreement.undecided)
    }

    #[test]
    fn floats_may_differ_as_far_as_noise_moves_them() {
        assert_eq!(compare(F32, [1.0005, 1.0, 0.9995]), Ok(0));
        assert_eq!(compare(F32, [-f64::NAN, f64::NAN, 0.0]), Ok(0));
        for [got, expected] in [
            [1.001, 1.0],
            [f64::NAN, 1.0],
            [1.0, f64::NAN],
            [1.0, f64::INFINITY],
        ] {
            assert!(compare(F32, [got, expected, expected * 0.9995]).is_err());
        }
    }

    #[test]
    fn a_large_error_within_its_bound_is_undecided() {
        assert_eq!(compare(F32, [1.25, 1.0, 0.5]), Ok(1));
        assert_eq!(compare(F32, [1.0, f64::INFINITY, 1.0]), Ok(1));
    }

    #[test]
    fn an_unstable_value_neither_matches_nor_is_wrong() {
        assert_eq!(compare(F32, [1.001, 1.0, f64::NAN]), Ok(1));
        assert_eq!(compare(F32, [100.0, 1.0, 0.25]), Ok(1));
        assert!(compare(F32, [100.0, 1.0, 0.9]).is_err());
    }

    #[test]
    fn integers_that_noise_does_not_move_may_not_differ() {
        assert_eq!(
            compare(I32, [1e9 + 1.0, 1e9, 1e9]).unwrap_err(),
            "1 of 1 values, the first at [0]: 1000000001, not 1000000000"
        );
    }
}
