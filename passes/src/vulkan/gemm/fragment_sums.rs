//! A staged tile's sums as cooperative matrices, of which each subgroup holds a block.

use super::{
    matrix::{Lines, Matrix, multiply_add},
    output::Place,
    tile::Tile,
};
use crate::vulkan::kernel::{Variable, either};
use matrix_dialects::{Failed, Index, Value, spirv};
use matrix_runtime::{plan::MatrixUse, profile::Profile};

pub struct FragmentSums<'a, 'c> {
    tile: &'a Tile<'a, 'c>,
    /// Where this subgroup's fragments start within the tile.
    corner: [Index<'c>; 2],
    accumulator: Matrix<'c>,
    /// The subgroup's accumulators by row and column. A flipped factor's bias counts as one more
    /// row or column of that factor.
    sums: Vec<Vec<Variable<'c>>>,
}

impl<'a, 'c> FragmentSums<'a, 'c> {
    pub fn new(tile: &'a Tile<'a, 'c>) -> Self {
        let (k, instruction) = (tile.k, &tile.plan.instruction);
        let accumulator = Matrix::new(
            k.b,
            instruction,
            MatrixUse::Accumulator,
            instruction.multiply.c,
        );
        let zeros = accumulator.filled_with(k.b.zero(accumulator.element));
        let [rows, columns] =
            [0, 1].map(|i| tile.plan.fragments[i] + i64::from(instruction.flipped[i]));
        let row_of_sums = |_| (0..columns).map(|_| k.variable_of(zeros)).collect();
        Self {
            tile,
            corner: tile.corner(k.subgroup()),
            accumulator,
            sums: (0..rows).map(row_of_sums).collect(),
        }
    }

    /// A factor's fragment that starts this far from the corner, at one step of a staged slab.
    fn fragment(&self, i: usize, stage: Index<'c>, across: i64, step: i64) -> Value<'c> {
        let (b, plan, slab) = (self.tile.k.b, self.tile.plan, &self.tile.slabs[i]);
        let chunk = slab.chunk_at(stage, self.corner[i], [across, step * plan.step_depth()]);
        Matrix::factor(b, &plan.instruction, i).load(Lines {
            start: slab.memory.at(chunk),
            stride: b.index(slab.shape.pitch()),
            are_rows: slab.along_k == (i == 0),
        })
    }

    /// For a factor whose top bits are flipped, a fragment of what that has added to each element.
    fn bias(&self, i: usize) -> Option<Value<'c>> {
        let (b, instruction) = (self.tile.k.b, &self.tile.plan.instruction);
        let matrix = Matrix::factor(b, instruction, i);
        let top_bit = || b.int(matrix.element, -1 << (instruction.operand_bits() - 1));
        instruction.flipped[i].then(|| matrix.filled_with(top_bit()))
    }

    pub fn multiply(&self, stage: Index<'c>) {
        let (b, plan) = (self.tile.k.b, self.tile.plan);
        for step in 0..plan.steps {
            let fragments = |i: usize| {
                let starts = (0..plan.fragments[i]).map(move |n| n * plan.side(i));
                let loaded = starts.map(move |start| self.fragment(i, stage, start, step));
                loaded.chain(self.bias(i))
            };
            let lefts: Vec<_> = fragments(0).collect();
            for (column, right) in fragments(1).enumerate() {
                for (sums, &left) in self.sums.iter().zip(&lefts) {
                    let operands = [left, right, sums[column].get()];
                    sums[column].set(multiply_add(b, &plan.instruction.multiply, operands));
                }
            }
        }
    }

    /// The finished sums of the fragment with this number: `(x - f)(y - g) = xy - xg - (fy - fg)`.
    fn sum(&self, number: i64) -> Value<'c> {
        let (b, plan) = (self.tile.k.b, self.tile.plan);
        let [row, column] =
            [number / plan.fragments[1], number % plan.fragments[1]].map(|it| it as usize);
        let less =
            |sum, excess: Option<_>| excess.map_or(sum, |it| b.binary(spirv::I_SUB, sum, it));
        let of_row = |sums: &Vec<Variable<'c>>| {
            less(
                sums[column].get(),
                sums.get(plan.fragments[1] as usize).map(|it| it.get()),
            )
        };
        less(
            of_row(&self.sums[row]),
            self.sums.get(plan.fragments[0] as usize).map(of_row),
        )
    }

    fn fragment_count(&self) -> i64 {
        self.tile.plan.fragments[0] * self.tile.plan.fragments[1]
    }

    /// Where the fragment with this number starts.
    fn place(&self, number: Index<'c>) -> Place<'c> {
        let plan = self.tile.plan;
        let fragment = [number / plan.fragments[1], number % plan.fragments[1]];
        self.tile
            .origin
            .moved([0, 1].map(|i| self.corner[i] + fragment[i] * plan.side(i)))
    }

    pub fn store(&self, device: &Profile) -> Result<(), Failed> {
        let (k, b) = (self.tile.k, self.tile.k.b);
        let Some(direct) = k.on_host(|| {
            self.tile
                .job
                .output
                .by_fragments(&self.tile.plan.instruction, device)
        }) else {
            return self.store_by_elements();
        };
        let store = |i| direct.store(k, self.place(b.index(i)), self.sum(i));
        either(
            direct.is_possible & self.tile.is_interior(),
            || (0..self.fragment_count()).try_for_each(store),
            || self.store_by_elements(),
        )
    }

    /// Passes each fragment through workgroup memory, where its elements have known places.
    fn store_by_elements(&self) -> Result<(), Failed> {
        let (k, b, plan) = (self.tile.k, self.tile.k.b, self.tile.plan);
        let (width, area) = (plan.side(1), plan.side(0) * plan.side(1));
        let scratch = k.workgroup_array(
            "sums",
            self.accumulator.element,
            plan.subgroup_count() * area,
        );
        let own = k.subgroup() * area;
        let mut outcome = Ok(());
        b.for_each(0, self.fragment_count(), 1, |number| {
            for i in 0..self.fragment_count() {
                b.when(number.equals(i), || {
                    let (start, stride) = (scratch.at(own), b.index(width));
                    (self.accumulator).store(
                        Lines {
                            start,
                            stride,
                            are_rows: true,
                        },
                        self.sum(i),
                    );
                });
            }
            b.subgroup_barrier();
            b.for_each(k.lane(), area, plan.subgroup_size, |element| {
                let place = self.place(number).moved([element / width, element % width]);
                b.when(place.is_within(self.tile.job.dims), || {
                    outcome = self
                        .tile
                        .job
                        .output
                        .store(k, place, scratch.load(own + element));
                });
            });
            b.subgroup_barrier();
        });
        outcome
    }
}
