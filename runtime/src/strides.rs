//! Strided layouts and their arithmetic, counted in elements.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Where a memref's elements lie, counted in elements. `None` is dynamic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// The position of the first element.
    pub offset: Option<i64>,
    /// The step along each dimension.
    pub strides: Vec<Option<i64>>,
}

/// Those of up to six dimensions need no allocation.
pub(crate) type Shape = SmallVec<[usize; 6]>;
pub(crate) type Strides = SmallVec<[i64; 6]>;

#[inline]
pub(crate) fn dense_strides(shape: &[usize]) -> Strides {
    let (mut strides, mut next) = (Strides::from_elem(0, shape.len()), 1_i64);
    for (stride, &size) in strides.iter_mut().zip(shape).rev() {
        (*stride, next) = (next, next.saturating_mul(size as i64));
    }
    strides
}

/// Fills in dynamic strides, innermost first, each just beyond all that the others cover so far.
pub(crate) fn complete_strides(layout: &Layout, shape: &[usize]) -> Option<Strides> {
    let mut strides: Strides = layout
        .strides
        .iter()
        .map(|stride| stride.unwrap_or(0))
        .collect();
    for i in (0..strides.len())
        .rev()
        .filter(|&i| layout.strides[i].is_none())
    {
        let (below, above) = reach(shape, &strides)?;
        strides[i] = above.checked_sub(below)?.checked_add(1)?;
    }
    (strides.len() == shape.len()).then_some(strides)
}

/// How far below and above its first element a layout reaches.
pub(crate) fn reach(shape: &[usize], strides: &[i64]) -> Option<(i64, i64)> {
    shape
        .iter()
        .zip(strides)
        .try_fold((0i64, 0i64), |(below, above), (&size, &stride)| {
            let span = i64::try_from(size.saturating_sub(1))
                .ok()?
                .checked_mul(stride)?;
            Some((
                below.checked_add(span.min(0))?.max(-i64::MAX),
                above.checked_add(span.max(0))?,
            ))
        })
}

/// Whether an array lies as `layout` says. Without one, it must be dense and row-major.
#[inline]
pub(crate) fn has_layout(
    layout: Option<&Layout>,
    shape: &[usize],
    strides: &[i64],
    offset: i64,
) -> bool {
    let Some(layout) = layout else {
        let mut next = 1_i64;
        let is_dense = shape.iter().zip(strides).rev().all(|(&size, &stride)| {
            let wanted = next;
            next = wanted.saturating_mul(size as i64);
            size == 1 || stride == wanted
        });
        return is_dense && offset == 0 || shape.contains(&0);
    };
    let fits = |wanted: &Option<i64>, given| wanted.is_none_or(|wanted| wanted == given);
    let stride_fits = |i: usize| {
        shape[i] == 1 || (layout.strides.get(i)).is_some_and(|wanted| fits(wanted, strides[i]))
    };
    shape.contains(&0) || (fits(&layout.offset, offset) && (0..shape.len()).all(stride_fits))
}
