//! The kernel for `VK_NV_cooperative_matrix2`. A workgroup's tile is one matrix, which is loaded
//! straight from the buffers and which the driver stages as it sees fit. It takes only whole,
//! aligned tiles; a call with any others runs the staged kernel.

use super::{
    Job,
    dimensions::{Axis, is_multiple},
    instruction::{Instruction, Scope},
    matrix::{Lines, Matrix, multiply_add},
    output::{FragmentOutput, Place},
    slab::runs_along_k,
    tile::tile_at,
    tiling::{WIDEST_LOAD, preferences},
};
use crate::{
    contraction::{Factor, Problem},
    vulkan::kernel::{Kernel, Launcher, digits},
};
use matrix_dialects::{Condition, Failed, Index, Value};
use matrix_runtime::{
    plan::MatrixUse,
    profile::{Multiply, Profile, Tiling},
};
use std::fmt;

/// A driver overlaps one step's loads with another's products only within one trip of a loop.
const UNROLLED_STEPS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OneMatrix {
    pub instruction: Instruction,
    invocations: i64,
    group_rows: i64,
}

impl fmt::Display for OneMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Multiply { m, n, k, .. } = self.instruction.multiply;
        write!(
            f,
            "one-matrix GEMM: tile {m}x{n}, K step {k}, workgroup {}",
            self.invocations
        )
    }
}

impl OneMatrix {
    /// The plan that a profile prefers, if it is of this kind. `fixed` gives it its types.
    pub fn preferred(fixed: Instruction, problem: &Problem, device: &Profile) -> Option<Self> {
        let tiling = preferences(fixed, problem, device).next()?.tiling;
        Self::new(fixed, tiling, problem, device).filter(|_| tiling.one_matrix)
    }

    pub fn new(
        fixed: Instruction,
        tiling: Tiling,
        problem: &Problem,
        device: &Profile,
    ) -> Option<Self> {
        let ([m, n, k], subgroups) = (tiling.tile, tiling.subgroups[0] * tiling.subgroups[1]);
        let invocations = subgroups * device.subgroup_size;
        let instruction = Instruction {
            multiply: Multiply {
                m,
                n,
                k,
                ..fixed.multiply
            },
            scope: match subgroups {
                1 => Scope::Subgroup,
                _ => Scope::Workgroup(invocations),
            },
            ..fixed
        };
        let mut sizes = [problem.m, problem.n, problem.k]
            .into_iter()
            .zip(tiling.tile);
        let is_possible = device.has_multiply(&instruction.multiply, instruction.workgroup())
            && !fixed.is_scalar()
            && fixed.flipped == [false; 2]
            && [problem.lhs.element, problem.rhs.element] == [fixed.multiply.a.element(); 2]
            && sizes.all(|(size, side)| {
                side.is_power_of_two() && size.is_none_or(|it| it % i64::from(side) == 0)
            });
        is_possible.then_some(Self {
            instruction,
            invocations: invocations.into(),
            group_rows: tiling.group_rows.into(),
        })
    }

    fn depth(&self) -> i64 {
        self.instruction.multiply.k.into()
    }

    /// Whether a call's sizes and layouts are as this kernel needs them.
    pub fn suits<'c>(&self, job: &Job<'_, 'c>, output: &FragmentOutput<'_, 'c>) -> Condition<'c> {
        let whole = |axis: &Axis<'c>, side| is_multiple(axis.size, side) & axis.keeps_runs_of(side);
        (0..2).fold(
            output.is_possible & whole(&job.dims.k, self.depth()),
            |all, i| {
                let (view, side) = (&job.factor(i).view, self.instruction.side(i));
                let ([along, across], along_k) = line_axes(job, i);
                let lanes = WIDEST_LOAD / job.factor(i).number.element.bytes() as i64;
                all & whole(job.dims.side(i), side)
                    & along.has_aligned_runs(
                        view,
                        lanes.min(if along_k { self.depth() } else { side }),
                    )
                    & across.stride(view).at_least(0)
            },
        )
    }

    pub fn launch<'c>(
        &self,
        launcher: &Launcher,
        job: &Job<'_, 'c>,
        output: &FragmentOutput<'_, 'c>,
    ) -> Result<(), Failed> {
        let (dims, instruction) = (job.dims, &self.instruction);
        let tiles = [0, 1].map(|i| dims.side(i).size / instruction.side(i));
        let counts = [dims.batch.size, tiles[0] * tiles[1]];
        launcher.workgroups(
            "one_matrix",
            counts[0] * counts[1],
            self.invocations,
            |k, group| {
                let (b, numbers) = (k.b, digits(group, &counts));
                let tile = tile_at(numbers[1], tiles, self.group_rows);
                let [row, column] = [0, 1].map(|i| tile[i] * instruction.side(i));
                let origin = Place {
                    part: b.index(0),
                    batch: numbers[0],
                    row,
                    column,
                };
                let accumulator = Matrix::new(
                    b,
                    instruction,
                    MatrixUse::Accumulator,
                    instruction.multiply.c,
                );
                let sums = k.variable_of(accumulator.filled_with(b.zero(accumulator.element)));
                let stride = match dims.k.size.known() {
                    Some(size) if size % (UNROLLED_STEPS * self.depth()) == 0 => {
                        UNROLLED_STEPS * self.depth()
                    }
                    _ => self.depth(),
                };
                b.for_each(0, dims.k.size, stride, |first| {
                    for step in (0..stride).step_by(self.depth() as usize) {
                        let [lhs, rhs] = [0, 1].map(|i| self.load(k, job, i, origin, first + step));
                        sums.set(multiply_add(
                            b,
                            &instruction.multiply,
                            [lhs, rhs, sums.get()],
                        ));
                    }
                });
                output.store(k, origin, sums.get())
            },
        )
    }

    fn load<'c>(
        &self,
        k: Kernel<'c>,
        job: &Job<'_, 'c>,
        i: usize,
        origin: Place<'c>,
        deep: Index<'c>,
    ) -> Value<'c> {
        let (Factor { view, .. }, dims) = (job.factor(i), job.dims);
        let ([_, across], along_k) = line_axes(job, i);
        let position = view.offset
            + dims.batch.offset(view, origin.batch)
            + dims.side(i).offset(view, [origin.row, origin.column][i])
            + dims.k.offset(view, deep);
        Matrix::factor(k.b, &self.instruction, i).load(Lines {
            start: k.buffer(view.buffer).at(position),
            stride: across.stride(view),
            are_rows: along_k == (i == 0),
        })
    }
}

/// The axis along a factor's lines and the one across them, and whether the first is K.
fn line_axes<'a, 'c>(job: &Job<'a, 'c>, i: usize) -> ([&'a Axis<'c>; 2], bool) {
    let (side, depth) = (job.dims.side(i), &job.dims.k);
    match runs_along_k(job, i) {
        true => ([depth, side], true),
        false => ([side, depth], false),
    }
}
