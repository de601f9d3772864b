//! How attention is shared out among workgroups and subgroups, within a device's limits.

use crate::{
    attention::Description,
    contraction::{Number, Problem},
    vulkan::gemm::{Instruction, SlabShape, WIDEST_LOAD},
};
use matrix_runtime::{
    ElementType,
    profile::{Component, Multiply, Profile},
};
use std::fmt;

/// A workgroup's subgroups, and each one's fragments along the queries and the keys, the best first.
/// Two along the queries halve the reads of workgroup memory.
const LAYOUTS: [[i64; 3]; 5] = [[4, 2, 4], [4, 2, 2], [4, 1, 4], [4, 1, 2], [4, 1, 1]];

/// The fragments of Q, of scores and of the result that a subgroup's registers hold.
const MOST_FRAGMENTS: i64 = 20;

/// The fragments along a row of Q or V. The kernel's code grows with them.
const LONGEST_ROW: i64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub instruction: Instruction,
    pub subgroup_size: i64,
    pub subgroups: i64,
    /// A subgroup's fragments along the queries, and along a block of keys.
    pub query_fragments: i64,
    pub key_fragments: i64,
    /// The length of the rows of Q and K, and of those of V.
    pub depth: i64,
    pub width: i64,
}

impl Plan {
    /// `None` leaves the attention to run as its separate ops.
    pub fn new(attention: &Description, device: &Profile) -> Option<Self> {
        let (axes, factor) = (&attention.axes, Number::signed(attention.element));
        let (depth, width) = (axes.sizes[axes.depth]?, axes.sizes[axes.value]?);
        let problem = Problem {
            m: axes.sizes[axes.query],
            n: axes.sizes[axes.key],
            k: Some(depth),
            ..Problem::of_types([factor; 2], ElementType::F32)
        };
        // The weights are rounded as an accumulator of halves, and then read as a left factor.
        let suits = |instruction: &Instruction| {
            let multiply = instruction.multiply;
            let (c, result, side) = (Component::F16, Component::F16, i64::from(multiply.k));
            multiply.a == Component::F16
                && multiply.n == multiply.k
                && device.has_multiply(
                    &Multiply {
                        c,
                        result,
                        ..multiply
                    },
                    None,
                )
                && side * 2 >= WIDEST_LOAD
                && [depth, width]
                    .iter()
                    .all(|it| it % side == 0 && it / side <= LONGEST_ROW)
                && problem
                    .m
                    .is_none_or(|queries| queries >= instruction.side(0))
        };
        let instruction = Instruction::all_for(&problem, device)
            .into_iter()
            .find(suits);
        let instruction = instruction?;
        let batches = axes.batches().into_iter().map(|axis| axes.sizes[axis]);
        let rows = batches
            .chain([problem.m])
            .try_fold(1_i64, |all, size| all.checked_mul(size?));
        let is_spread = |plan: &Self| {
            plan.query_fragments == 1
                || rows.is_none_or(|rows| rows / plan.queries() >= device.compute_units.into())
        };
        let plans = LAYOUTS.map(|[subgroups, query_fragments, key_fragments]| Self {
            instruction,
            subgroup_size: device.subgroup_size.into(),
            subgroups,
            query_fragments,
            key_fragments,
            depth,
            width,
        });
        plans
            .into_iter()
            .find(|it| it.fits(device) && is_spread(it))
    }

    fn fits(&self, device: &Profile) -> bool {
        let per_row = (self.depth + self.width) / self.side() + self.key_fragments;
        let limits = &device.limits;
        (self.query_fragments == 1 || self.query_fragments * per_row <= MOST_FRAGMENTS)
            && self.memory() <= limits.workgroup_memory.into()
            && self.invocations()
                <= limits
                    .workgroup_invocations
                    .min(limits.workgroup_size[0])
                    .into()
            && self.keys() % self.height() == 0
    }

    fn memory(&self) -> i64 {
        let chunks = self.block(self.depth).room()
            + self.block(self.width).room()
            + self.subgroups * self.weights().room();
        // The last word is the flag that asks for references to be raised.
        chunks * WIDEST_LOAD + (self.subgroups * self.scratch_floats() + 1) * 4
    }

    /// A fragment's extent along the queries.
    pub fn height(&self) -> i64 {
        self.instruction.side(0)
    }

    /// Its extent along the keys and along the rows of Q, K and V.
    pub fn side(&self) -> i64 {
        self.instruction.side(1)
    }

    pub fn invocations(&self) -> i64 {
        self.subgroups * self.subgroup_size
    }

    /// A workgroup's queries.
    pub fn queries(&self) -> i64 {
        self.subgroups * self.query_fragments * self.height()
    }

    /// The keys in a block.
    pub fn keys(&self) -> i64 {
        self.key_fragments * self.side()
    }

    /// A block of rows of this length in workgroup memory.
    pub fn block(&self, length: i64) -> SlabShape {
        halves(self.keys(), length)
    }

    /// A subgroup's room for one fragment of weights.
    pub fn weights(&self) -> SlabShape {
        halves(self.height(), self.side())
    }

    /// A subgroup's room for one accumulator.
    pub fn scratch_floats(&self) -> i64 {
        self.height() * self.side()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "attention: tile {} queries x {} keys, head sizes {} and {}, subgroups {} of {}, fragment {}",
            self.queries(),
            self.keys(),
            self.depth,
            self.width,
            self.subgroups,
            self.subgroup_size,
            self.instruction.multiply
        )
    }
}

fn halves(lines: i64, length: i64) -> SlabShape {
    let lanes = WIDEST_LOAD / 2;
    SlabShape {
        lines,
        chunks_per_line: length / lanes,
        chunk_bytes: WIDEST_LOAD,
        lanes,
    }
}
