//! The maximum or minimum of floats along vectors, on a CPU that needs several instructions to
//! treat NaN as the op does. Each term takes one instruction that passes over NaN. Where a NaN
//! must come through, a sum of the terms' squares finds it: that is NaN for no other reason.

use super::reduction::{Reduction, fold_lanes};
use crate::cpu::{pointer::fused, vector::Extrema};
use matrix_dialects::{
    Builder, Value,
    arith::{self, CmpFPredicate},
    llvm,
};

#[derive(Clone, Copy)]
pub struct Extremum {
    reduction: Reduction,
    unit: Extrema,
    is_maximum: bool,
    keeps_nan: bool,
}

impl Extremum {
    pub fn of(reduction: Reduction, start: Value, unit: Extrema) -> Option<Self> {
        let (is_maximum, keeps_nan) = match reduction.op {
            arith::MAXIMUMF => (true, true),
            arith::MINIMUMF => (false, true),
            arith::MAXNUMF => (true, false),
            arith::MINNUMF => (false, false),
            _ => return None,
        };
        // No term would replace a NaN that a lane started from.
        let starts_from_number = start
            .constant()
            .and_then(|it| it.float())
            .is_some_and(|it| !it.is_nan());
        let suits = unit != Extrema::Ieee
            && start.ty().bits() >= Some(32)
            && (keeps_nan || starts_from_number);
        suits.then_some(Self {
            reduction,
            unit,
            is_maximum,
            keeps_nan,
        })
    }

    /// What one vector of terms is taken into: the extremum so far, and then any sum of squares.
    pub fn state<'c>(self, b: Builder<'c>, start: Value<'c>) -> Vec<Value<'c>> {
        // From 1, no sum is subnormal.
        Vec::from_iter(
            [start]
                .into_iter()
                .chain(self.keeps_nan.then(|| b.float(start.ty(), 1.0))),
        )
    }

    pub fn take<'c>(self, b: Builder<'c>, state: &[Value<'c>], term: Value<'c>) -> Vec<Value<'c>> {
        let squares = state[1..]
            .iter()
            .map(|&sum| fused(b, b.add(sum, b.mul(term, term))));
        Vec::from_iter([self.combine(b, state[0], term)].into_iter().chain(squares))
    }

    fn combine<'c>(self, b: Builder<'c>, old: Value<'c>, term: Value<'c>) -> Value<'c> {
        let (op, beats) = match self.is_maximum {
            true => (llvm::INTR_MAXNUM, CmpFPredicate::Ogt),
            false => (llvm::INTR_MINNUM, CmpFPredicate::Olt),
        };
        match self.unit {
            Extrema::OfNumbers => b.binary(op, old, term),
            _ => b.select(b.compare_floats(beats, term, old), term, old),
        }
    }

    /// Combines the start and all the lanes of some states.
    pub fn finish<'c>(self, b: Builder<'c>, start: Value<'c>, states: &[Value<'c>]) -> Value<'c> {
        let every = |first: usize| {
            Vec::from_iter(
                states
                    .iter()
                    .copied()
                    .skip(first)
                    .step_by(1 + usize::from(self.keeps_nan)),
            )
        };
        let mut found = fold_lanes(b, every(0), |x, y| self.combine(b, x, y));
        if self.keeps_nan {
            let squares = fold_lanes(b, every(1), |x, y| b.add(x, y));
            found = b.select(b.is_equal(squares, squares), found, squares);
        }
        b.binary(self.reduction.op, start, found)
    }
}
