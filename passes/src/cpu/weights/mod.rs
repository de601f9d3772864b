//! Factors that are packed once and used many times: constants, and arguments marked for it.

mod argument;
mod constant;

pub use argument::{PACKED_SUFFIX, PackedArguments};
pub use constant::{erase_unread_globals, new_constant, pack_constant, pack_scales};

use super::{
    plan::{Placement, Plan},
    pointer::Pointer,
    work::Operand,
};
use crate::{
    contraction::{Contraction, Dimension, Role},
    memory::View,
};
use matrix_runtime::Array;
use std::hash::{Hash, Hasher};

/// A factor whose sizes and strides are all static.
#[derive(Clone)]
struct Weights {
    plan: Plan,
    side: usize,
    /// The contraction's dimensions, with a size of 1 for those that the factor doesn't have.
    dimensions: Vec<(Role, i64)>,
    offset: i64,
    strides: Vec<i64>,
}

impl Weights {
    fn of(plan: &Plan, contraction: &Contraction, side: usize, view: &View) -> Option<Self> {
        let size = |it: &Dimension| match it.role == [Role::N, Role::M][side] {
            true => Some((it.role, 1)),
            false => Some((it.role, it.size.known()?)),
        };
        let mut plan = *plan;
        plan.placements[side] = Placement::Stored;
        Some(Self {
            plan,
            side,
            dimensions: (contraction.dimensions.iter().map(size)).collect::<Option<_>>()?,
            offset: view.offset.known()?,
            strides: (view.strides.iter().map(|it| it.known())).collect::<Option<_>>()?,
        })
    }

    /// Hashes all that decides where an element is packed, and as what.
    fn hash_layout(&self, hasher: &mut impl Hasher) {
        let Plan {
            choice,
            tile,
            lanes,
            joined,
            storage,
            ..
        } = self.plan;
        format!(
            "{:?}",
            (choice.formats, storage[self.side], &self.dimensions)
        )
        .hash(hasher);
        (choice.instruction.name, tile, lanes, joined).hash(hasher);
        (self.side, self.offset, &self.strides).hash(hasher);
    }

    /// Whether all its elements are among those of a constant.
    fn is_within(&self, source: &Array) -> bool {
        let reach = |end: fn(i64, i64) -> i64| {
            let spans = self.dimensions.iter().zip(&self.strides);
            self.offset
                + spans
                    .map(|(it, stride)| end((it.1 - 1) * stride, 0))
                    .sum::<i64>()
        };
        reach(i64::min) >= 0 && reach(i64::max) < source.len() as i64
    }

    fn width_role(&self) -> Role {
        [Role::M, Role::N][self.side]
    }

    /// The size and stride of each dimension of a role.
    fn along(&self, role: Role) -> Vec<(i64, i64)> {
        let all = self.dimensions.iter().zip(&self.strides);
        let of_role = all.filter(|((its_role, _), _)| *its_role == role);
        of_role
            .map(|(&(_, size), &stride)| (size, stride))
            .collect()
    }

    /// How many lines a role has, and the elements in each.
    fn lines(&self, role: Role) -> (i64, i64) {
        let mut sizes: Vec<_> = self.along(role).into_iter().map(|(size, _)| size).collect();
        let inner = sizes.pop().unwrap_or(1);
        let outer = sizes.iter().product();
        match self.plan.joins(role) {
            true => (1, outer * inner),
            false => (outer, inner),
        }
    }

    /// The elements along a role, once each line is padded to whole tiles.
    fn padded(&self, role: Role, tile: i64) -> i64 {
        let (lines, size) = self.lines(role);
        lines * ((size + tile - 1) / tile * tile)
    }

    fn bytes(&self) -> i64 {
        let (plan, side) = (&self.plan, self.side);
        let lanes = self.padded(Role::Batch, 1) * self.padded(self.width_role(), plan.widest(side));
        let (bits, sharing) = match plan.storage[side] {
            Some(it) => (it.cell_bits(), it.rows_per_cell * it.per_cell()),
            None => (plan.choice.formats[side].packed.element.bits(), 1),
        };
        lanes * self.padded(Role::K, plan.group()) / sharing * i64::from(bits) / 8
    }

    /// The packed factor, as `Axes::stored` takes it: its batch strides count panels.
    fn packed_at<'c>(&self, origin: Pointer<'c>) -> Operand<'c> {
        let mut strides = vec![origin.b.index(0); self.dimensions.len()];
        let widest = self.plan.widest(self.side);
        let mut panels = self.padded(self.width_role(), widest) / widest;
        for (stride, &(role, size)) in strides.iter_mut().zip(&self.dimensions).rev() {
            if role == Role::Batch {
                *stride = origin.b.index(panels);
                panels *= size;
            }
        }
        Operand {
            origin,
            strides,
            has_one_panel: false,
        }
    }
}
