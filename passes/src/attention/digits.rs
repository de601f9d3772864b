//! A subscript that survives reshapes: digits of the axes' indices, laid end to end.

use matrix_dialects::{Builder, Index};
use serde::{Deserialize, Serialize};

/// `index / divisor % size`, where the index is an axis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Digit {
    axis: usize,
    divisor: i64,
    /// Only a subscript's first digit can have a dynamic size.
    size: Option<i64>,
}

/// The most significant digit comes first. A dimension of size 1 has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits(Vec<Digit>, #[serde(skip)] Option<Flattened>);

/// A `tensor.collapse_shape`, by its id, and one of its result's dimensions.
pub type Group = (usize, usize);

/// The subscripts that one `tensor.collapse_shape` makes a single one of, where inner sizes are
/// dynamic. Only that op can take them apart again.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Flattened {
    group: Group,
    parts: Vec<Digits>,
}

impl Digits {
    pub fn of_axis(axis: usize, size: Option<i64>) -> Self {
        let digit = Digit {
            axis,
            divisor: 1,
            size,
        };
        Self(Vec::from_iter((size != Some(1)).then_some(digit)), None)
    }

    pub fn flattened(parts: &[Self], group: Group) -> Self {
        let digits = parts.iter().flat_map(|it| it.0.clone()).collect();
        Self(
            digits,
            Some(Flattened {
                group,
                parts: parts.to_vec(),
            }),
        )
    }

    /// Such a subscript has no value of its own.
    pub fn is_flattened(&self) -> bool {
        self.1.is_some()
    }

    pub fn parts_for(&self, group: Group) -> Option<Vec<Self>> {
        Some(
            self.1
                .as_ref()
                .filter(|it| it.group == group)?
                .parts
                .clone(),
        )
    }

    pub fn varies_with(&self, axis: usize) -> bool {
        self.0.iter().any(|digit| digit.axis == axis)
    }

    /// Whether it has an axis whole, if at all, so that it takes equal steps along it.
    pub fn keeps_whole(&self, axis: usize, size: Option<i64>) -> bool {
        let mut digits = self.0.iter().filter(|it| it.axis == axis);
        digits.all(|it| it.divisor == 1 && it.size == size)
    }

    /// Whether its digits end with all of the other's.
    pub fn ends_with(&self, other: &Self) -> bool {
        self.0.ends_with(&other.0)
    }

    /// Whether the other's only digit is one of its own.
    pub fn holds(&self, other: &Self) -> bool {
        matches!(other.0[..], [only] if self.0.contains(&only))
    }

    /// The subscript of the dimension into which dimensions with these subscripts collapse.
    pub fn join(parts: &[Self]) -> Option<Self> {
        if let Some(flattened) = parts.iter().find(|it| it.is_flattened()) {
            let is_alone = parts.iter().filter(|it| !it.0.is_empty()).count() == 1;
            return is_alone.then(|| flattened.clone());
        }
        let mut digits: Vec<Digit> = Vec::new();
        for &inner in parts.iter().flat_map(|part| &part.0) {
            let Some(outer) = digits.last_mut() else {
                digits.push(inner);
                continue;
            };
            let size = inner.size?;
            if outer.axis == inner.axis && outer.divisor == inner.divisor * size {
                (outer.divisor, outer.size) = (inner.divisor, outer.size.map(|it| it * size));
            } else {
                digits.push(inner);
            }
        }
        Some(Self(digits, None))
    }

    /// The subscripts of the dimensions of these sizes into which its own expands.
    pub fn split(&self, sizes: &[Option<i64>]) -> Option<Vec<Self>> {
        if self.is_flattened() {
            return None;
        }
        let (mut rest, mut parts) = (self.0.clone(), vec![Self::default(); sizes.len()]);
        let outermost = sizes.iter().position(|&size| size != Some(1)).unwrap_or(0);
        for (part, &size) in parts.iter_mut().zip(sizes).skip(outermost + 1).rev() {
            let mut wanted = size.filter(|&size| size > 0)?;
            while wanted > 1 {
                let digit = rest.pop()?;
                let taken = match digit.size {
                    Some(size) if size > 0 && wanted % size == 0 => size,
                    size if size.is_none_or(|size| size % wanted == 0) => {
                        let (divisor, size) = (digit.divisor * wanted, size.map(|it| it / wanted));
                        rest.push(Digit {
                            divisor,
                            size,
                            ..digit
                        });
                        wanted
                    }
                    _ => return None,
                };
                part.0.insert(
                    0,
                    Digit {
                        size: Some(taken),
                        ..digit
                    },
                );
                wanted /= taken;
            }
        }
        if let Some(part) = parts.get_mut(outermost) {
            part.0 = rest;
        }
        Some(parts)
    }

    /// Its value at a point of axes that have these sizes.
    pub fn at<'c>(&self, b: Builder<'c>, point: &[Index<'c>], sizes: &[Index<'c>]) -> Index<'c> {
        self.0.iter().fold(b.index(0), |outer, digit| {
            let quotient = point[digit.axis] / digit.divisor;
            match digit.size {
                None => quotient,
                Some(size) if sizes[digit.axis].is(size * digit.divisor) => outer * size + quotient,
                Some(size) => outer * size + quotient % size,
            }
        })
    }

    /// The size of a dimension that it runs along.
    pub fn extent<'c>(&self, b: Builder<'c>, sizes: &[Index<'c>]) -> Index<'c> {
        let size = |digit: &Digit| match digit.size {
            Some(size) => b.index(size),
            None => sizes[digit.axis].div_ceil(digit.divisor),
        };
        self.0
            .iter()
            .fold(b.index(1), |all, digit| all * size(digit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_undoes_splitting() {
        for (size, parts) in [
            (Some(24), &[Some(2), Some(1), Some(3), Some(4)][..]),
            (None, &[Some(1), None, Some(12)]),
            (Some(1), &[Some(1), Some(1)]),
        ] {
            let whole = Digits::of_axis(3, size);
            assert_eq!(Digits::join(&whole.split(parts).unwrap()), Some(whole));
        }
    }

    #[test]
    fn a_split_must_fall_between_digits_or_divide_one() {
        let axes = [Digits::of_axis(0, Some(2)), Digits::of_axis(1, Some(3))];
        let joined = Digits::join(&axes).unwrap();
        assert_eq!(joined.split(&[Some(2), Some(3)]), Some(axes.into()));
        assert_eq!(joined.split(&[Some(3), Some(2)]), None);
        assert_eq!(joined.split(&[Some(2), None]), None);
    }
}
