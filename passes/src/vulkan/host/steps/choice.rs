//! Arrays that a condition chooses between. The host knows the condition, so nothing is copied: a
//! dispatch that takes such an array is planned once for each buffer that it may be.

use super::{Known, Memory, Planner};
use crate::{origin::source_name, vulkan::host::dispatch::Passed};
use matrix_dialects::{Failed, Op};
use matrix_runtime::plan::{Buffer, Expr, Step};
use std::collections::BTreeSet;

/// How many dispatches one call of a kernel may become.
const MOST_CASES: usize = 1024;

/// The buffer that a memref shows.
#[derive(Clone, PartialEq)]
pub enum Backing {
    Fixed(Buffer),
    /// One of the planner's `candidates`, by its number.
    Chosen {
        number: Expr,
        among: BTreeSet<usize>,
    },
}

/// What a call passes for one argument, before the buffer is chosen.
#[derive(Clone)]
pub enum Operand {
    Plain(Passed),
    Array(Backing),
}

impl<'c> Planner<'_, 'c> {
    /// A value that is one of two. `join` makes one number of each pair that differs.
    pub(super) fn either(
        &mut self,
        pair: [Known<'c>; 2],
        mut join: impl FnMut(&mut Self, [Expr; 2]) -> Expr,
    ) -> Known<'c> {
        let mut join = |planner: &mut Self, x: Expr, y: Expr| match x == y {
            true => x,
            false => join(planner, [x, y]),
        };
        match pair {
            [Known::Number(x), Known::Number(y)] => Known::Number(join(self, x, y)),
            [Known::Memory(x), Known::Memory(y)] => {
                let mut join_all = |xs: Vec<Expr>, ys: Vec<Expr>| {
                    let pairs = xs.into_iter().zip(ys);
                    pairs.map(|(x, y)| join(self, x, y)).collect()
                };
                let (sizes, strides) = (join_all(x.sizes, y.sizes), join_all(x.strides, y.strides));
                let backing = match x.backing == y.backing {
                    true => x.backing,
                    false => {
                        let [(x, xs), (y, ys)] = [x.backing, y.backing].map(|it| self.numbered(it));
                        let (number, among) = (join(self, x, y), &xs | &ys);
                        Backing::Chosen { number, among }
                    }
                };
                Known::Memory(Memory {
                    backing,
                    offset: join(self, x.offset, y.offset),
                    sizes,
                    strides,
                })
            }
            [nothing @ Known::Nothing(_), _] | [_, nothing] => nothing,
        }
    }

    fn numbered(&mut self, backing: Backing) -> (Expr, BTreeSet<usize>) {
        match backing {
            Backing::Chosen { number, among } => (number, among),
            Backing::Fixed(buffer) => {
                let earlier = self.candidates.iter().take_while(|it| **it != buffer);
                let number = earlier.count();
                if number == self.candidates.len() {
                    self.candidates.push(buffer);
                }
                ((number as i64).into(), [number].into())
            }
        }
    }

    /// The steps that dispatch a kernel on whichever buffers have been chosen. `cases` is the
    /// number of dispatches that earlier choices have led to.
    pub(super) fn dispatch_cases(
        &mut self,
        call: Op<'c>,
        operands: Vec<Operand>,
        cases: usize,
        dispatch: &impl Fn(&mut Self, Vec<Passed>) -> Step,
    ) -> Result<Vec<Step>, Failed> {
        let mut passed = Vec::new();
        for operand in &operands {
            let (open, number, among) = match operand {
                Operand::Array(open @ Backing::Chosen { number, among }) => (open, number, among),
                Operand::Array(Backing::Fixed(buffer)) => {
                    passed.push(Passed::Buffer(buffer.clone()));
                    continue;
                }
                Operand::Plain(plain) => {
                    passed.push(plain.clone());
                    continue;
                }
            };
            let cases = cases * among.len();
            if cases > MOST_CASES {
                return Err(call.error(format!(
                    "on Vulkan, conditions can choose the arrays of {} in at most {MOST_CASES} ways",
                    source_name(call)
                )));
            }
            let case = |&candidate: &usize| {
                let settled = operands.iter().map(|operand| match operand {
                    Operand::Array(backing) if backing == open => {
                        Operand::Array(Backing::Fixed(self.candidates[candidate].clone()))
                    }
                    other => other.clone(),
                });
                Ok(Step::If {
                    condition: number.clone().equals(candidate as i64),
                    then: self.dispatch_cases(call, settled.collect(), cases, dispatch)?,
                    otherwise: Vec::new(),
                })
            };
            return among.iter().map(case).collect();
        }
        Ok(vec![dispatch(self, passed)])
    }
}
