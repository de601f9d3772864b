//! The cooperative-matrix kernel. A workgroup computes one tile of the result. It walks K a slab
//! at a time, and fetches the next slab while its subgroups multiply this one.

use super::{
    Job,
    axes::Axes,
    matrix::{Lines, Matrix, multiply_add},
    output::Place,
    slab::{Slab, has_whole_slabs},
    tiling::Staged,
};
use crate::vulkan::kernel::{Kernel, Launcher, Variable, digits, either};
use matrix_dialects::{Condition, Failed, Index, Value};
use matrix_runtime::{plan::MatrixUse, profile::Profile};

fn tiles_along<'c>(axes: &Axes<'c>, plan: &Staged) -> [Index<'c>; 2] {
    [0, 1].map(|i| axes.side(i).size.div_ceil(plan.tile(i)))
}

pub fn tile_count<'c>(axes: &Axes<'c>, plan: &Staged) -> Index<'c> {
    let [down, across] = tiles_along(axes, plan);
    axes.batch.size * down * across
}

pub fn launch(launcher: &Launcher, job: &Job, plan: &Staged) -> Result<(), Failed> {
    let groups = job.parts * tile_count(job.axes, plan);
    launcher.workgroups("staged", groups, plan.invocations(), |k, group| {
        let tile = Tile::new(k, job, plan, group);
        tile.sum_along_k();
        tile.store(launcher.device)
    })
}

struct Tile<'a, 'c> {
    k: Kernel<'c>,
    job: &'a Job<'a, 'c>,
    plan: &'a Staged,
    origin: Place<'c>,
    /// Where this subgroup's fragments start within the tile.
    corner: [Index<'c>; 2],
    slabs: [Slab<'a, 'c>; 2],
    accumulator: Matrix<'c>,
    /// The subgroup's accumulators by row and column. A flipped factor's bias counts as one more
    /// row or column of that factor.
    sums: Vec<Vec<Variable<'c>>>,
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
        let (b, multiply) = (k.b, &plan.instruction.multiply);
        let tiles = k.on_host(|| tiles_along(job.axes, plan));
        let numbers = digits(
            group,
            &[job.parts, job.axes.batch.size, tiles[0] * tiles[1]],
        );
        let (part, batch) = (numbers[0], numbers[1]);
        let tile = tile_at(numbers[2], tiles, plan.group_rows);
        let [row, column] = [0, 1].map(|i| tile[i] * plan.tile(i));
        let subgroup = digits(k.subgroup(), &b.indices(&plan.subgroups));
        let accumulator = Matrix::new(b, &plan.instruction, MatrixUse::Accumulator, multiply.c);
        let zeros = accumulator.filled_with(b.zero(accumulator.element));
        let [rows, columns] =
            [0, 1].map(|i| plan.fragments[i] + i64::from(plan.instruction.flipped[i]));
        let row_of_sums = |_| (0..columns).map(|_| k.variable_of(zeros)).collect();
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
            corner: [0, 1].map(|i| subgroup[i] * (plan.fragments[i] * plan.side(i))),
            slabs: [0, 1].map(|i| Slab::new(k, job, plan, i, [batch, [row, column][i]])),
            accumulator,
            sums: (0..rows).map(row_of_sums).collect(),
        }
    }

    /// The slabs that need no checks have a loop to themselves, so that the others' code takes
    /// none of its registers.
    fn sum_along_k(&self) {
        let (b, depth, [lhs, rhs]) = (self.k.b, self.plan.depth(), &self.slabs);
        let [first, end] = self.job.range(self.origin.part);
        let whole_end = match has_whole_slabs(self.job, self.plan) {
            true => end,
            false => end.round_down(depth),
        };
        let unchecked_end = (lhs.is_aligned & rhs.is_aligned).select(whole_end, first);
        b.when(first.less_than(unchecked_end), || {
            self.sum_unchecked(first, unchecked_end)
        });
        b.for_each(unchecked_end, end, depth, |at| {
            b.workgroup_barrier();
            self.slabs.iter().for_each(|slab| slab.stage_checked(at));
            b.workgroup_barrier();
            self.multiply(b.index(0));
        });
    }

    fn sum_unchecked(&self, first: Index<'c>, end: Index<'c>) {
        let (b, plan) = (self.k.b, self.plan);
        let stage_of = |at: Index<'c>| at / plan.depth() % plan.stages;
        let fetch = |at| self.slabs.iter().for_each(|slab| slab.fetch(at));
        let stage = |at| {
            (self.slabs.iter()).for_each(|slab| slab.stage_fetched(stage_of(at)));
            b.workgroup_barrier();
        };

        fetch(first);
        stage(first);
        b.for_each(first, end, plan.depth(), |at| {
            let next = at + plan.depth();
            b.when(next.less_than(end), || fetch(next));
            self.multiply(stage_of(at));
            b.when(next.less_than(end), || {
                if plan.stages == 1 {
                    b.workgroup_barrier();
                }
                stage(next);
            });
        });
    }

    fn multiply(&self, stage: Index<'c>) {
        let (b, plan) = (self.k.b, self.plan);
        for step in 0..plan.steps {
            let fragments = |i: usize| {
                let starts = (0..plan.fragments[i]).map(move |n| self.corner[i] + n * plan.side(i));
                let loaded = starts.map(move |start| self.slabs[i].fragment(stage, start, step));
                loaded.chain(self.slabs[i].bias())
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
        let (b, plan) = (self.k.b, self.plan);
        let [row, column] =
            [number / plan.fragments[1], number % plan.fragments[1]].map(|it| it as usize);
        let less =
            |sum, excess: Option<_>| excess.map_or(sum, |it| b.binary("spirv.ISub", sum, it));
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
        self.plan.fragments[0] * self.plan.fragments[1]
    }

    /// Where the fragment with this number starts.
    fn place(&self, number: Index<'c>) -> Place<'c> {
        let plan = self.plan;
        let fragment = [number / plan.fragments[1], number % plan.fragments[1]];
        self.origin
            .moved([0, 1].map(|i| self.corner[i] + fragment[i] * plan.side(i)))
    }

    fn is_interior(&self) -> Condition<'c> {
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

    fn store(&self, device: &Profile) -> Result<(), Failed> {
        let (k, b) = (self.k, self.k.b);
        let Some(direct) =
            k.on_host(|| self.job.output.by_fragments(&self.plan.instruction, device))
        else {
            return self.store_by_elements();
        };
        let store = |i| direct.store(k, self.place(b.index(i)), self.sum(i));
        either(
            direct.is_possible & self.is_interior(),
            || (0..self.fragment_count()).try_for_each(store),
            || self.store_by_elements(),
        )
    }

    /// Passes each fragment through workgroup memory, where its elements have known places.
    fn store_by_elements(&self) -> Result<(), Failed> {
        let (k, b, plan) = (self.k, self.k.b, self.plan);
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
                b.when(place.is_within(self.job.axes), || {
                    outcome = self.job.output.store(k, place, scratch.load(own + element));
                });
            });
            b.subgroup_barrier();
        });
        outcome
    }
}
