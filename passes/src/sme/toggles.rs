//! The ops that turn ZA on and off.

use super::{
    attributes::{self, ARM_ZA, NEW_ZA},
    calls::{CallGraph, is_call},
    ops::{DISABLE, ENABLE, is_toggle, uses_za},
};
use matrix_dialects::{
    Block, Builder, Failed, Op, Options, Pass, PassBody, Point, attr, func, llvm,
};

pub static INSERT_ZA: Pass = Pass {
    name: "arm-sme-insert-za",
    summary: "Turn ZA on at the entry of each arm_za function, and off before each return",
    options: &[],
    body: PassBody::Rewrite(insert),
};

fn insert<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let functions = root.functions();
    functions
        .iter()
        .try_for_each(|&function| attributes::check(function))?;
    let is_marked = |function: Op| function.has_attribute(ARM_ZA);
    if !functions.iter().any(|&function| is_marked(function)) {
        return Ok(());
    }
    let graph = CallGraph::of(root);
    let calls = graph.calls_reaching(is_marked);
    if let Some(call) = calls.iter().find(|call| is_marked(call.caller)) {
        let callee = call.callee.symbol_name().unwrap_or_default();
        let how = if is_marked(call.callee) {
            "is"
        } else {
            "calls"
        };
        return Err(call.op.error(format!(
            "an 'arm_za' function calls '{callee}', which {how} an 'arm_za' function and would turn ZA off under it; \
             mark the inner one 'arm_inout_za' to share ZA, or 'arm_new_za' to give it its own"
        )));
    }
    // Only with this attribute does LLVM keep ZA across a call that uses it afresh.
    for call in graph
        .calls_reaching(attributes::owns_za)
        .iter()
        .filter(|call| is_marked(call.caller))
    {
        call.caller.set_attribute(NEW_ZA, b.unit_attr());
    }
    for function in functions
        .into_iter()
        .filter(|&function| is_marked(function))
    {
        let Some(entry) = function.body() else {
            continue;
        };
        if !starts_by_enabling(function) {
            b.set_location(function.location());
            b.at(Point::start_of(entry), || b.op(ENABLE).build());
        }
        for exit in returns(function)
            .into_iter()
            .filter(|exit| exit.block().and_then(final_disable).is_none())
        {
            b.move_before(exit);
            b.op(DISABLE).build();
        }
    }
    Ok(())
}

fn returns(function: Op) -> Vec<Op> {
    let terminators = function
        .regions()
        .into_iter()
        .flatten()
        .filter_map(Block::terminator);
    terminators
        .filter(|op| op.is(func::RETURN) || op.is(llvm::RETURN))
        .collect()
}

fn may_touch_za(op: Op) -> bool {
    op.walk()
        .into_iter()
        .any(|op| is_toggle(op) || is_call(op) || uses_za(op))
}

fn starts_by_enabling(function: Op) -> bool {
    let entry = function.body().map(Block::ops).unwrap_or_default();
    entry
        .into_iter()
        .find(|&op| may_touch_za(op))
        .is_some_and(|op| op.is(ENABLE))
}

/// The op that turns ZA off for the rest of a block.
fn final_disable(block: Block) -> Option<Op> {
    block
        .ops()
        .into_iter()
        .rev()
        .find(|&op| may_touch_za(op))
        .filter(|op| op.is(DISABLE))
}

/// An op that turns ZA off while its function may still use it, or call one that expects it on.
pub(super) fn early_disable(function: Op) -> Option<Op> {
    let last: Vec<Op> = returns(function)
        .into_iter()
        .filter_map(|exit| final_disable(exit.block()?))
        .collect();
    function
        .find_all(DISABLE)
        .into_iter()
        .find(|op| !last.contains(op))
}

/// Whether a function's own ops keep ZA on from its entry to each of its returns.
pub(super) fn enables_throughout(function: Op) -> bool {
    starts_by_enabling(function)
        && early_disable(function).is_none()
        && returns(function)
            .into_iter()
            .all(|exit| exit.block().and_then(final_disable).is_some())
}

/// Saves a caller's dormant ZA where it asked, and leaves ZA off, as the AAPCS64 lazy scheme has it.
pub(super) fn commit_lazy_save(b: Builder) {
    const CODE: &str = "mrs x16, TPIDR2_EL0\ncbz x16, 1f\nbl __arm_tpidr2_save\nmsr TPIDR2_EL0, xzr\nsmstop za\n1:";
    const CLOBBERS: &str = "~{x14},~{x15},~{x16},~{x17},~{lr},~{cc},~{memory}";
    llvm::inline_asm(b, &[], b.string_attr(CODE), b.string_attr(CLOBBERS))
        .attribute(attr::HAS_SIDE_EFFECTS, b.unit_attr())
        .build();
}

/// Turns ZA off on an early way out of a function that turns it on with ops of its own.
pub fn undo_toggles<'c>(b: Builder<'c>, function: Op<'c>) {
    if !function.find_all(ENABLE).is_empty() {
        b.op(DISABLE).build();
    }
}
