//! Chooses, among the multiplications that a device lists, the one for a contraction's types.

use crate::contraction::{Number, Problem};
use matrix_runtime::{
    ElementType,
    profile::{Component, Feature, Multiply, Profile},
};
use std::{cmp::Reverse, fmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub multiply: Multiply,
    /// The factors that have the other sign than the multiplication takes. Each goes in with its
    /// top bit flipped, which adds a constant; the constant's own products are taken off again.
    pub flipped: [bool; 2],
    pub scope: Scope,
}

/// Who holds the matrices of a multiplication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// No cooperative matrices: a grid of invocations, each with a block of scalar sums.
    Invocations,
    Subgroup,
    /// A workgroup of this size.
    Workgroup(u32),
}

/// Without cooperative matrices, the grid of invocations that stands in for a subgroup.
pub const SCALAR_GRID: [i64; 2] = [4, 8];

/// The side of each one's block, and the terms that it takes in a step: one load's worth.
pub const SCALAR_BLOCK: i64 = 4;

impl Instruction {
    /// A fragment's extent along M or N.
    pub fn side(&self, i: usize) -> i64 {
        [self.multiply.m, self.multiply.n][i].into()
    }

    pub fn is_scalar(&self) -> bool {
        self.scope == Scope::Invocations
    }

    /// The size of the workgroup that holds the matrices, if one does.
    pub fn workgroup(&self) -> Option<u32> {
        match self.scope {
            Scope::Workgroup(size) => Some(size),
            Scope::Invocations | Scope::Subgroup => None,
        }
    }

    /// The width under which a profile lists the tilings for it.
    pub fn operand_bits(&self) -> u32 {
        match self.is_scalar() {
            true => self.multiply.c.element().bits(),
            false => self.multiply.a.element().bits(),
        }
    }

    /// Scalar multiply-adds in 32 bits, if that holds the sum.
    pub fn scalar(problem: &Problem) -> Option<Self> {
        let sum = match problem.sum.is_float() {
            true => Component::F32,
            false => Component::S32,
        };
        let factor = match [problem.lhs.element, problem.rhs.element] {
            [ElementType::F16, ElementType::F16] => Component::F16,
            [ElementType::BF16, ElementType::BF16] => Component::BF16,
            _ => sum,
        };
        let [m, n] = SCALAR_GRID.map(|side| (side * SCALAR_BLOCK) as u32);
        problem.can_accumulate_in(sum.element()).then_some(Self {
            multiply: Multiply {
                m,
                n,
                k: SCALAR_BLOCK as u32,
                a: factor,
                b: factor,
                c: sum,
                result: sum,
            },
            flipped: [false; 2],
            scope: Scope::Invocations,
        })
    }

    /// Those that give the right result, the best first.
    pub fn all_for(problem: &Problem, device: &Profile) -> Vec<Self> {
        let usable = |multiply: &&Multiply| {
            device.features.contains(&Feature::CooperativeMatrix)
                && can_be_staged(multiply)
                && multiply.c == multiply.result
                && problem.can_accumulate_in(multiply.c.element())
        };
        let instruction = |&multiply: &Multiply| {
            let flipped = [
                needs_flip(problem.lhs, multiply.a)?,
                needs_flip(problem.rhs, multiply.b)?,
            ];
            Some(Self {
                multiply,
                flipped,
                scope: Scope::Subgroup,
            })
        };
        let mut all: Vec<_> = device
            .multiplies
            .iter()
            .filter(usable)
            .filter_map(instruction)
            .collect();
        all.sort_by_key(|it| {
            let Multiply { m, n, k, a, c, .. } = it.multiply;
            let flips = it.flipped.iter().filter(|&&flipped| flipped).count();
            (
                [a.element().bits(), c.element().bits()],
                flips,
                Reverse((m * n, k)),
            )
        });
        all
    }
}

fn needs_flip(factor: Number, component: Component) -> Option<bool> {
    let element = component.element();
    let signed = component.is_signed() || element.is_float();
    Number { element, signed }.needs_bias_for(factor)
}

/// Whether a fragment's rows and columns are whole pairs of words, which is how slabs hold them.
fn can_be_staged(multiply: &Multiply) -> bool {
    let Multiply {
        m, n, k, a, b, c, ..
    } = *multiply;
    let bits = a.element().bits();
    let is_whole = |side: &u32| side.is_power_of_two() && side * bits >= 64;
    bits == b.element().bits()
        && bits <= 32
        && c != Component::BF16
        && [m, n, k].iter().all(is_whole)
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OpCooperativeMatrixMulAddKHR {}", self.multiply)?;
        match self.flipped {
            [false, false] => Ok(()),
            _ => f.write_str(", with a sign correction"),
        }
    }
}
