//! Gives ZA and streaming mode to the functions that need them, and refuses what would corrupt ZA.

use super::{
    attributes::{self, *},
    calls::{CallGraph, is_call, referenced_symbol},
    ops::{self, DISABLE, has_scalable_signature},
    toggles,
};
use crate::option;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, attr, func, llvm, scf};
use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
};

pub static ASSIGN_STATE: Pass = Pass {
    name: "arm-sme-assign-state",
    summary: "Give ZA and streaming mode to the functions that need them",
    // With `whole-program`, every scalable vector needs streaming mode, and the SME support
    // routines will be there for every function that turns ZA on to commit a lazy save with.
    options: &[&option::WHOLE_PROGRAM],
    body: PassBody::Rewrite(assign),
};

/// Whether a generated kernel may overwrite this function's ZA: it owns ZA, and keeps nothing there.
pub fn lends_za(function: Op) -> bool {
    if !owns_za(function) {
        return false;
    }
    let named = LazyCell::new(|| {
        let siblings = function.parent().map(Op::functions).unwrap_or_default();
        siblings
            .into_iter()
            .map(|it| (it.symbol_name(), it))
            .collect::<HashMap<_, _>>()
    });
    // An unmarked callee may come to share this ZA, so what it does counts too.
    let (mut pending, mut seen) = (vec![function], HashSet::new());
    while let Some(next) = pending.pop() {
        for op in next.walk() {
            let callee = referenced_symbol(op).and_then(|name| named.get(&Some(name)).copied());
            let is_shared = callee.is_some_and(|it| shares_za(it) && !it.has_attribute(KERNEL));
            if is_shared || ops::uses_za(op) || op.is(llvm::INLINE_ASM) {
                return false;
            }
            pending.extend(callee.filter(|&it| !has_za(it) && seen.insert(it)));
        }
    }
    true
}

/// What the ops of one function ask for.
struct Needs {
    toggles: bool,
    za: bool,
    tile_values: bool,
    scalable: bool,
}

impl Needs {
    fn of(function: Op) -> Self {
        let inside = function.walk();
        let any = |test: fn(Op) -> bool| inside.iter().any(|&op| test(op));
        let scalable = any(ops::is_scalable) || has_scalable_signature(function);
        Self {
            toggles: any(ops::is_toggle),
            za: any(ops::uses_za),
            tile_values: scalable && any(ops::handles_tiles),
            scalable,
        }
    }

    /// A function that states its features is given the mode only if it couldn't run without, since
    /// the mode changes its vector length.
    fn streaming_mode(&self, function: Op, whole_program: bool) -> Result<bool, Failed> {
        let lacks_sve = self.scalable && whole_program && !has_own_sve(function);
        if states_features(function) {
            return Ok(lacks_sve
                || function
                    .walk()
                    .into_iter()
                    .any(ops::uses_za_in_streaming_mode));
        }
        let cpu = function
            .attribute(attr::TARGET_CPU)
            .and_then(|it| it.string());
        let is_marked =
            function.has_attribute(STREAMING) || function.has_attribute(LOCALLY_STREAMING);
        match cpu.filter(|cpu| cpu != "generic" && !cpu.starts_with("apple-")) {
            Some(cpu) if lacks_sve && !self.za && !is_marked => Err(function.error(format!(
                "scalable vectors on '{cpu}' may mean SVE or streaming mode; \
                 give the function the feature '+sve', or mark it 'arm_locally_streaming'"
            ))),
            _ => Ok(self.za || lacks_sve),
        }
    }
}

fn is_intrinsic(function: Op) -> bool {
    function
        .symbol_name()
        .is_some_and(|name| name.starts_with("llvm."))
}

/// The attribute by which a function promises to leave ZA as it is, where that is ours to check.
fn read_only_mark(function: Op) -> Option<&'static str> {
    let mark = [IN_ZA, PRESERVES_ZA]
        .into_iter()
        .find(|name| function.has_attribute(name));
    mark.filter(|_| !has_settled_za(function))
}

