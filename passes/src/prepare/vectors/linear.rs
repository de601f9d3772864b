//! Indices and views that move by a fixed amount on each trip of an `scf.for`.

use crate::memory::{View, mixed_indices};
use matrix_dialects::{Builder, Index, Op, Value, affine, arith, attr, memref};

/// `first + trip · step`.
#[derive(Clone, Copy)]
pub struct Linear<'c> {
    pub first: Index<'c>,
    pub step: Index<'c>,
}

/// A view as it is on the first trip, and how far it moves on each.
pub struct Moving<'c> {
    pub view: View<'c>,
    pub step: Index<'c>,
}

/// A loop, seen from an insertion point outside it.
#[derive(Clone, Copy)]
pub struct Trips<'c> {
    pub b: Builder<'c>,
    pub op: Op<'c>,
}

impl<'c> Linear<'c> {
    fn fixed(first: Index<'c>) -> Self {
        let step = first.builder().index(0);
        Self { first, step }
    }

    fn plus(self, other: Self, weight: Index<'c>) -> Self {
        Self {
            first: self.first + other.first * weight,
            step: self.step + other.step * weight,
        }
    }
}

impl<'c> Moving<'c> {
    pub fn fixed(view: View<'c>) -> Self {
        let step = view.offset.builder().index(0);
        Self { view, step }
    }

    /// The view that starts at these indices.
    pub fn from(mut self, trips: Trips<'c>, indices: &[Index<'c>]) -> Option<Self> {
        for (&index, &stride) in indices.iter().zip(&self.view.strides) {
            let index = trips.index(index)?;
            self.view.offset = self.view.offset + index.first * stride;
            self.step = self.step + index.step * stride;
        }
        Some(self)
    }
}

impl<'c> Trips<'c> {
    fn counter(self) -> Value<'c> {
        self.op.body().expect("a loop has a body").arguments()[0]
    }

    fn as_index(self, value: Value<'c>) -> Index<'c> {
        self.b
            .index(self.b.cast(arith::INDEX_CAST, value, self.b.index_type()))
    }

    fn bounds(self) -> [Index<'c>; 3] {
        [0, 1, 2].map(|i| self.as_index(self.op.operand(i)))
    }

    pub fn count(self) -> Index<'c> {
        let [start, end, step] = self.bounds();
        (end.max(start) - start).div_ceil(step)
    }

    /// The number of the present trip, for use inside the loop.
    pub fn current(self) -> Index<'c> {
        let [start, _, step] = self.bounds();
        (self.as_index(self.counter()) - start) / step
    }

    pub fn is_invariant(self, value: Value<'c>) -> bool {
        !value.is_defined_inside(self.op)
    }

    pub fn is_fixed(self, index: Index<'c>) -> bool {
        index.known().is_some() || self.is_invariant(index.value())
    }

    pub fn index(self, index: Index<'c>) -> Option<Linear<'c>> {
        let b = self.b;
        if self.is_fixed(index) {
            return Some(Linear::fixed(index));
        }
        let value = index.value();
        let uncast = value
            .defined_by(arith::INDEX_CAST)
            .map_or(value, |op| op.operand(0));
        if uncast == self.counter() {
            let [first, _, step] = self.bounds();
            return Some(Linear { first, step });
        }
        let op = value.definition()?;
        let operand = |i| self.index(b.index(op.operand(i)));
        match op.name() {
            arith::ADDI => Some(operand(0)?.plus(operand(1)?, b.index(1))),
            arith::SUBI => Some(operand(0)?.plus(operand(1)?, b.index(-1))),
            arith::MULI => match (operand(0)?, operand(1)?) {
                (fixed, other) | (other, fixed) if fixed.step.is(0) => {
                    Some(Linear::fixed(b.index(0)).plus(other, fixed.first))
                }
                _ => None,
            },
            affine::APPLY => {
                let form = op.attribute(attr::MAP)?.map()?.linear_forms()?.pop()?;
                let constant = Linear::fixed(b.index(form.constant));
                (form.inputs()).try_fold(constant, |sum, i| {
                    Some(sum.plus(operand(i)?, b.index(form.coefficients[i])))
                })
            }
            _ => None,
        }
    }

    pub fn view(self, memref: Value<'c>) -> Option<Moving<'c>> {
        let b = self.b;
        if self.is_invariant(memref) {
            return Some(Moving::fixed(View::of(b, memref)));
        }
        let op = memref.defined_by(memref::SUBVIEW)?;
        let offsets = mixed_indices(b, op, "static_offsets", op.operand_groups().swap_remove(1));
        let mut moving = self.view(op.operand(0))?.from(self, &offsets)?;
        let steps = mixed_indices(b, op, "static_strides", op.operand_groups().swap_remove(3));
        let keeps_rank = memref.ty().rank() == steps.len();
        moving.view.strides = if keeps_rank && steps.iter().all(|&step| self.is_fixed(step)) {
            let strides = moving.view.strides.iter().zip(steps);
            strides.map(|(&stride, step)| stride * step).collect()
        } else {
            // Only the type says which dimensions remain.
            let strides = memref.ty().layout()?.strides.into_iter();
            b.indices(&strides.collect::<Option<Vec<_>>>()?)
        };
        Some(moving)
    }
}
