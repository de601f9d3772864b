//! The branches by which a failure leaves a function.

use super::{
    ALLOCATE, Analysis, FREE, MESSAGE, REQUIRE,
    emit::{Emitter, block_of, result_of, types},
    located,
    record::Record,
    symbol_in, task_of,
};
use crate::{cpu::is_kernel, sme};
use matrix_dialects::{Block, Op, Point, Value, attr, llvm};
use std::collections::{HashMap, HashSet};

/// Tells LLVM that the second way out of a branch is rare.
const LIKELY: [i32; 2] = [1 << 20, 1];

pub struct Program<'a, 'c> {
    pub analysis: &'a Analysis<'c>,
    /// For each function that can fail, the name under which it takes a record.
    pub bodies: &'a HashMap<String, String>,
    /// Those same functions.
    pub functions: HashSet<Op<'c>>,
    /// Whether a failed call may free the buffers that it allocated.
    pub holds_buffers: bool,
}

/// A function's ways out after a failure.
#[derive(Clone, Copy)]
struct Exits<'c> {
    record: Record<'c>,
    /// Takes the message of a failure of its own.
    fail: Block<'c>,
    /// For a failure that is on record.
    leave: Block<'c>,
}

impl<'c> Program<'_, 'c> {
    pub fn rewrite(&self, emit: &mut Emitter<'c>, function: Op<'c>) {
        let calls = function.find_all(llvm::CALL);
        let is_fallible = self.functions.contains(&function);
        let exits = is_fallible.then(|| self.exits(emit, function));
        // Splitting from the end moves each op once.
        for call in calls.into_iter().rev() {
            emit.b.move_before(call);
            // A kernel has one buffer, and nothing in it fails while it has that.
            let holder = exits.filter(|_| self.holds_buffers && !is_kernel(function));
            match (symbol_in(call, "callee").as_deref(), exits) {
                (Some(FREE), _) => {
                    holder.inspect(|it| it.record.forget(emit, call.operand(0)));
                    emit.call_libc("free", &call.operands(), None);
                    emit.b.erase(call);
                }
                (_, None) => {}
                (Some(ALLOCATE), Some(exits)) => allocate(emit, call, exits, holder.is_some()),
                (Some(REQUIRE), Some(exits)) => {
                    let message = emit.text(&symbol_in(call, MESSAGE).unwrap_or_default());
                    go_on_if(emit, call, call.operand(0), (exits.fail, &[message]));
                    emit.b.erase(call);
                }
                (Some(callee), Some(exits)) => self.call(emit, call, callee, exits),
                (None, Some(exits)) => self.call_indirectly(emit, call, exits),
            }
        }
    }

    fn exits(&self, emit: &Emitter<'c>, function: Op<'c>) -> Exits<'c> {
        let (b, entry) = (emit.b, function.body().expect("only a definition can fail"));
        b.set_location(function.location());
        b.move_to(Point::start_of(entry));
        gather_allocas(emit, entry);
        let arguments = entry.arguments();
        let record = match self
            .analysis
            .tasks
            .contains(&function.symbol_name().unwrap_or_default())
        {
            true => Record(emit.load(arguments[0])),
            false => Record(arguments[arguments.len() - 1]),
        };
        let (fail, leave) = (
            block_of(function, &[b.pointer_type()]),
            block_of(function, &[]),
        );
        emit.enter(fail);
        record.fail(emit, fail.arguments()[0]);
        emit.jump(leave, &[]);
        emit.enter(leave);
        sme::undo_toggles(b, function);
        emit.give(
            result_of(function)
                .map(|ty| llvm::mlir_undef(b).value(ty))
                .as_slice(),
        );
        Exits {
            record,
            fail,
            leave,
        }
    }

    fn call(&self, emit: &Emitter<'c>, call: Op<'c>, callee: &str, exits: Exits<'c>) {
        let last = if task_of(call).is_some_and(|task| self.bodies.contains_key(&task)) {
            // A context keeps its first word for this.
            emit.store(exits.record.0, call.operand(1));
            call
        } else if let Some(body) = self.bodies.get(callee) {
            let new = with_record(emit, body, &call.operands(), call, exits.record);
            emit.b.replace(call, &new.results());
            new
        } else {
            return;
        };
        leave_after_failure(emit, last, exits);
    }

    /// A pointer to a function leads to its wrapper, which would abort, so its body is called instead.
    fn call_indirectly(&self, emit: &mut Emitter<'c>, call: Op<'c>, exits: Exits<'c>) {
        let (b, operands, results) = (emit.b, call.operands(), types(&call.results()));
        let fits = |name: &&String| {
            let function = self.analysis.fallible[*name];
            let mut inputs = types(&function.body().map(Block::arguments).unwrap_or_default());
            inputs.pop();
            inputs == types(&operands[1..]) && result_of(function).as_slice() == results
        };
        let candidates = Vec::from_iter(self.analysis.pointed_at.iter().filter(fits));
        if candidates.is_empty() {
            return;
        }
        let (start, after) = (b.point().block(), split_after(emit, call));
        for result in call.results() {
            result.replace_uses_with(after.add_argument(result.ty()));
        }
        emit.enter(start);
        for name in candidates {
            emit.leave_if(emit.equal(operands[0], emit.address_of(name)), |emit| {
                let direct =
                    with_record(emit, &self.bodies[name], &operands[1..], call, exits.record);
                emit.jump(after, &direct.results());
                b.at(Point::Before(direct), || {
                    leave_after_failure(emit, direct, exits)
                });
            });
        }
        b.adopt(call);
        emit.jump(after, &call.results());
    }
}

