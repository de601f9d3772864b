//! A group's function: its addresses, its scratch memory, its threads and its loop over the rows.

use super::{
    Settings,
    footprint::Along,
    group::Group,
    member::Touch,
    sweep::{self, Sweep},
    walk::{Place, Walk, share_out_prefetches},
};
use crate::{
    checks::check_allocation,
    cpu::{
        KERNEL_STEM,
        attention::is_in_block,
        call_outlined,
        pointer::Pointer,
        scratch::{CACHE_LINE, with_bytes},
        threads::{self, Part},
    },
    element::element_bytes,
    memory::{View, is_only_used_by},
    sme::{has_own_state, lends_za, mark_kernel},
};
use matrix_dialects::{Builder, Index, Op, Value};
use std::{collections::HashMap, ops::Range};

/// An op on a vector takes about as long as this many of a contraction's products for each lane.
const PRODUCTS_PER_OP: i64 = 8;

/// No row of scratch memory can be had that is this long, and a sum of a few doesn't overflow.
const HUGE_BYTES: i64 = 1 << 50;

/// A function with SME attributes of its own would have to change mode for a call.
pub fn can_be_called_from(function: Op) -> bool {
    lends_za(function) || !has_own_state(function)
}

/// Where a temporary is kept that nothing outside the group sees.
#[derive(Clone, Copy)]
enum Private<'c> {
    Registers,
    /// One row of it, so many bytes into the scratch memory.
    Scratch(Index<'c>),
}

struct Kernel<'a, 'c> {
    b: Builder<'c>,
    group: &'a Group<'c>,
    settings: &'a Settings,
    rows: Vec<usize>,
    sweeps: Vec<Sweep>,
    sizes: Vec<Index<'c>>,
    /// For each member and each of its touches, with strides as a [`Place`] has them.
    views: Vec<Vec<View<'c>>>,
    private: HashMap<Value<'c>, Private<'c>>,
    scratch_bytes: Index<'c>,
    /// The calling function, if that stays in streaming mode.
    streaming: Option<Op<'c>>,
}

/// Replaces a group's ops with the call of a kernel.
pub fn emit<'c>(b: Builder<'c>, group: &Group<'c>, settings: &Settings) {
    let ops = group.ops();
    let last = ops[ops.len() - 1];
    b.move_before(last);
    let (rows, sweeps) = sweep::plan(group);
    let streaming = last.enclosing_function().filter(|&it| lends_za(it));
    let mut kernel = Kernel {
        b,
        group,
        settings,
        rows,
        sweeps,
        sizes: vec![b.index(1); group.axis_count],
        views: Vec::new(),
        private: HashMap::new(),
        scratch_bytes: b.index(0),
        streaming,
    };
    kernel.measure();
    kernel.shrink_temporaries(&ops);
    kernel.call();
    ops.into_iter().for_each(|op| b.erase(op));
}