fn assign<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let whole_program = options.flag(option::WHOLE_PROGRAM);
    let graph = CallGraph::of(root);
    let functions = graph.functions.iter().copied();
    let stated = functions.filter(|&it| has_special_interface(it)).collect();
    let (mut manual, mut working_on_za) = (HashSet::new(), Vec::new());
    for &function in graph
        .functions
        .iter()
        .filter(|it| !it.has_attribute(KERNEL) && !is_intrinsic(**it))
    {
        attributes::check(function)?;
        let needs = Needs::of(function);
        check_body(function, &needs)?;
        if needs.streaming_mode(function, whole_program)? {
            make_streaming(b, function)?;
        }
        if has_za(function) || has_settled_za(function) {
            continue;
        }
        if needs.toggles {
            manual.insert(function);
        } else if needs.tile_values {
            function.set_attribute(NEW_ZA, b.unit_attr());
        } else if needs.za {
            working_on_za.push(function);
        }
    }
    share_or_own(b, &graph, working_on_za, &manual)?;
    protect_za_across_calls(b, &graph, &manual, whole_program)?;
    check_shared_calls(&graph)?;
    check_addresses(root, &graph, &stated)
}

fn check_body(function: Op, needs: &Needs) -> Result<(), Failed> {
    if function.signature_types().into_iter().any(ops::is_tile) {
        return Err(function.error(
            "a tile can't be passed to or from a function; pass a memref, or inline the function",
        ));
    }
    let inside = function.walk();
    if let Some(op) = inside
        .iter()
        .find(|op| shares_za(function) && op.is(DISABLE))
    {
        return Err(op.error("this turns off the ZA that the function shares with its caller"));
    }
    if let Some(op) = (needs.toggles && owns_za(function))
        .then(|| toggles::early_disable(function))
        .flatten()
    {
        return Err(op.error("this turns ZA off before the end of a function that is marked to have it on throughout"));
    }
    match read_only_mark(function)
        .and_then(|name| Some((name, inside.iter().find(|&&op| ops::writes_za(op))?)))
    {
        Some((name, op)) => Err(op.error(format!(
            "this overwrites ZA, which an '{name}' function must leave as it is"
        ))),
        None => Ok(()),
    }
}

fn make_streaming<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    let switches_itself = function.has_attribute(LOCALLY_STREAMING) && has_own_sve(function);
    if function.has_attribute(STREAMING) || switches_itself {
        return Ok(());
    }
    if !has_scalable_signature(function) {
        function.set_attribute(LOCALLY_STREAMING, b.unit_attr());
        return Ok(());
    }
    let is_marked =
        function.has_attribute(LOCALLY_STREAMING) || function.has_attribute(STREAMING_COMPATIBLE);
    if is_marked || function.body().is_none() {
        return Err(function.error(
            "a function that takes or returns scalable vectors must be 'arm_streaming': there are none outside streaming mode",
        ));
    }
    function.set_attribute(STREAMING, b.unit_attr());
    Ok(())
}

/// An unmarked function that names ZA's tiles itself, or calls one that shares ZA, works on the ZA
/// of a caller that has it. The outermost one owns ZA.
fn share_or_own<'c>(
    b: Builder<'c>,
    graph: &CallGraph<'c>,
    mut unmarked: Vec<Op<'c>>,
    manual: &HashSet<Op<'c>>,
) -> Result<(), Failed> {
    let is_unmarked = |function: &Op<'c>| {
        !has_za(*function) && !has_settled_za(*function) && !manual.contains(function)
    };
    let sharing_calls = graph
        .calls
        .iter()
        .filter(|call| call.is_direct() && shares_za(call.callee));
    unmarked.extend(sharing_calls.map(|call| call.caller).filter(is_unmarked));
    let calls_sharing = |function: &Op| {
        function
            .walk()
            .into_iter()
            .any(|op| is_call(op) && shares_za(op))
    };
    unmarked.extend(
        graph
            .functions
            .iter()
            .copied()
            .filter(is_unmarked)
            .filter(calls_sharing),
    );
    let mut holders: HashSet<Op> = unmarked.iter().chain(manual).copied().collect();
    let mut undecided = unmarked.clone();
    // Each function that starts to share may give its other callers ZA, and those their callees.
    loop {
        let is_below_za = |function: &Op<'c>| {
            graph.calls_to(*function).iter().any(|call| {
                call.caller != *function && (has_za(call.caller) || holders.contains(&call.caller))
            })
        };
        let sharing: Vec<Op> = undecided
            .extract_if(.., |function| is_below_za(function))
            .collect();
        if sharing.is_empty() {
            break;
        }
        for function in sharing {
            if function.attribute(attr::SYM_VISIBILITY).is_none() && function.is(func::FUNC) {
                return Err(function.error(
                    "this public function uses ZA and is called by one that has ZA; \
                     mark it 'arm_inout_za' to share that, or 'arm_new_za' to give it its own",
                ));
            }
            function.set_attribute(INOUT_ZA, b.unit_attr());
            let callers = graph
                .calls_to(function)
                .iter()
                .map(|call| call.caller)
                .filter(is_unmarked);
            undecided.extend(callers.filter(|&caller| holders.insert(caller)));
        }
    }
    undecided
        .into_iter()
        .for_each(|function| function.set_attribute(NEW_ZA, b.unit_attr()));
    Ok(())
}

