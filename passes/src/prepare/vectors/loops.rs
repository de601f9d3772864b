//! Accumulators that an `scf.for` carries. A loop that only sums becomes one more K dimension,
//! so that the sum stays in the engine throughout. In any other, the accumulator lives in memory.

use super::{
    Raiser,
    chunks::split_into_chunks,
    expression::Leaf,
    indexed::{Indexed, copy},
    linear::{Linear, Moving, Trips},
    term::{Term, is_contraction},
    transfer::{Transfer, write_whole},
};
use crate::memory::{View, fill};
use matrix_dialects::{Index, Op, Point, Value, scf, vector};

/// `scf.for` has its bounds and step before the values that it carries.
const FIRST_CARRIED: usize = 3;

/// One value that a loop carries.
struct Carried<'c> {
    position: usize,
    start: Value<'c>,
    argument: Value<'c>,
    result: Value<'c>,
    terminator: Op<'c>,
}

impl<'c> Carried<'c> {
    fn all(op: Op<'c>) -> Vec<Self> {
        let body = op.body().expect("a loop has a body");
        let carried = |(position, result)| Self {
            position,
            start: op.operand(FIRST_CARRIED + position),
            argument: body.arguments()[1 + position],
            result,
            terminator: body.terminator().expect("a loop yields"),
        };
        op.results().into_iter().enumerate().map(carried).collect()
    }
}

/// A loop whose terms are being summed after it.
struct Sweep<'c> {
    trips: Trips<'c>,
    count: Index<'c>,
    after: Op<'c>,
    /// The buffers to free once the sum is done.
    buffers: Vec<Value<'c>>,
}

impl<'c> Raiser<'c> {
    /// The loop to raise in this one's place, if this one would collect factors for many trips.
    pub(super) fn in_chunks(&self, op: Op<'c>) -> Option<Op<'c>> {
        let trips = Trips { b: self.b, op };
        self.b.move_before(op);
        let collects = |term: &Term<'c>| {
            let is_read_in_place = |leaf: &Leaf<'c>| self.is_read_in_place(trips, leaf);
            !varying_bounds(trips, term).is_empty()
                || !term.expression.leaves.iter().all(is_read_in_place)
        };
        let mut sums = Carried::all(op)
            .into_iter()
            .filter_map(|it| self.summed_terms(trips, &it));
        sums.any(|terms| terms.iter().any(collects))
            .then(|| split_into_chunks(trips))?
    }

