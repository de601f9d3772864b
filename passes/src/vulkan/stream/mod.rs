//! The kernel for work that memory bounds: maps, reductions with the maps round them, and
//! products of a matrix and one row. It reads its largest operand once, in the widest loads.

mod block;
mod emit;
mod graph;
mod group;
mod layout;
mod linear;
mod parts;
mod plan;
mod team;
mod terms;

use super::kernel::{Launcher, either};
use graph::{Graph, NodeId};
use group::{ALIASING, Group, REACH, Views, candidate};
use layout::Layout;
use matrix_dialects::{Builder, Condition, Failed, Op, cf};
use plan::Plan;
use std::collections::HashMap;

/// Replaces the linalg ops that this kernel can run with its launches.
pub fn dispatch_all<'c>(b: Builder<'c>, module: Op<'c>, launcher: &Launcher) -> Result<(), Failed> {
    let (views, mut ops) = (Views::default(), module.walk());
    ops.retain(|&op| candidate(op).is_some());
    let users: HashMap<_, _> =
        (ops.iter().filter_map(|&op| Some((op, sink_setter(b, op)?)))).collect();
    let setters: HashMap<_, _> = users
        .iter()
        .map(|(&setter, &user)| (user, setter))
        .collect();
    // A setter waits for its reduction, which says what the rows are.
    ops.sort_by_key(|op| users.contains_key(op));
    // One binding may go to a kernel's numbers, and one to its assertions.
    let most_buffers = (launcher.device.limits.storage_buffers as usize).saturating_sub(2);
    let setter = |op| setters.get(&op).copied().filter(|&it| module.contains(it));
    for op in ops {
        if module.contains(op)
            && let Some(mut group) = Group::new(b, &views, op, setter(op))
        {
            while let Some(next) = group
                .next_dependent()
                .map(|it| *users.get(&it).unwrap_or(&it))
                && module.contains(next)
                && let Some(larger) = group.extended(next, setter(next))
                && larger.buffer_count() <= most_buffers
            {
                group = larger;
            }
            b.move_before(*group.ops.last().expect("a group has an op"));
            b.set_location(op.location());
            dispatch(b, launcher, &group.finished())?;
            group.ops.iter().for_each(|&op| b.erase(op));
        }
    }
    Ok(())
}

/// Moves a fill or a copy down to just before the reduction that starts from it, and gives that.
fn sink_setter<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Op<'c>> {
    let setter =
        candidate(op).filter(|it| it.computation().is_empty() && it.outputs().len() == 1)?;
    let output = setter.outputs()[0].0;
    let depends = |&next: &Op<'c>| {
        let overwrites = |(it, _): &(matrix_dialects::Value, _)| {
            it.ty().is_shaped() && ALIASING.may_write(next, *it)
        };
        !next.is(cf::ASSERT)
            && (ALIASING.touches(next, output, true) || setter.inputs().iter().any(overwrites))
    };
    let user = candidate(op.following().take(4 * REACH).find(depends)?)?;
    (user.outputs()[0].0 == output && user.combiner().is_some()).then(|| {
        b.move_before(user.op);
        b.adopt(op);
        user.op
    })
}

/// A call whose dynamic sizes or strides don't suit wide loads gets a kernel without them.
fn dispatch<'c>(b: Builder<'c>, launcher: &Launcher, graph: &Graph<'c>) -> Result<(), Failed> {
    if graph.writes.is_empty() {
        return Ok(());
    }
    let (split, divides) = graph.split(b);
    let (wide, suits) = Schedule::new(b, launcher, split, true);
    let launch = |schedule: &Schedule<'c>| {
        launcher.printer.print(b, &schedule.plan);
        emit::launch(b, launcher, schedule)?;
        (schedule.rest.iter()).try_for_each(|rest| dispatch(b, launcher, rest))
    };
    either(
        divides & suits,
        || launch(&wide),
        || launch(&Schedule::new(b, launcher, graph.clone(), false).0),
    )
}

/// A graph with its plan, and the way in which each buffer is reached under that.
struct Schedule<'c> {
    graph: Graph<'c>,
    plan: Plan,
    variation: Vec<Vec<bool>>,
    loads: HashMap<NodeId, Layout<'c>>,
    stores: Vec<(Layout<'c>, NodeId)>,
    /// What is left for a second kernel, if the plan splits rows into parts.
    rest: Option<Graph<'c>>,
}

impl<'c> Schedule<'c> {
    /// Comes with the condition under which a call can use it, which holds if it isn't `wide`.
    fn new(
        b: Builder<'c>,
        launcher: &Launcher,
        mut graph: Graph<'c>,
        wide: bool,
    ) -> (Self, Condition<'c>) {
        let layouts = |graph: &Graph<'c>| -> (Vec<_>, Vec<_>) {
            let layout = |access| Layout::new(b, graph, access);
            (
                graph.loads().map(|(node, it)| (node, layout(it))).collect(),
                graph
                    .writes
                    .iter()
                    .map(|(it, node)| (layout(it), *node))
                    .collect(),
            )
        };
        let (mut loads, mut stores) = layouts(&graph);
        let shape = layout::shape(
            &graph,
            &Vec::from_iter(loads.iter().map(|it| &it.1)),
            &Vec::from_iter(stores.iter().map(|it| &it.0)),
        );
        let mut plan = Plan::new(&shape, launcher.device, wide);
        let (mut rest, mut suits) = (None, b.known_condition(true));
        if plan.parts > 1 {
            let [first, second] = parts::split(b, &graph, &mut plan);
            (graph, rest) = (first, Some(second));
            (loads, stores) = layouts(&graph);
        }
        if wide {
            for (i, it) in graph.loops.iter().enumerate() {
                if plan.ragged != Some(i) {
                    suits = suits & (it.size % plan.block[i]).equals(0);
                }
            }
            let layouts =
                (loads.iter_mut().map(|it| &mut it.1)).chain(stores.iter_mut().map(|it| &mut it.0));
            suits = layouts.fold(suits, |all, it| all & it.widen(b, &graph, &plan));
        }
        let schedule = Self {
            variation: graph.variation(),
            loads: loads.into_iter().collect(),
            graph,
            plan,
            stores,
            rest,
        };
        (schedule, suits)
    }

    /// The loops along a row, or else those that number the rows, the fastest last.
    fn loops(&self, in_row: bool) -> impl Iterator<Item = usize> {
        let order = self.plan.order.iter().copied();
        order.filter(move |&i| self.graph.loops[i].is_reduced == in_row)
    }

    /// A block's size along those loops, and 1 along the others.
    fn block_of(&self, in_row: bool) -> Vec<i64> {
        let mut block = vec![1; self.plan.block.len()];
        self.loops(in_row)
            .for_each(|i| block[i] = self.plan.block[i]);
        block
    }
}
