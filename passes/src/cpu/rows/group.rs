//! Gathers the ops that can share their outer loops, in one kernel at the place of the last.

use super::{
    footprint::Along,
    member::{ALIASING, Member, REACH, Touch},
};
use crate::memory::{Overlap, effects};
use matrix_dialects::Op;
use std::collections::HashMap;

/// It bounds a kernel's code and its registers for addresses.
const MOST_MEMBERS: usize = 24;

pub struct Group<'c> {
    pub members: Vec<Member<'c>>,
    /// The axes along which no member depends on another's work at a different index.
    pub shared: Vec<usize>,
    pub axis_count: usize,
}

impl<'c> Group<'c> {
    /// Takes the ops that join out of `others`.
    pub fn starting_with(first: Member<'c>, others: &mut HashMap<Op<'c>, Member<'c>>) -> Self {
        let mut group = Self {
            shared: first.parallel_axes(),
            axis_count: first.nest.loops,
            members: vec![first],
        };
        while group.members.len() < MOST_MEMBERS
            && let Some(next) = group.next_in_the_way(others)
            && group.take(others[&next].clone()).is_some()
        {
            others.remove(&next);
        }
        group
    }

    pub fn ops(&self) -> Vec<Op<'c>> {
        self.members.iter().flat_map(Member::ops).collect()
    }

    pub fn touches(&self) -> impl DoubleEndedIterator<Item = &Touch<'c>> {
        self.members.iter().flat_map(|it| &it.touches)
    }

    /// The first later op that the group could not be moved past, if that may be a member.
    fn next_in_the_way(&self, others: &HashMap<Op<'c>, Member<'c>>) -> Option<Op<'c>> {
        let conflicts = |op: &Op<'c>| {
            effects(*op).iter().any(|effect| {
                let hits = |it: &Touch<'c>| {
                    effect.buffer.is_none_or(|buffer| {
                        ALIASING.overlap(buffer, it.buffer) == Overlap::Possible
                    })
                };
                self.touches()
                    .any(|it| (it.writes || effect.writes) && hits(it))
            })
        };
        let next = self
            .members
            .last()?
            .nest
            .op
            .following()
            .take(REACH)
            .find(conflicts)?;
        let started = next.next().filter(|it| {
            others
                .get(it)
                .is_some_and(|it| it.ops().next() == Some(next))
        });
        started.or(Some(next)).filter(|it| others.contains_key(it))
    }

    fn take(&mut self, mut member: Member<'c>) -> Option<()> {
        let may_overlap = |new: &Touch<'c>, old: &Touch<'c>| {
            (new.writes || old.writes)
                && (new.buffer != old.buffer || new.gather.or(old.gather).is_some())
                && ALIASING.overlap(new.buffer, old.buffer) == Overlap::Possible
        };
        if member
            .touches
            .iter()
            .any(|new| self.touches().any(|old| may_overlap(new, old)))
        {
            return None;
        }
        member.renumber(&self.axes_for(&member));
        // A transposition would keep a window's vectors from running along its results.
        let mut windows = self.members.iter().filter(|it| it.image().is_some());
        let is_across = |window: &Member| {
            let inner = member
                .innermost_axis()
                .filter(|it| window.parallel_axes().contains(it));
            inner.is_some()
                && inner != window.innermost_axis()
                && member.parallel_axes().len() == window.parallel_axes().len()
        };
        if windows.any(is_across) {
            return None;
        }
        let mut shared = self.shared.clone();
        shared.retain(|axis| member.parallel_axes().contains(axis));
        for new in &member.touches {
            for old in self.touches().filter(|old| new.depends_on(old)) {
                let pairs = || new.dimensions.iter().zip(&old.dimensions);
                shared.retain(|&axis| {
                    pairs().any(|it| it == (&Along::Whole(axis), &Along::Whole(axis)))
                });
            }
        }
        // Rows that ran along the contiguous axis alone would be no use to a vector.
        let inner = [&self.members[0], &member].map(Member::innermost_axis);
        let is_same_map =
            |it: &Member| it.reduced_axes().is_empty() && it.parallel_axes().len() == shared.len();
        let are_maps = self.members.iter().chain([&member]).all(is_same_map);
        // Such as the copies of a concatenation. Each would be a sweep, and a row only one point.
        let is_elsewhere = |new: &Touch<'c>| {
            self.touches()
                .any(|old| new.depends_on(old) && !new.is_same_element(old))
        };
        if are_maps && member.touches.iter().any(is_elsewhere) {
            return None;
        }
        let has_rows = shared.iter().any(|&it| !inner.contains(&Some(it)));
        let is_one_row = self
            .members
            .iter()
            .chain([&member])
            .all(|it| it.axes.iter().flatten().count() <= 1);
        let is_row_result =
            !shared.is_empty() && member.axes.iter().flatten().count() == shared.len();
        (are_maps || has_rows || is_one_row || is_row_result).then(|| {
            self.axis_count += member.nest.loops;
            self.shared = shared;
            self.members.push(member);
        })
    }

    /// Two loops that go through the same dimension of a buffer are one axis. Any other is a new one.
    fn axes_for(&self, member: &Member<'c>) -> HashMap<usize, usize> {
        let mut pairs = Vec::from_iter(
            self.touches()
                .rev()
                .flat_map(|old| member.touches.iter().map(move |new| (new, old))),
        );
        pairs.retain(|(new, old)| new.buffer == old.buffer);
        pairs.sort_by_key(|(_, old)| !old.writes);
        let mut axes = HashMap::new();
        for pair in pairs
            .into_iter()
            .flat_map(|(new, old)| new.dimensions.iter().zip(&old.dimensions))
        {
            if let (&Along::Whole(own), &Along::Whole(axis)) = pair
                && !axes.values().any(|&it| it == axis)
            {
                axes.entry(own).or_insert(axis);
            }
        }
        for own in 0..member.nest.loops {
            axes.entry(own).or_insert(self.axis_count + own);
        }
        axes
    }
}