    /// Whether [`on_all_trips`](Self::on_all_trips) finds a leaf without a buffer for every trip.
    fn is_read_in_place(&self, trips: Trips<'c>, leaf: &Leaf<'c>) -> bool {
        let moves_evenly = |read: Transfer<'c>| {
            read.is_whole()
                && !self.aliasing.may_write(trips.op, read.memref)
                && (trips
                    .view(read.memref)
                    .and_then(|it| it.from(trips, &read.indices)))
                .is_some()
        };
        let read = || Transfer::read(self.b, leaf.vector.definition()?);
        let mut positions = leaf.subscripts.iter().filter_map(|at| at.dynamic);
        positions.all(|it| trips.index(self.b.index(it)).is_some())
            && (trips.is_invariant(leaf.vector) || read().is_some_and(moves_evenly))
    }

    pub(super) fn raise_loop(&mut self, op: Op<'c>) {
        // Each sum goes after the last, whose temporaries it may then reuse.
        let after = op.next().expect("a loop is no terminator");
        for carried in Carried::all(op) {
            let trips = Trips { b: self.b, op };
            if let Some(terms) = self.summed_terms(trips, &carried) {
                self.sum_after_loop(trips, after, &carried, &terms);
            } else if carried.result.ty().is_vector()
                && (self.is_on_device() || is_accumulated(carried.argument))
            {
                self.carry_in_memory(op, &carried);
            }
        }
    }

    /// The terms through which a carried value passes, if that is all that happens to it.
    fn summed_terms(&self, trips: Trips<'c>, carried: &Carried<'c>) -> Option<Vec<Term<'c>>> {
        let (mut sum, mut terms) = (carried.argument, Vec::new());
        loop {
            let at = sum.only_use()?;
            if at.op == carried.terminator {
                return (at.operand == carried.position && !terms.is_empty()).then_some(terms);
            }
            let op = at
                .op
                .parent()
                .filter(|op| op.is(vector::MASK))
                .unwrap_or(at.op);
            let term = self.term(op).filter(|term| {
                let varying = varying_bounds(trips, term);
                let pads_with_zeros = term.expression.only_extends()
                    && !varying
                        .iter()
                        .any(|index| term.result_loops.contains(index))
                    && (term.expression.leaves.iter())
                        .all(|leaf| varying.iter().all(|&i| leaf.runs_along(i)));
                op.parent() == Some(trips.op)
                    && term.accumulator == Some(sum)
                    && term.is_plain_sum()
                    && term
                        .expression
                        .scalars()
                        .all(|scalar| trips.is_invariant(scalar))
                    && (varying.is_empty() || pads_with_zeros)
            })?;
            terms.push(term);
            sum = op.result();
        }
    }

    fn sum_after_loop(
        &mut self,
        trips: Trips<'c>,
        after: Op<'c>,
        carried: &Carried<'c>,
        terms: &[Term<'c>],
    ) {
        let b = self.b;
        let mut sweep = Sweep {
            trips,
            count: b.at(Point::Before(trips.op), || trips.count()),
            after,
            buffers: Vec::new(),
        };
        b.move_to(Point::Before(sweep.after));
        let mut nests = Vec::new();
        for term in terms {
            let varying = varying_bounds(trips, term);
            let size = |i| match varying.contains(&i) {
                true => b.index(term.shape[i]),
                false => term.size(b, i),
            };
            let sizes: Vec<_> = (0..term.shape.len())
                .map(size)
                .chain([sweep.count])
                .collect();
            let leaves = term.expression.leaves.iter().map(|leaf| {
                let direct = varying
                    .is_empty()
                    .then(|| self.on_all_trips(&mut sweep, leaf));
                let (first, step) = direct
                    .flatten()
                    .unwrap_or_else(|| self.gather(&mut sweep, term, leaf));
                first.repeated(term.shape.len(), step)
            });
            nests.push((sizes, leaves.collect::<Vec<_>>()));
        }
        let sum = self.accumulator(carried.start, sweep.after);
        for (term, (sizes, leaves)) in terms.iter().zip(nests) {
            term.emit(b, &sizes, &leaves, sum);
        }
        carried
            .result
            .replace_uses_with(self.read_back(sum, carried.result.ty()));
        self.temporaries.free_at_end_of(trips.op, sweep.buffers);
        carried
            .terminator
            .set_operand(carried.position, carried.argument);
        terms.iter().rev().for_each(|term| b.erase(term.op));
    }

    /// A leaf's memory on the first trip, and how far it moves on each, if it moves evenly.
    fn on_all_trips(
        &mut self,
        sweep: &mut Sweep<'c>,
        leaf: &Leaf<'c>,
    ) -> Option<(Indexed<'c>, Index<'c>)> {
        let (b, trips) = (self.b, sweep.trips);
        let vector = if trips.is_invariant(leaf.vector) {
            Moving::fixed(self.contents(leaf.vector, sweep.after))
        } else {
            let read = Transfer::read(b, leaf.vector.definition()?)?;
            let mut up_to_here = std::iter::once(trips.op)
                .chain(trips.op.following().take_while(|&op| op != sweep.after));
            if up_to_here.any(|op| self.aliasing.may_write(op, read.memref)) {
                return None;
            }
            let Moving { view, step } = match read.is_whole() {
                true => trips.view(read.memref)?.from(trips, &read.indices)?,
                false => padded_range(sweep, &read)?,
            };
            let view = read.oriented(&view);
            Moving { view, step }
        };
        let dynamic = leaf
            .subscripts
            .iter()
            .map(|at| at.dynamic.map_or(b.index(0), |it| b.index(it)));
        let Moving { view, step } = vector.from(trips, &dynamic.collect::<Vec<_>>())?;
        Some((Indexed::of_leaf(&view, leaf, |_| b.index(0)), step))
    }

    /// Has each trip put its part of a leaf in one buffer, with zeros where it is masked off.
    fn gather(
        &mut self,
        sweep: &mut Sweep<'c>,
        term: &Term<'c>,
        leaf: &Leaf<'c>,
    ) -> (Indexed<'c>, Index<'c>) {
        let b = self.b;
        b.at(Point::Before(term.op), || {
            let source = self.resolve_in_term(leaf, term, term.op);
            let shape: Vec<_> = source.along.iter().map(|&i| term.shape[i]).collect();
            let mut view = b.at(Point::Before(sweep.trips.op), || {
                let element = source.view.element();
                let buffer = b.alloc(element, &[vec![sweep.count], b.indices(&shape)].concat());
                if term.bounds.is_some() {
                    fill(b, buffer, b.zero(element));
                }
                View::of(b, buffer)
            });
            sweep.buffers.push(view.buffer);
            let step = view.strides.remove(0);
            let sizes: Vec<_> = source.along.iter().map(|&i| term.size(b, i)).collect();
            copy(
                b,
                &sizes,
                source.view,
                view.shifted(step * sweep.trips.current()),
            );
            (Indexed { view, ..source }, step)
        })
    }

    fn carry_in_memory(&mut self, op: Op<'c>, carried: &Carried<'c>) {
        let (b, ty) = (self.b, carried.result.ty());
        b.move_before(op);
        let buffer = self.accumulator(carried.start, op);
        let current = b.at(Point::after_definition(carried.argument), || {
            self.read_back(buffer, ty)
        });
        carried.argument.replace_uses_with(current);
        let next = carried.terminator.operand(carried.position);
        b.at(Point::Before(carried.terminator), || {
            write_whole(b, next, buffer)
        });
        carried
            .terminator
            .set_operand(carried.position, carried.argument);
        let last = b.at(Point::after(op), || self.read_back(buffer, ty));
        carried.result.replace_uses_with(last);
    }
}

