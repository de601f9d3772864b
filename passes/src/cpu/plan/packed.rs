//! Where packing beforehand puts each element of a factor.

use super::{Known, Layouts, Placement, Plan, ViewLayout};
use crate::contraction::{Role, Side};
use std::{
    hash::{Hash, Hasher},
    iter::repeat_n,
};

/// Padding or repeats may make a large constant at most this many times its size.
const MOST_GROWTH: i64 = 4;
const SMALL_BYTES: i64 = 64 << 10;

/// A factor whose sizes and strides are all static, and the panels that it is packed into.
#[derive(Clone)]
pub struct PackedLayout {
    pub plan: Plan,
    pub side: Side,
    /// The contraction's dimensions, with a size of 1 for those that the factor doesn't have.
    pub dimensions: Vec<(Role, i64)>,
    pub offset: i64,
    pub strides: Vec<i64>,
}

impl PackedLayout {
    pub fn of(plan: &Plan, layouts: &Layouts, side: Side, view: &ViewLayout) -> Option<Self> {
        let size = |&(role, size): &(Role, Option<i64>)| match role == side.other().role() {
            true => Some((role, 1)),
            false => Some((role, size?)),
        };
        let mut plan = *plan;
        plan.placements[side] = Placement::Stored;
        Some(Self {
            plan,
            side,
            dimensions: layouts.dimensions.iter().map(size).collect::<Option<_>>()?,
            offset: view.offset?,
            strides: view.strides.iter().copied().collect::<Option<_>>()?,
        })
    }

    /// Whether it is a large splat, for which one panel can stand.
    pub fn repeats_one_panel(&self, source: Known) -> bool {
        source.is_splat && self.bytes() > SMALL_BYTES
    }

    /// Whether packing a constant leaves it about its size.
    pub fn is_compact_for(&self, source: Known) -> bool {
        let cell_bits = self.plan.choice.formats[self.side].cell_bits();
        let bits = self.plan.storage[self.side].map_or(cell_bits, |it| it.number.element.bits());
        let most_bytes = (source.count * MOST_GROWTH * i64::from(bits) / 8).max(SMALL_BYTES);
        (1..=most_bytes).contains(&self.bytes())
    }

    /// Hashes all that decides where an element is packed, and as what.
    pub fn hash_layout(&self, hasher: &mut impl Hasher) {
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
    pub fn is_within(&self, source: Known) -> bool {
        let reach = |end: fn(i64, i64) -> i64| {
            let spans = self.dimensions.iter().zip(&self.strides);
            self.offset
                + spans
                    .map(|(it, stride)| end((it.1 - 1) * stride, 0))
                    .sum::<i64>()
        };
        reach(i64::min) >= 0 && reach(i64::max) < source.count
    }

    /// The size and stride of each dimension of a role.
    pub fn along(&self, role: Role) -> Vec<(i64, i64)> {
        let all = self.dimensions.iter().zip(&self.strides);
        let of_role = all.filter(|((its_role, _), _)| *its_role == role);
        of_role
            .map(|(&(_, size), &stride)| (size, stride))
            .collect()
    }

    /// How many lines a role has, and the elements in each.
    pub fn lines(&self, role: Role) -> (i64, i64) {
        let mut sizes: Vec<_> = self.along(role).into_iter().map(|(size, _)| size).collect();
        let inner = sizes.pop().unwrap_or(1);
        let outer = sizes.iter().product();
        match self.plan.joins(role) {
            true => (1, outer * inner),
            false => (outer, inner),
        }
    }

    /// The elements along a role, once each line is padded to whole tiles.
    pub fn padded(&self, role: Role, tile: i64) -> i64 {
        let (lines, size) = self.lines(role);
        lines * ((size + tile - 1) / tile * tile)
    }

    pub fn bytes(&self) -> i64 {
        let (plan, side) = (&self.plan, self.side);
        let lanes = self.padded(Role::Batch, 1) * self.padded(self.side.role(), plan.widest(side));
        let (bits, sharing) = match plan.storage[side] {
            Some(it) => (it.cell_bits(), it.rows_per_cell * it.per_cell()),
            None => (plan.choice.formats[side].packed.element.bits(), 1),
        };
        lanes * self.padded(Role::K, plan.group()) / sharing * i64::from(bits) / 8
    }

    /// The offset of each element along a role, with `None` for the padding to whole tiles.
    pub fn offsets(&self, role: Role, tile: i64) -> Vec<Option<i64>> {
        let mut offsets = vec![0];
        for (size, stride) in self.along(role) {
            let line = |start| (0..size).map(move |index| start + index * stride);
            offsets = offsets.into_iter().flat_map(line).collect();
        }
        let size = self.lines(role).1;
        let padding = repeat_n(None, (-size).rem_euclid(tile) as usize);
        let lines = offsets.chunks(size.max(1) as usize);
        (lines.flat_map(|line| line.iter().copied().map(Some).chain(padding.clone()))).collect()
    }
}