/// An `alloca` outside the entry block would be made at run time, and never be put in registers.
fn gather_allocas<'c>(emit: &Emitter<'c>, entry: Block<'c>) {
    let b = emit.b;
    for alloca in entry.ops().into_iter().filter(|op| op.is(llvm::ALLOCA)) {
        if let Some(size) = alloca.operand(0).defined_by(llvm::MLIR_CONSTANT) {
            b.at(Point::start_of(entry), || {
                alloca.set_operand(0, b.clone_op(size, &mut HashMap::new()).result());
                b.adopt(alloca);
            });
        }
    }
    b.move_to(Point::start_of(entry));
}

fn with_record<'c>(
    emit: &Emitter<'c>,
    body: &str,
    arguments: &[Value<'c>],
    like: Op<'c>,
    record: Record<'c>,
) -> Op<'c> {
    let result = like.results().first().map(|it| it.ty());
    let call = emit.call(body, &[arguments, &[record.0]].concat(), result);
    for name in ["no_inline", "CConv"] {
        like.attribute(name)
            .inspect(|&it| call.set_attribute(name, it));
    }
    call
}

fn allocate<'c>(emit: &mut Emitter<'c>, call: Op<'c>, exits: Exits<'c>, is_held: bool) {
    let b = emit.b;
    // `malloc(0)` may give null.
    let bytes = b.binary(llvm::INTR_UMAX, call.operand(0), emit.int(64, 1));
    let buffer = emit
        .call_libc("malloc", &[bytes], Some(b.pointer_type()))
        .result();
    let has_failed = match is_held {
        true => exits.record.hold(emit, buffer),
        false => emit.is_null(buffer),
    };
    let message = emit.text(&located(call, "out of memory"));
    go_on_if(
        emit,
        call,
        emit.equal(has_failed, emit.int(1, 0)),
        (exits.fail, &[message]),
    );
    b.replace(call, &[buffer]);
}

fn leave_after_failure<'c>(emit: &Emitter<'c>, call: Op<'c>, exits: Exits<'c>) {
    emit.b.move_to(Point::after(call));
    let is_well = emit.is_null(exits.record.message(emit));
    go_on_if(
        emit,
        is_well.definition().expect("it was compared"),
        is_well,
        (exits.leave, &[]),
    );
}

/// Ends a block after `last` with a branch to the rest of it, or else to an exit.
fn go_on_if<'c>(
    emit: &Emitter<'c>,
    last: Op<'c>,
    condition: Value<'c>,
    exit: (Block<'c>, &[Value<'c>]),
) {
    let rest = split_after(emit, last);
    emit.enter(last.block().expect("it is in a block"));
    let branch = emit.branch(condition, [(rest, &[]), exit]);
    branch.set_attribute(attr::BRANCH_WEIGHTS, emit.b.i32_array_attr(&LIKELY));
}

fn split_after<'c>(emit: &Emitter<'c>, last: Op<'c>) -> Block<'c> {
    let rest = emit.block(&[]);
    emit.enter(rest);
    Vec::from_iter(last.following())
        .into_iter()
        .for_each(|op| emit.b.adopt(op));
    rest
}