/// LLVM sets up a lazy save round a call only in a function whose attributes say that it has ZA.
fn protect_za_across_calls<'c>(
    b: Builder<'c>,
    graph: &CallGraph<'c>,
    manual: &HashSet<Op<'c>>,
    whole_program: bool,
) -> Result<(), Failed> {
    let endangered =
        graph.calls_reaching(|function| owns_za(function) || manual.contains(&function));
    for &function in graph
        .functions
        .iter()
        .filter(|&it| manual.contains(it) || it.has_attribute(ARM_ZA))
    {
        let danger = endangered.iter().find(|call| call.caller == function);
        if toggles::enables_throughout(function) {
            if whole_program || danger.is_some() {
                function.set_attribute(NEW_ZA, b.unit_attr());
            }
        } else if let Some(call) = danger {
            return Err(call.op.error(
                "this call uses ZA afresh, in a function that turns ZA on and off by hand; mark the function 'arm_za' instead",
            ));
        } else if whole_program {
            for toggle in function.walk().into_iter().filter(|&op| ops::is_toggle(op)) {
                b.move_before(toggle);
                toggles::commit_lazy_save(b);
            }
        }
    }
    Ok(())
}

/// Refuses a call that may overwrite what its function keeps in ZA.
fn check_shared_calls(graph: &CallGraph) -> Result<(), Failed> {
    let is_read_only =
        |function: Op| function.has_attribute(IN_ZA) || function.has_attribute(PRESERVES_ZA);
    let may_write =
        |callee: Op| shares_za(callee) && !is_read_only(callee) && !callee.has_attribute(KERNEL);
    for call in graph.calls.iter().filter(|call| may_write(call.callee)) {
        if read_only_mark(call.caller).is_some() {
            return Err(call.op.error(
                "this call may overwrite ZA, which its function is marked to leave as it is",
            ));
        }
        if holds_tile_across(call.caller, call.op) {
            return Err(call.op.error("this call may overwrite a tile that is used after it; mark the callee 'arm_new_za'"));
        }
    }
    Ok(())
}

/// Whether a tile that is made before an op is used after it, or again in a loop round it.
fn holds_tile_across(function: Op, op: Op) -> bool {
    let inside = function.walk();
    let (before, after) =
        inside.split_at(inside.iter().position(|&it| it == op).unwrap_or_default());
    let enclosing: Vec<Op> = op.ancestors().collect();
    let values = before.iter().flat_map(|it| it.defined_values());
    let mut tiles = values.filter(|it| {
        ops::is_tile(it.ty()) && it.definition().is_none_or(|it| !enclosing.contains(&it))
    });
    tiles.any(|tile| {
        let mut loops = enclosing
            .iter()
            .filter(|it| (it.is(scf::FOR) || it.is(scf::WHILE)) && !tile.is_defined_inside(**it));
        let outermost = loops.next_back();
        let is_later = |user: Op| {
            after.contains(&user) || outermost.is_some_and(|&it| it != user && it.contains(user))
        };
        tile.ty().element().bits() != Some(1) && tile.uses().iter().any(|it| is_later(it.op))
    })
}

fn has_special_interface(function: Op) -> bool {
    shares_za(function) || function.has_attribute(STREAMING)
}

/// A call through a pointer is compiled by its own attributes. A front end gives each such call those
/// of the pointer's type; IR that has none on any call would call these functions as ordinary ones.
fn check_addresses<'c>(
    root: Op<'c>,
    graph: &CallGraph<'c>,
    stated: &HashSet<Op<'c>>,
) -> Result<(), Failed> {
    let ops = root.walk();
    let is_indirect = |op: &&Op| is_call(**op) && !op.has_attribute(attr::CALLEE);
    let indirect: Vec<_> = ops.iter().filter(is_indirect).collect();
    for &(op, function) in graph
        .addresses
        .iter()
        .filter(|(_, it)| has_special_interface(*it))
    {
        let has_its_interface = |call: &&Op| {
            call.has_attribute(STREAMING) == function.has_attribute(STREAMING)
                && shares_za(**call) == shares_za(function)
        };
        let is_from_front_end = states_features(function) && stated.contains(&function);
        if !is_from_front_end && !indirect.iter().any(has_its_interface) {
            return Err(op.error(
                "a function that is streaming or shares ZA can only be called by name, \
                 or by an indirect call that has the same attributes",
            ));
        }
    }
    Ok(())
}