/// The loops of a term whose mask changes from trip to trip.
fn varying_bounds<'c>(trips: Trips<'c>, term: &Term<'c>) -> Vec<usize> {
    let bounds = term.bounds.iter().flatten().enumerate();
    bounds
        .filter(|(_, bound)| !trips.is_fixed(**bound))
        .map(|(i, _)| i)
        .collect()
}

/// Whether a term, here or in an inner loop, uses this value.
fn is_accumulated(value: Value) -> bool {
    value
        .uses()
        .iter()
        .any(|at| match at.op.body().filter(|_| at.op.is(scf::FOR)) {
            Some(body) => is_accumulated(body.arguments()[1 + at.operand - FIRST_CARRIED]),
            None => is_contraction(at.op),
        })
}

/// Copies all that a read may reach on any trip into a buffer that is padded as the read would be.
fn padded_range<'c>(sweep: &mut Sweep<'c>, read: &Transfer<'c>) -> Option<Moving<'c>> {
    let (trips, b, padding) = (sweep.trips, sweep.trips.b, read.padding?);
    let moves = read.indices.iter().map(|&index| trips.index(index));
    let moves: Vec<_> = moves.collect::<Option<_>>()?;
    let leaves_no_gaps = |(i, it): (usize, &Linear)| {
        it.step
            .known()
            .is_some_and(|step| (0..=read.width(i)).contains(&step))
    };
    if moves.iter().filter(|it| !it.step.is(0)).count() > 1
        || !moves.iter().enumerate().all(leaves_no_gaps)
        || ![read.memref, padding]
            .into_iter()
            .all(|value| trips.is_invariant(value))
        || read
            .dimensions
            .iter()
            .any(|dimension| dimension.enabled.is_some())
    {
        return None;
    }
    let (firsts, steps): (Vec<_>, Vec<_>) = moves.iter().map(|it| (it.first, it.step)).unzip();
    let last_trip = (sweep.count - 1).max(0);
    let ranges: Vec<_> = (0..steps.len())
        .map(|i| steps[i] * last_trip + read.width(i))
        .collect();
    let buffer = b.alloc(padding.ty(), &ranges);
    sweep.buffers.push(buffer);
    fill(b, buffer, padding);

    let sizes = b.sizes(read.memref);
    let extents: Vec<_> = (0..sizes.len())
        .map(|i| (sizes[i] - firsts[i]).max(0).min(ranges[i]))
        .collect();
    let view = View::of(b, buffer);
    copy(
        b,
        &extents,
        View::of(b, read.memref).from(&firsts),
        view.clone(),
    );
    let step = view.position(&steps);
    Some(Moving { view, step })
}
