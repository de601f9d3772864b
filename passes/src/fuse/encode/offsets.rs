//! Where each point of a loop nest reads a constant, in tables no longer than the loops.

use matrix_dialects::Subscript;
use num_integer::gcd;

/// `first + Σ terms[loop][index]`. A loop that it doesn't vary with has no terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Offsets {
    pub first: i64,
    terms: Vec<Vec<i64>>,
}

impl Offsets {
    /// `None` if it varies with a dynamic loop, or divides a sum whose terms carry into each other.
    pub fn of(subscript: &Subscript, sizes: &[Option<i64>]) -> Option<Self> {
        let mut offsets = Self {
            first: 0,
            terms: vec![Vec::new(); sizes.len()],
        };
        match subscript {
            Subscript::Loop(i) => offsets.terms[*i] = (0..sizes[*i]?).collect(),
            Subscript::Constant(number) => offsets.first = *number,
            Subscript::Sum(pair) => {
                offsets = Self::of(&pair[0], sizes)?.plus(Self::of(&pair[1], sizes)?)
            }
            Subscript::Multiple(it, by) => offsets = Self::of(it, sizes)?.map(|it| it * by),
            Subscript::Quotient(it, by) => {
                offsets = Self::of(it, sizes)?.without_carry(*by)?.map(|it| it / by)
            }
            Subscript::Remainder(it, by) => {
                offsets = Self::of(it, sizes)?.without_carry(*by)?.map(|it| it % by)
            }
        }
        let is_idle = |terms: &&mut Vec<i64>| terms.iter().all(|&it| it == 0);
        offsets
            .terms
            .iter_mut()
            .filter(is_idle)
            .for_each(Vec::clear);
        Some(offsets)
    }

    fn map(mut self, change: impl Fn(i64) -> i64) -> Self {
        let numbers = self.terms.iter_mut().flatten().chain([&mut self.first]);
        numbers.for_each(|it| *it = change(*it));
        self
    }

    fn plus(mut self, other: Self) -> Self {
        self.first += other.first;
        for (terms, others) in self.terms.iter_mut().zip(other.terms) {
            terms.resize(terms.len().max(others.len()), 0);
            terms.iter_mut().zip(others).for_each(|(x, y)| *x += y);
        }
        self
    }

    fn without_carry(self, divisor: i64) -> Option<Self> {
        let most = |terms: &Vec<i64>| terms.iter().map(|it| it % divisor).max().unwrap_or(0);
        let remainder = self.first % divisor + self.terms.iter().map(most).sum::<i64>();
        (remainder < divisor).then_some(self)
    }

    pub fn varies_with(&self, index: usize) -> bool {
        !self.terms[index].is_empty()
    }

    /// The same without division, if each loop takes equal steps.
    pub fn linear(&self) -> Option<Subscript> {
        let mut loops = self
            .terms
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_empty());
        loops.try_fold(Subscript::Constant(self.first), |sum, (i, terms)| {
            let is_even = (0..)
                .zip(terms)
                .all(|(index, &term)| term == index * terms[1]);
            is_even.then(|| sum.plus(Subscript::Loop(i).times(terms[1])))
        })
    }

    /// Whether each of them is the position of one of so many elements.
    pub fn is_within(&self, count: i64) -> bool {
        let reach = |end: fn(i64, i64) -> i64| {
            let ends = self.terms.iter().map(|it| it.iter().copied().fold(0, end));
            self.first + ends.sum::<i64>()
        };
        reach(i64::min) >= 0 && reach(i64::max) < count
    }

    /// The length of the equal runs into which a loop divides so that none has a change inside.
    pub fn run(&self, index: usize) -> i64 {
        let terms = &self.terms[index];
        let changes = (1..terms.len()).filter(|&i| terms[i] != terms[i - 1]);
        changes.fold(terms.len(), gcd) as i64
    }

    /// What some loops add at each of their points, the last loop fastest. Each has its size and stride.
    pub fn along(&self, loops: impl IntoIterator<Item = (usize, i64, i64)>) -> Vec<i64> {
        loops
            .into_iter()
            .fold(vec![0], |starts, (i, size, stride)| {
                let term = |at: i64| self.terms[i].get(at as usize).copied().unwrap_or(0);
                let line = |start| {
                    (0..size)
                        .step_by(stride as usize)
                        .map(move |at| start + term(at))
                };
                starts.into_iter().flat_map(line).collect()
            })
    }
}

#[cfg(test)]
mod tests {
    use super::{Offsets, Subscript::Loop};

    #[test]
    fn a_sum_is_divided_term_by_term_unless_it_carries() {
        let sizes = [Some(3), Some(8)];
        let flat = Loop(0).times(8).plus(Loop(1));
        let groups = Offsets::of(&flat.clone().quotient(4).unwrap(), &sizes).unwrap();
        assert_eq!(groups.along([(0, 3, 1), (1, 8, 4)]), [0, 1, 2, 3, 4, 5]);
        assert_eq!([groups.run(0), groups.run(1)], [1, 4]);
        assert!(groups.is_within(6) && !groups.is_within(5));
        assert_eq!(Offsets::of(&flat.quotient(3).unwrap(), &sizes), None);
    }
}
