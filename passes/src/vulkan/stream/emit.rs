//! The streaming kernel: a pass along the rows for each reduction, then the stores.

use super::{
    Schedule,
    block::Block,
    graph::{NodeId, Reduction},
    layout::{Point, points},
    team::Team,
    terms::Terms,
};
use crate::vulkan::kernel::{Kernel, Launcher, digits, from_stored, product, to_stored};
use matrix_dialects::{Condition, Failed, Index, Value, spirv::semantics};
use matrix_runtime::profile::Feature;

pub fn launch<'c>(
    b: matrix_dialects::Builder<'c>,
    launcher: &Launcher,
    schedule: &Schedule<'c>,
) -> Result<(), Failed> {
    let plan = &schedule.plan;
    let blocks = (schedule.graph.loops.iter().zip(&plan.block)).map(|(it, &n)| it.size.div_ceil(n));
    let blocks: Vec<_> = blocks.collect();
    let [places, steps] = [false, true].map(|in_row| {
        product(
            b,
            &Vec::from_iter(schedule.loops(in_row).map(|i| blocks[i])),
        )
    });
    let teams = plan.workgroup / plan.team;
    let stem = match schedule.graph.reductions().next() {
        Some(_) => "reduce",
        None => "map",
    };
    let has_shuffles = launcher.device.features.contains(&Feature::SubgroupShuffle);
    launcher.workgroups(stem, places.div_ceil(teams), plan.workgroup, |k, group| {
        let team = Team::new(k, plan, has_shuffles);
        let mut rows = Rows {
            k,
            schedule,
            blocks: &blocks,
            steps,
            first: vec![b.index(0); blocks.len()],
            is_own: b.known_condition(true),
            finished: Vec::new(),
            kept: Vec::new(),
            team: &team,
        };
        let (place, is_own) = within(group * teams + team.number, places, teams);
        if plan.team > 1 {
            // Invocations that have no rows still take part in barriers.
            (rows.first, rows.is_own) = (rows.corner(false, place), is_own);
            return rows.run();
        }
        let mut outcome = Ok(());
        b.when(is_own, || {
            rows.first = rows.corner(false, group * teams + team.number);
            outcome = rows.run();
        });
        outcome
    })
}

/// A number brought below `count`, and whether it was already. Numbers come `together` at a time.
fn within<'c>(number: Index<'c>, count: Index<'c>, together: i64) -> (Index<'c>, Condition<'c>) {
    match together == 1 || count.known().is_some_and(|count| count % together == 0) {
        true => (number, number.builder().known_condition(true)),
        false => (number.min(count - 1), number.less_than(count)),
    }
}

