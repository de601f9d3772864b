//! Follows an access through its views, to the dimensions of its buffer.

use crate::memory::{Access, reassociation, underlying_buffer, whole_dimensions};
use matrix_dialects::{LinearForm, Op, Value, memref};

/// How an access goes along one dimension of its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Along {
    /// This loop, and no other, goes through all of it. In a group, the number is an axis.
    Whole(usize),
    Unit,
    Other,
}

/// The buffer that an access shows, and how the access goes along each of its dimensions.
pub fn footprint<'c>(access: &Access<'c>, axes: &[Option<usize>]) -> (Value<'c>, Vec<Along>) {
    let along = |subscript: &LinearForm| {
        let is_alone = |&i: &usize| {
            access
                .subscripts
                .iter()
                .filter(|it| it.coefficients[i] != 0)
                .count()
                == 1
        };
        let axis = subscript.as_input().filter(is_alone).and_then(|i| axes[i]);
        axis.map_or(Along::Other, Along::Whole)
    };
    let (buffer, mut memref) = (underlying_buffer(access.memref), access.memref);
    let mut dimensions = Vec::from_iter(access.subscripts.iter().map(along));
    loop {
        for (along, _) in dimensions
            .iter_mut()
            .zip(memref.ty().shape())
            .filter(|it| it.1 == Some(1))
        {
            *along = Along::Unit;
        }
        let Some(view) = memref.definition().filter(|_| memref != buffer) else {
            return (buffer, dimensions);
        };
        memref = view.operand(0);
        dimensions =
            in_source(view, &dimensions).unwrap_or_else(|| vec![Along::Other; memref.ty().rank()]);
    }
}

fn in_source(view: Op, dimensions: &[Along]) -> Option<Vec<Along>> {
    let shape = view.operand(0).ty().shape();
    match view.name() {
        memref::CAST => Some(dimensions.to_vec()),
        memref::EXPAND_SHAPE => {
            let joined = |group: Vec<usize>| match Vec::from_iter(
                group
                    .iter()
                    .map(|&i| dimensions[i])
                    .filter(|&it| it != Along::Unit),
            )[..]
            {
                [only] => only,
                _ => Along::Other,
            };
            Some(reassociation(view)?.into_iter().map(joined).collect())
        }
        memref::COLLAPSE_SHAPE => {
            let mut parts = vec![Along::Other; shape.len()];
            for (mut group, &whole) in reassociation(view)?.into_iter().zip(dimensions) {
                group.retain(|&i| shape[i] != Some(1));
                if let [only] = group[..] {
                    parts[only] = whole;
                }
            }
            Some(parts)
        }
        memref::SUBVIEW => {
            let pairs = dimensions.iter().zip(whole_dimensions(view)?);
            Some(
                pairs
                    .map(|(&along, is_whole)| if is_whole { along } else { Along::Other })
                    .collect(),
            )
        }
        _ => None,
    }
}
