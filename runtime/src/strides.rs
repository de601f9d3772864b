//! Arithmetic on strided layouts, counted in elements.

use crate::Layout;

pub(crate) fn dense_strides(shape: &[usize]) -> Vec<i64> {
    (1..=shape.len())
        .map(|i| {
            shape[i..]
                .iter()
                .fold(1i64, |product, &size| product.saturating_mul(size as i64))
        })
        .collect()
}

/// Fills in dynamic strides, innermost first, each just beyond all that the others cover so far.
pub(crate) fn complete_strides(layout: &Layout, shape: &[usize]) -> Option<Vec<i64>> {
    let mut strides: Vec<_> = layout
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
pub(crate) fn has_layout(
    layout: Option<&Layout>,
    shape: &[usize],
    strides: &[i64],
    offset: i64,
) -> bool {
    let dense = Layout {
        offset: Some(0),
        strides: dense_strides(shape).into_iter().map(Some).collect(),
    };
    let layout = layout.unwrap_or(&dense);
    let fits = |wanted: &Option<i64>, given| wanted.is_none_or(|wanted| wanted == given);
    let stride_fits = |i: usize| {
        shape[i] == 1 || (layout.strides.get(i)).is_some_and(|wanted| fits(wanted, strides[i]))
    };
    shape.contains(&0) || (fits(&layout.offset, offset) && (0..shape.len()).all(stride_fits))
}