/// One invocation's work on its team's block of rows.
struct Rows<'a, 'c> {
    k: Kernel<'c>,
    schedule: &'a Schedule<'c>,
    team: &'a Team<'a, 'c>,
    /// The number of blocks along each loop, and in a row.
    blocks: &'a [Index<'c>],
    steps: Index<'c>,
    first: Vec<Index<'c>>,
    is_own: Condition<'c>,
    /// The results of the reductions so far.
    finished: Vec<(NodeId, Point, Value<'c>)>,
    /// The blocks that stay in registers, each with whether it is within the row.
    kept: Vec<(Block<'a, 'c>, Condition<'c>)>,
}

impl<'a, 'c> Rows<'a, 'c> {
    fn run(&mut self) -> Result<(), Failed> {
        let (
            b,
            Schedule {
                graph,
                plan,
                stores,
                ..
            },
        ) = (self.k.b, self.schedule);
        for trip in 0..plan.kept_blocks.unwrap_or(0) {
            let (step, exists) = match self.steps.known() >= Some((trip + 1) * plan.team) {
                true => (self.team.member + trip * plan.team, b.known_condition(true)),
                false => within(self.team.member + trip * plan.team, self.steps, plan.team),
            };
            self.kept.push((self.block(step, exists), exists));
        }
        let mut heads = self.block(b.index(0), self.team.member.equals(0));
        for (node, reduction) in graph.reductions() {
            for (row, value) in self.reduce(node, reduction, &mut heads)? {
                let kept = self.kept.iter_mut().map(|(block, _)| block);
                kept.chain([&mut heads])
                    .for_each(|it| it.set(node, &row, value));
                self.finished.push((node, row, value));
            }
        }

        let (along, once): (Vec<_>, Vec<_>) = stores
            .iter()
            .partition(|(it, _)| graph.runs_along_row(&it.access));
        // Every value is computed before any is stored, since a store may overwrite an input.
        let prepare = |block: &mut Block<'a, 'c>, stores: &[&'a (_, NodeId)], size: &[i64]| {
            let prepared = stores
                .iter()
                .map(|(it, node)| block.prepare_store(it, *node, size));
            prepared.collect::<Result<Vec<_>, Failed>>()
        };
        if !along.is_empty() {
            self.for_each_block(|block, _| {
                prepare(block, &along, &plan.block)?
                    .iter()
                    .for_each(|store| store(block));
                Ok(())
            })?;
        }
        let prepared = prepare(&mut heads, &once, &self.schedule.block_of(false))?;
        let is_read = |access| graph.loads().any(|(_, it)| it == access);
        if plan.team > 1 && once.iter().any(|(it, _)| is_read(&it.access)) {
            b.workgroup_barrier_on(semantics::BUFFER_MEMORY);
        }
        let is_own = std::mem::replace(&mut heads.is_own, b.known_condition(true));
        b.when(is_own, || prepared.iter().for_each(|store| store(&heads)));
        Ok(())
    }

    /// The first indices of the block of rows, or the block in a row, that has this number.
    fn corner(&self, in_row: bool, number: Index<'c>) -> Vec<Index<'c>> {
        let (mut first, loops) = (
            self.first.clone(),
            Vec::from_iter(self.schedule.loops(in_row)),
        );
        let counts: Vec<_> = loops.iter().map(|&i| self.blocks[i]).collect();
        for (i, digit) in loops.into_iter().zip(digits(number, &counts)) {
            first[i] = digit * self.schedule.plan.block[i];
        }
        first
    }

    fn block(&self, step: Index<'c>, exists: Condition<'c>) -> Block<'a, 'c> {
        let first = match step.is(0) {
            true => self.first.clone(),
            false => self.corner(true, step),
        };
        let mut block = Block::new(self.k, self.schedule, first, self.is_own & exists);
        for (node, row, value) in &self.finished {
            block.set(*node, row, *value);
        }
        block
    }

    /// Visits the member's share of the row. A block past the row's end repeats the last one.
    fn for_each_block(
        &mut self,
        mut visit: impl FnMut(&mut Block<'a, 'c>, Condition<'c>) -> Result<(), Failed>,
    ) -> Result<(), Failed> {
        if !self.kept.is_empty() {
            return (self.kept.iter_mut()).try_for_each(|(block, exists)| visit(block, *exists));
        }
        let (b, plan) = (self.k.b, &self.schedule.plan);
        // The teams of a row's parts take turns, as the members of one team do.
        let (team, member) = match plan.parts {
            1 => (plan.team, self.team.member),
            parts => (
                plan.team * parts,
                self.first[plan.order[0]] * plan.team + self.team.member,
            ),
        };
        let (exists, mut outcome) = (b.known_condition(true), Ok(()));
        let body = |step| outcome = visit(&mut self.block(step, exists), exists);
        // A driver unrolls a loop whose trips it can count.
        match self.steps.known().filter(|steps| steps % team == 0) {
            Some(steps) => b.for_each(0, steps, team, |step| { body }(step + member)),
            None => b.for_each(member, self.steps, team, body),
        }
        outcome
    }

    fn reduce(
        &mut self,
        node: NodeId,
        reduction: &Reduction<'c>,
        heads: &mut Block<'a, 'c>,
    ) -> Result<Vec<(Point, Value<'c>)>, Failed> {
        let (k, b, schedule) = (self.k, self.k.b, self.schedule);
        let (terms, rows) = (
            Terms::new(b, schedule, reduction),
            points(&schedule.block_of(false)),
        );
        let nodes = schedule.graph.slice(&[reduction.start]);
        rows.iter()
            .try_for_each(|row| heads.evaluate(&nodes, row))?;
        let start = |row| b.resize(heads.get(reduction.start, row), terms.ty, true);
        let starts: Vec<_> = rows.iter().map(start).collect();
        let state = (starts.iter()).map(|&it| k.variable_of(to_stored(b, terms.neutral(it))));
        let state: Vec<_> = state.collect();
        let totals = || Vec::from_iter(state.iter().map(|it| from_stored(b, it.get(), terms.ty)));
        self.for_each_block(|block, exists| {
            let after = terms.accumulate(block, &rows, &totals())?;
            b.when(exists, || {
                (state.iter().zip(after)).for_each(|(it, total)| it.set(to_stored(b, total)));
            });
            Ok(())
        })?;
        let totals = (self.team).reduce(&format!("shares{node}"), &totals(), &|x, y| {
            terms.combine(x, y)
        });
        if schedule.plan.parts > 1 {
            return Ok(rows.into_iter().zip(totals).collect());
        }
        let results = starts.into_iter().zip(totals);
        let results =
            results.map(|(start, it)| b.resize(terms.combine(start, it), reduction.ty, true));
        Ok(rows.into_iter().zip(results).collect())
    }
}
