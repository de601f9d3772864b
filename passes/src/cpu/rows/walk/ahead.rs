//! Lets a row's busiest sweep ask for the memory that the other sweeps would wait for.

use super::{Points, Walk};
use crate::{
    cpu::{lanes::Lanes, pointer::Cache, scratch::CACHE_LINE},
    element::element_bytes,
};
use matrix_dialects::{Index, Value};
use std::collections::HashSet;

/// A longer row would push this one out of L1.
const MOST_ROW_BYTES: i64 = 8 << 10;

/// `row` is the innermost axis that numbers the rows. `is_private` says which buffers stay in the cache.
pub fn share_out_prefetches<'c>(
    walks: &mut [Walk<'_, 'c>],
    row: usize,
    is_private: impl Fn(Value<'c>) -> bool,
) {
    let Some(busiest) = (0..walks.len()).max_by_key(|&i| walks[i].ops().len()) else {
        return;
    };
    let (mut seen, mut ahead) = (HashSet::new(), Vec::new());
    for (i, walk) in walks.iter().enumerate() {
        let Some((along, length)) = walk
            .only_loop()
            .filter(|it| Some(it.1) == walks[busiest].only_loop().map(|it| it.1))
        else {
            continue;
        };
        for (_, touch, place) in walk.accesses() {
            let is_long =
                length.known() > Some(MOST_ROW_BYTES / element_bytes(place.origin.element));
            let is_stream = place.strides[along].is(1) && !place.strides[row].is(0) && !is_long;
            if is_stream && !is_private(touch.buffer) && seen.insert(touch.buffer) {
                // The sweeps up to the busiest have had their turn at this row.
                ahead.push(
                    place
                        .origin
                        .at(place.strides[row] * i64::from(i <= busiest)),
                );
            }
        }
    }
    walks[busiest].ahead = ahead;
}

impl<'c> Walk<'_, 'c> {
    /// The axis of its vectors and its size, if it has no other loop.
    fn only_loop(&self) -> Option<(usize, Index<'c>)> {
        let (along, mut axes) = (
            self.along?,
            self.sweep.parallel.iter().chain(&self.sweep.reduced),
        );
        axes.all(|&it| it == along || self.sizes[it].is(1))
            .then_some((along, self.sizes[along]))
    }

    pub(super) fn prefetch(&self, vectors: &[Points<'c>]) {
        let (Some(along), Lanes::Fixed(lanes)) = (self.along, self.lanes) else {
            return;
        };
        for row in &self.ahead {
            let per_line = (CACHE_LINE / element_bytes(row.element) / lanes).max(1);
            for points in vectors.iter().step_by(per_line as usize) {
                row.at(points.first[along]).prefetch(Cache::First);
            }
        }
    }
}