impl<'c> Kernel<'_, 'c> {
    fn measure(&mut self) {
        let b = self.b;
        for member in self.group.members.iter().rev() {
            for (axis, size) in member.axes.iter().zip(member.nest.sizes(b)) {
                let is_better =
                    |&it: &usize| self.sizes[it].is(1) || self.sizes[it].known().is_none();
                axis.filter(is_better)
                    .into_iter()
                    .for_each(|it| self.sizes[it] = size);
            }
        }
        for member in &self.group.members {
            let view = |touch: &Touch<'c>| {
                let by_loop = touch.access.view(b, member.nest.loops);
                let mut strides = vec![b.index(0); self.group.axis_count];
                for (axis, &stride) in member.axes.iter().zip(&by_loop.strides) {
                    axis.iter().for_each(|&it| strides[it] = stride);
                }
                if touch.gather.is_some() {
                    strides.extend(View::of(b, touch.access.memref).strides);
                }
                View { strides, ..by_loop }
            };
            self.views.push(member.touches.iter().map(view).collect());
        }
    }

    fn shrink_temporaries(&mut self, ops: &[Op<'c>]) {
        let b = self.b;
        for first in self.group.touches().filter(|it| it.writes) {
            let (buffer, ty) = (first.buffer, first.buffer.ty());
            if self.private.contains_key(&buffer)
                || ty != ty.element().memref(&ty.shape())
                || !is_only_used_by(buffer, ops)
            {
                continue;
            }
            let numbers_rows = |it: &&Along| {
                matches!(it, Along::Unit)
                    || matches!(it, Along::Whole(axis) if self.rows.contains(axis))
            };
            let leading = first.dimensions.iter().take_while(numbers_rows).count();
            let has_all_rows = self
                .rows
                .iter()
                .all(|&it| first.dimensions[..leading].contains(&Along::Whole(it)));
            let place = if self.stays_in_registers(buffer) {
                Private::Registers
            } else if has_all_rows
                && (!self.rows.is_empty() || ty.shape().iter().all(|&it| it == Some(1)))
            {
                let bytes = b.sizes(buffer)[leading..]
                    .iter()
                    .fold(b.index(element_bytes(ty.element())), |all, &it| all * it);
                let start = self.scratch_bytes;
                self.scratch_bytes = start + bytes.min(HUGE_BYTES).round_up(CACHE_LINE);
                Private::Scratch(start)
            } else {
                continue;
            };
            // The allocation goes, and with it the check that its sizes can be trusted.
            if let Some(allocation) = buffer.definition().filter(|_| self.settings.checks) {
                let location = b.location();
                b.at(b.point(), || check_allocation(b, allocation));
                b.set_location(location);
            }
            self.private.insert(buffer, place);
        }
    }

    /// Whether one sweep has all the uses of a buffer, and each gets its value from the one before.
    fn stays_in_registers(&self, buffer: Value<'c>) -> bool {
        let uses = |i: &usize| {
            self.group.members[*i]
                .touches
                .iter()
                .any(|it| it.buffer == buffer)
        };
        let users = Vec::from_iter((0..self.group.members.len()).filter(uses));
        let first = &self.group.members[users[0]];
        let is_unread = |it: &Touch| {
            it.writes
                && (first.start.is_some() || !first.nest.body.arguments()[it.operand].is_used())
        };
        let is_set_first = first
            .touches
            .iter()
            .filter(|it| it.buffer == buffer)
            .all(is_unread);
        is_set_first
            && self
                .sweeps
                .iter()
                .any(|sweep| users.iter().all(|i| sweep.members().contains(i)))
    }

    /// The axes that threads can divide.
    fn divisible(&self) -> &[usize] {
        match &self.sweeps[..] {
            [only] if self.rows.is_empty() => &only.parallel,
            _ => &self.rows,
        }
    }

    fn call(&self) {
        let b = self.b;
        let per_part = self.settings.products_per_part;
        let per_part = per_part.filter(|_| {
            self.streaming.is_none() && !self.divisible().is_empty() && !is_in_block(b)
        });
        let work = |member: &super::Member<'c>| {
            let ops = (member.nest.computation().len() + member.touches.len()) as i64;
            member
                .axes
                .iter()
                .flatten()
                .fold(b.index(ops * PRODUCTS_PER_OP), |all, &it| {
                    all * self.sizes[it]
                })
        };
        let most_parts = per_part.map(|it| {
            (self
                .group
                .members
                .iter()
                .fold(b.index(0), |all, it| all + work(it))
                / it)
                .max(1)
        });
        let address = |view: &View<'c>| match self.private.get(&view.buffer) {
            Some(_) => None,
            None => Some(Pointer::to_view(b, view)),
        };
        let origins = Vec::from_iter(
            self.views
                .iter()
                .map(|views| Vec::from_iter(views.iter().map(address))),
        );
        let run = |part| match self.scratch_bytes.is(0) {
            true => self.walk(&origins, None, part),
            false => with_bytes(self.scratch_bytes, self.streaming, |scratch| {
                self.walk(&origins, Some(scratch), part)
            }),
        };
        let (function, _) =
            call_outlined(b, KERNEL_STEM, || match most_parts.filter(|it| !it.is(1)) {
                Some(most_parts) => threads::spread(b, most_parts, |part| run(Some(part))),
                None => run(None),
            });
        if self.streaming.is_some() {
            mark_kernel(b, function);
        }
    }

    fn walk(
        &self,
        origins: &[Vec<Option<Pointer<'c>>>],
        scratch: Option<Pointer<'c>>,
        part: Option<Part<'c>>,
    ) {
        let b = self.b;
        let mut ranges = Vec::from_iter(self.sizes.iter().map(|&size| b.index(0)..size));
        let divisible = Vec::from_iter(self.divisible().iter().map(|&it| self.sizes[it]));
        for (&axis, range) in self
            .divisible()
            .iter()
            .zip(part.iter().flat_map(|it| it.share_of(&divisible)))
        {
            ranges[axis] = range;
        }
        let length = |it: &Range<Index<'c>>| it.end - it.start;
        let lengths = Vec::from_iter(self.rows.iter().map(|&it| length(&ranges[it])));
        // However many rows there are, they take no time if each is empty.
        let is_busy = |sweep: &Sweep| {
            (sweep.parallel.iter()).fold(b.known_condition(true), |all, &it| {
                all & self.sizes[it].at_least(1)
            })
        };
        let has_work = self
            .sweeps
            .iter()
            .fold(b.known_condition(false), |any, it| any | is_busy(it));
        let has_work = lengths
            .iter()
            .fold(has_work, |all, it| all & it.at_least(1));
        b.when(has_work, || {
            b.for_each_point(&lengths, |row| {
                let mut first = Vec::from_iter(ranges.iter().map(|it| it.start));
                self.rows
                    .iter()
                    .zip(row)
                    .for_each(|(&axis, &i)| first[axis] = first[axis] + i);
                let place = |(view, origin): (&View<'c>, &Option<Pointer<'c>>)| {
                    let (origin, first) = match self.private.get(&view.buffer) {
                        Some(Private::Registers) => return None,
                        Some(&Private::Scratch(start)) => (
                            scratch?.at(start).cast(view.element()).at(view.offset),
                            &[][..],
                        ),
                        None => ((*origin)?, &first[..]),
                    };
                    let offset = first
                        .iter()
                        .zip(&view.strides)
                        .fold(b.index(0), |all, (&i, &it)| all + i * it);
                    Some(Place {
                        origin: origin.at(offset),
                        strides: view.strides.clone(),
                    })
                };
                let places = self
                    .views
                    .iter()
                    .zip(origins)
                    .map(|(views, origins)| views.iter().zip(origins).map(place).collect());
                let places = Vec::from_iter(places);
                let walk = |sweep| {
                    Walk::new(
                        &self.group.members,
                        sweep,
                        places.clone(),
                        ranges.iter().map(length).collect(),
                        first.clone(),
                        self.settings.unit,
                        self.streaming.is_some(),
                    )
                };
                let mut walks = Vec::from_iter(self.sweeps.iter().map(walk));
                if let Some(&row) = self
                    .rows
                    .last()
                    .filter(|_| self.settings.unit.prefetches_rows)
                {
                    share_out_prefetches(&mut walks, row, |it| self.private.contains_key(&it));
                }
                for (sweep, walk) in self.sweeps.iter().zip(walks) {
                    self.settings.printer.print(b, &walk);
                    b.when(
                        is_busy(sweep) | b.known_condition(self.sweeps.len() == 1),
                        || walk.emit(),
                    );
                }
            });
        });
    }
}
