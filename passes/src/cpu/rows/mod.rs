//! Map and row kernels: the linalg ops that are not contractions, fused, vectorised and threaded.
//!
//! ```text
//! for each row:                  (the axes that all the group's ops share)
//!     for each sweep:            (a reduction ends one, since the next op needs its result)
//!         for each vector:
//!             the sweep's ops, with their values in registers
//! ```
//!
//! A temporary that only the group uses shrinks to one row, or to nothing if one sweep has it.

mod body;
mod extremum;
mod footprint;
mod gather;
mod group;
mod kernel;
mod member;
mod reduction;
mod sweep;
mod walk;
mod windows;

pub use windows::{is_sliding_window, padding_copies};

use super::vector::VectorUnit;
use crate::plan_printer::PlanPrinter;
use group::Group;
use matrix_dialects::{Builder, Op, func};
use member::Member;
use std::collections::HashMap;

/// An op with fewer points than this is better left to LLVM, among its neighbours.
const FEWEST_POINTS: i64 = 32;

pub struct Settings {
    pub unit: &'static VectorUnit,
    /// The least work for a thread, if kernels are split.
    pub products_per_part: Option<i64>,
    pub checks: bool,
    pub printer: PlanPrinter,
}

fn is_large(member: &Member) -> bool {
    member.points().is_none_or(|points| points >= FEWEST_POINTS)
}

pub fn lower_all<'c>(b: Builder<'c>, module: Op<'c>, settings: &Settings) {
    for function in module
        .find_all(func::FUNC)
        .into_iter()
        .filter(|&it| kernel::can_be_called_from(it))
    {
        for op in function.walk() {
            if let Some(copy) = gather::with_loads(b, op) {
                b.erase(if Member::of(copy).is_some_and(|it| is_large(&it)) {
                    op
                } else {
                    copy
                });
            }
        }
        let ops = function.walk();
        let member = |op| Member::of(op).filter(|it| is_large(it) || !it.can_fail());
        let mut members = HashMap::from_iter(ops.iter().filter_map(|&op| Some((op, member(op)?))));
        for op in &ops {
            if let Some(member) = members.get(op).filter(|it| it.can_fail()) {
                gather::check_beforehand(b, &member.nest, settings.checks);
            }
        }
        member::absorb_fills(b, &ops, &mut members);
        for op in ops {
            let Some(first) = members.remove(&op) else {
                continue;
            };
            let group = Group::starting_with(first, &mut members);
            if group.members.iter().any(is_large) {
                kernel::emit(b, &group, settings);
            }
        }
    }
    b.erase_dead_ops(module);
}
