//! The host's loops and branches.

use super::{Known, Planner};
use matrix_dialects::{Block, Failed, Op};
use matrix_runtime::plan::{Expr, Step};
use std::mem;

/// A loop that hands buffers from trip to trip is unrolled, up to this many trips in a function.
const MOST_UNROLLED_TRIPS: usize = 4096;

impl<'c> Planner<'_, 'c> {
    /// The steps of a block, which end by putting the numbers that it yields in `variables`.
    fn nested(&mut self, block: Block<'c>, variables: &[usize]) -> Result<Vec<Step>, Failed> {
        let outer = mem::take(&mut self.steps);
        self.run(block)?;
        let yielded = self.numbers(&block.yielded())?;
        // One of them may be another's old value.
        let copies: Vec<_> = yielded.into_iter().map(|it| self.remember(it)).collect();
        let sets = variables.iter().zip(copies);
        (self.steps).extend(sets.map(|(&variable, value)| Step::Set { variable, value }));
        Ok(mem::replace(&mut self.steps, outer))
    }

    pub(super) fn branch(&mut self, op: Op<'c>) -> Result<Vec<Known<'c>>, Failed> {
        let (condition, regions) = (self.number(op.operand(0))?, op.regions());
        if let Some(holds) = condition.known() {
            let taken = regions[usize::from(holds == 0)].first();
            return taken.map_or(Ok(Vec::new()), |&block| self.run(block));
        }
        let outer = mem::take(&mut self.steps);
        let (mut steps, mut yielded) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
        for (side, region) in regions.iter().enumerate() {
            if let Some(&block) = region.first() {
                yielded[side] = self.run(block)?;
                steps[side] = mem::take(&mut self.steps);
            }
        }
        self.steps = outer;
        let mut results = Vec::new();
        let [firsts, seconds] = yielded;
        for pair in firsts.into_iter().zip(seconds) {
            results.push(self.either(pair.into(), |planner, values| {
                let variable = planner.new_variable();
                for (steps, value) in steps.iter_mut().zip(values) {
                    steps.push(Step::Set { variable, value });
                }
                Expr::Variable(variable)
            }));
        }
        let [then, otherwise] = steps;
        self.steps.push(Step::If {
            condition,
            then,
            otherwise,
        });
        Ok(results)
    }

    /// What is left of a branch that only yields arrays.
    pub(super) fn select(&mut self, op: Op<'c>) -> Result<Vec<Known<'c>>, Failed> {
        let condition = self.number(op.operand(0))?;
        let pair = [1, 2].map(|i| self.values[&op.operand(i)].clone());
        Ok(vec![self.either(pair, |planner, [x, y]| {
            planner.remember(condition.clone().select(x, y))
        })])
    }

    pub(super) fn repeat(&mut self, op: Op<'c>) -> Result<Vec<Known<'c>>, Failed> {
        let (body, operands) = (op.body().expect("a loop has a body"), op.operands());
        let [from, to, by] = [0, 1, 2].map(|i| self.number(operands[i]));
        let bounds = [from?, to?, by?];
        if op.results().iter().any(|it| it.ty().is_shaped()) {
            return self.unroll(op, bounds);
        }
        if op.results().iter().any(|it| it.ty().is_float()) {
            return Err(op.error("on Vulkan, only a linalg op can carry a float round a loop"));
        }
        let mut variables = Vec::new();
        for value in self.numbers(&operands[3..])? {
            self.remember(value);
            variables.push(self.variables - 1);
        }
        let variable = self.new_variable();
        let arguments = in_variables(&[&[variable], &variables[..]].concat());
        self.values
            .extend(body.arguments().into_iter().zip(arguments));
        let ([from, to, by], steps) = (bounds, self.nested(body, &variables)?);
        self.steps.push(Step::For {
            variable,
            from,
            to,
            by,
            steps,
        });
        Ok(in_variables(&variables))
    }

    fn unroll(&mut self, op: Op<'c>, bounds: [Expr; 3]) -> Result<Vec<Known<'c>>, Failed> {
        let refusal = || {
            op.error(format!("on Vulkan, loops that hand on new arrays need static bounds, and at most {MOST_UNROLLED_TRIPS} trips in all"))
        };
        let [Some(from), Some(to), Some(by @ 1..)] = bounds.map(|bound| bound.known()) else {
            return Err(refusal());
        };
        let body = op.body().expect("a loop has a body");
        let mut carried = self.known(&op.operands()[3..]);
        for counter in (from..to).step_by(by as usize) {
            self.unrolled_trips += 1;
            if self.unrolled_trips > MOST_UNROLLED_TRIPS {
                return Err(refusal());
            }
            carried.insert(0, Known::Number(counter.into()));
            self.values
                .extend(body.arguments().into_iter().zip(carried));
            carried = self.run(body)?;
        }
        Ok(carried)
    }
}

fn in_variables<'c>(variables: &[usize]) -> Vec<Known<'c>> {
    let known = |&variable| Known::Number(Expr::Variable(variable));
    variables.iter().map(known).collect()
}
