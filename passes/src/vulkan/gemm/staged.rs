//! The staged kernel. A workgroup computes one tile of the result. It walks K a slab at a time,
//! and fetches the next slab while its subgroups multiply this one.

use super::{
    Job,
    fragment_sums::FragmentSums,
    scalar_sums::ScalarSums,
    slab::is_aligned,
    tile::{Tile, tile_count},
    tiling::Staged,
};
use crate::vulkan::kernel::{Launcher, either};
use matrix_dialects::{Failed, Index};

/// Aligned factors have a kernel to themselves, so that the others' code takes none of its registers.
pub fn launch(launcher: &Launcher, job: &Job, plan: &Staged) -> Result<(), Failed> {
    let groups = job.parts * tile_count(job.dims, plan);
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
            & job.dims.k.size.at_least(plan.depth()),
        || launch("staged", true),
        || launch("gathered", false),
    )
}

impl<'c> Tile<'_, 'c> {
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
            .on_host(|| self.job.dims.k.size.round_down(depth) - depth);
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
