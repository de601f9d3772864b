//! A staged tile's sums as scalars, for types that the device has no cooperative matrices of.
//!
//! A grid of invocations stands in for a subgroup, and each holds a square block of every fragment.
//! It reads whole chunks, whichever way a slab lies, so a step takes four loads of each factor.

use super::{
    instruction::{SCALAR_BLOCK, SCALAR_GRID},
    plain::{multiply_add, pairs},
    tile::Tile,
};
use crate::{
    element::mlir_type,
    vulkan::kernel::{Variable, digits},
};
use matrix_dialects::{Failed, Index, Type, Value};

pub struct ScalarSums<'a, 'c> {
    tile: &'a Tile<'a, 'c>,
    ty: Type<'c>,
    /// This invocation's first row and column within the tile.
    corner: [Index<'c>; 2],
    /// How far from there each of its rows and columns is.
    own: [Vec<i64>; 2],
    /// A sum for each pair of those.
    sums: Vec<Variable<'c>>,
}

impl<'a, 'c> ScalarSums<'a, 'c> {
    pub fn new(tile: &'a Tile<'a, 'c>) -> Self {
        let (k, b, plan) = (tile.k, tile.k.b, tile.plan);
        let corner = tile.corner(k.invocation() / plan.subgroup_size);
        let place = digits(
            k.invocation() % plan.subgroup_size,
            &b.indices(&SCALAR_GRID),
        );
        // Neighbours read neighbouring lines or neighbouring chunks, which lie in other banks.
        let is_interleaved = |i: usize| tile.slabs[i].along_k;
        let corner =
            [0, 1].map(|i| corner[i] + place[i] * if is_interleaved(i) { 1 } else { SCALAR_BLOCK });
        let own = [0, 1].map(|i| {
            let stride = if is_interleaved(i) { SCALAR_GRID[i] } else { 1 };
            let offset = |n| n / SCALAR_BLOCK * plan.side(i) + n % SCALAR_BLOCK * stride;
            (0..plan.fragments[i] * SCALAR_BLOCK)
                .map(offset)
                .collect::<Vec<_>>()
        });
        let ty = mlir_type(b, plan.instruction.multiply.c.element());
        let sums = pairs(&own[0], &own[1])
            .map(|_| k.variable_of(b.zero(ty)))
            .collect();
        Self {
            tile,
            ty,
            corner,
            own,
            sums,
        }
    }

    pub fn multiply(&self, stage: Index<'c>) {
        let b = self.tile.k.b;
        let mut sums: Vec<_> = self.sums.iter().map(|sum| sum.get()).collect();
        for step in 0..self.tile.plan.steps {
            let [lefts, rights] = [0, 1].map(|i| self.elements(i, stage, step * SCALAR_BLOCK));
            for (lefts, rights) in lefts.iter().zip(&rights) {
                for (sum, (&left, &right)) in sums.iter_mut().zip(pairs(lefts, rights)) {
                    *sum = multiply_add(b, [left, right, *sum]);
                }
            }
        }
        (self.sums.iter().zip(sums)).for_each(|(variable, sum)| variable.set(sum));
    }

    /// For each term of the step that starts this deep, a factor's element in each own line.
    fn elements(&self, i: usize, stage: Index<'c>, deep: i64) -> Vec<Vec<Value<'c>>> {
        let (b, slab, own) = (self.tile.k.b, &self.tile.slabs[i], &self.own[i]);
        let chunk = |across, deep| {
            let elements = slab
                .elements_of(slab.chunk_at(stage, self.corner[i], [across, deep]))
                .into_iter();
            elements
                .map(|it| b.resize(it, self.ty, true))
                .collect::<Vec<_>>()
        };
        if slab.along_k {
            let chunks: Vec<_> = own.iter().map(|&across| chunk(across, deep)).collect();
            let term = |term| chunks.iter().map(|chunk| chunk[term]).collect();
            return (0..SCALAR_BLOCK as usize).map(term).collect();
        }
        let starts = || own.iter().step_by(SCALAR_BLOCK as usize);
        let term = |term| {
            starts()
                .flat_map(|&across| chunk(across, deep + term))
                .collect()
        };
        (0..SCALAR_BLOCK).map(term).collect()
    }

    pub fn store(&self) -> Result<(), Failed> {
        let (tile, mut outcome) = (self.tile, Ok(()));
        let is_interior = tile.is_interior();
        for (sum, (&row, &column)) in self.sums.iter().zip(pairs(&self.own[0], &self.own[1])) {
            let place = tile
                .origin
                .moved([self.corner[0] + row, self.corner[1] + column]);
            tile.k
                .b
                .when(is_interior | place.is_within(tile.job.dims), || {
                    outcome =
                        outcome.and_then(|()| tile.job.output.store(tile.k, place, sum.get()));
                });
        }
        outcome
    }
}
