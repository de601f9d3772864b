//! The tile of the result that one workgroup of a staged kernel computes.

use super::{Job, dimensions::Dimensions, output::Place, slab::Slab, tiling::Staged};
use crate::vulkan::kernel::{Kernel, digits};
use matrix_dialects::{Condition, Index};

pub struct Tile<'a, 'c> {
    pub k: Kernel<'c>,
    pub job: &'a Job<'a, 'c>,
    pub plan: &'a Staged,
    pub origin: Place<'c>,
    pub slabs: [Slab<'a, 'c>; 2],
}

fn tiles_along<'c>(dims: &Dimensions<'c>, plan: &Staged) -> [Index<'c>; 2] {
    [0, 1].map(|i| dims.side(i).size.div_ceil(plan.tile(i)))
}

pub fn tile_count<'c>(dims: &Dimensions<'c>, plan: &Staged) -> Index<'c> {
    let [down, across] = tiles_along(dims, plan);
    dims.batch.size * down * across
}

/// The tile with this number. Tiles go down `group_rows` rows before moving on a column, so that
/// the workgroups that run together read few rows and few columns, and find them in the cache.
pub fn tile_at<'c>(
    number: Index<'c>,
    [down, across]: [Index<'c>; 2],
    group_rows: i64,
) -> [Index<'c>; 2] {
    let (band, within) = (
        number / (across * group_rows),
        number % (across * group_rows),
    );
    let rows = match down.known() {
        Some(down) if down <= group_rows || down % group_rows == 0 => {
            number.builder().index(down.min(group_rows))
        }
        _ => (down - band * group_rows).min(group_rows),
    };
    [band * group_rows + within % rows, within / rows]
}

impl<'a, 'c> Tile<'a, 'c> {
    pub fn new(k: Kernel<'c>, job: &'a Job<'a, 'c>, plan: &'a Staged, group: Index<'c>) -> Self {
        let tiles = k.on_host(|| tiles_along(job.dims, plan));
        let numbers = digits(
            group,
            &[job.parts, job.dims.batch.size, tiles[0] * tiles[1]],
        );
        let (part, batch) = (numbers[0], numbers[1]);
        let tile = tile_at(numbers[2], tiles, plan.group_rows);
        let [row, column] = [0, 1].map(|i| tile[i] * plan.tile(i));
        Self {
            k,
            job,
            plan,
            origin: Place {
                part,
                batch,
                row,
                column,
            },
            slabs: [0, 1].map(|i| Slab::new(k, job, plan, i, [batch, [row, column][i]])),
        }
    }

    /// Where the fragments of the subgroup with this number start within the tile.
    pub fn corner(&self, subgroup: Index<'c>) -> [Index<'c>; 2] {
        let subgroup = digits(subgroup, &self.k.b.indices(&self.plan.subgroups));
        [0, 1].map(|i| subgroup[i] * (self.plan.fragments[i] * self.plan.side(i)))
    }

    pub fn is_interior(&self) -> Condition<'c> {
        let is_within = |i: usize, start: Index<'c>| {
            let (size, tile) = (self.job.dims.side(i).size, self.plan.tile(i));
            match size.known() {
                Some(size) if size % tile == 0 || size < tile => {
                    self.k.b.known_condition(size >= tile)
                }
                _ => (start + tile).at_most(size),
            }
        };
        is_within(0, self.origin.row) & is_within(1, self.origin.column)
    }
}
