//! The staged kernel. A workgroup computes one tile of the result. It walks K a slab at a time,
//! and fetches the next slab while its subgroups multiply this one.

use super::{
    Job,
    axes::Axes,
    fragment_sums::FragmentSums,
    output::Place,
    scalar_sums::ScalarSums,
    slab::{Slab, is_aligned},
    tiling::Staged,
};
use crate::vulkan::kernel::{Kernel, Launcher, digits, either};
use matrix_dialects::{Condition, Failed, Index};

fn tiles_along<'c>(axes: &Axes<'c>, plan: &Staged) -> [Index<'c>; 2] {
    [0, 1].map(|i| axes.side(i).size.div_ceil(plan.tile(i)))
}

pub fn tile_count<'c>(axes: &Axes<'c>, plan: &Staged) -> Index<'c> {
    let [down, across] = tiles_along(axes, plan);
    axes.batch.size * down * across
}

/// Aligned factors have a kernel to themselves, so that the others' code takes none of its registers.
pub fn launch(launcher: &Launcher, job: &Job, plan: &Staged) -> Result<(), Failed> {
    let groups = job.parts * tile_count(job.axes, plan);
    let launch = |name, is_pipelined| {
        launcher.workgroups(name, groups, plan.invocations(), |k, group| {
            let tile = Tile::new(k, job, plan, group);
            let sum_along_k = if is_pipelined {
                Tile::sum_pipelined
            } else {
                Tile::sum_gathered
            };
            if plan.instruction.is_scalar() {
                let sums = ScalarSums::new(&tile);
                sum_along_k(&tile, &|stage| sums.multiply(stage));
                sums.store()
            } else {
                let sums = FragmentSums::new(&tile);
                sum_along_k(&tile, &|stage| sums.multiply(stage));
                sums.store(launcher.device)
            }
        })
    };
    either(
        is_aligned(job, plan, 0)
            & is_aligned(job, plan, 1)
            & job.axes.k.size.at_least(plan.depth()),
        || launch("staged", true),
        || launch("gathered", false),
    )
}

pub struct Tile<'a, 'c> {
    pub k: Kernel<'c>,
    pub job: &'a Job<'a, 'c>,
    pub plan: &'a Staged,
    pub origin: Place<'c>,
    pub slabs: [Slab<'a, 'c>; 2],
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
    fn new(k: Kernel<'c>, job: &'a Job<'a, 'c>, plan: &'a Staged, group: Index<'c>) -> Self {
        let tiles = k.on_host(|| tiles_along(job.axes, plan));
        let numbers = digits(
            group,
            &[job.parts, job.axes.batch.size, tiles[0] * tiles[1]],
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
            let (size, tile) = (self.job.axes.side(i).size, self.plan.tile(i));
            match size.known() {
                Some(size) if size % tile == 0 || size < tile => {
                    self.k.b.known_condition(size >= tile)
                }
                _ => (start + tile).at_most(size),
            }
        };
        is_within(0, self.origin.row) & is_within(1, self.origin.column)
    }

    /// Stages each slab, and then multiplies it.
    fn sum_gathered(&self, multiply: &dyn Fn(Index<'c>)) {
        let (b, [first, end]) = (self.k.b, self.job.range(self.origin.part));
        b.for_each(first, end, self.plan.depth(), |at| {
            b.workgroup_barrier();
            self.slabs.iter().for_each(|slab| slab.stage_checked(at));
            b.workgroup_barrier();
            multiply(b.index(0));
        });
    }

    /// Fetches each slab while it multiplies the one before. Only the last slab can be partial, so
    /// that goes first, and the loop needs no checks.
    fn sum_pipelined(&self, multiply: &dyn Fn(Index<'c>)) {
        let (b, plan, depth) = (self.k.b, self.plan, self.plan.depth());
        let [first, end] = self.job.range(self.origin.part);
        (self.slabs.iter()).for_each(|slab| slab.stage_checked((end - 1).round_down(depth)));
        b.workgroup_barrier();
        let last_whole = self
            .k
            .on_host(|| self.job.axes.k.size.round_down(depth) - depth);
        let stage_of = |at: Index<'c>| (at - first) / depth % plan.stages;
        let trip = |at: Index<'c>| {
            // The last trip fetches a slab in vain. Behind a branch, drivers copy what is fetched,
            // and so wait for the loads before they multiply.
            let fetched = self
                .slabs
                .each_ref()
                .map(|slab| slab.fetch(at.min(last_whole)));
            multiply(stage_of(at));
            if plan.stages == 1 {
                b.workgroup_barrier();
            }
            for (slab, fetched) in self.slabs.iter().zip(fetched) {
                slab.stage(stage_of(at + depth), fetched);
            }
            b.workgroup_barrier();
        };
        // Mesa's NVIDIA compiler scatters matrices that enter a loop as constants over odd
        // registers, and then copies them twice on every trip.
        if plan.instruction.is_scalar() {
            return b.for_each(first, end, depth, trip);
        }
        trip(first);
        b.for_each(first + depth, end, depth, trip);
    }
}
