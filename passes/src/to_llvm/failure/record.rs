//! What a call keeps on its stack: the message of its failure, and a list of the buffers that it holds.

use super::emit::Emitter;
use matrix_dialects::{Op, Value, attr, llvm};

/// The pointers in a record, and in a node of its list.
const MESSAGE: i32 = 0;
const FIRST_NODE: i32 = 1;
const NEXT_NODE: i32 = 0;
const BUFFER: i32 = 1;
const NODE_BYTES: i64 = 16;

/// LLVM's number for the weakest atomic ordering.
const UNORDERED: i64 = 1;

#[derive(Clone, Copy)]
pub struct Record<'c>(pub Value<'c>);

impl<'c> Record<'c> {
    pub fn new(emit: &Emitter<'c>) -> Self {
        let (b, pointer) = (emit.b, emit.b.pointer_type());
        let record = b.op(llvm::ALLOCA).operands(&[emit.int(64, 2)]);
        let record = record
            .attribute(attr::ELEM_TYPE, pointer.to_attribute())
            .value(pointer);
        for field in [MESSAGE, FIRST_NODE] {
            emit.store(emit.null(), emit.slot(record, field));
        }
        Self(record)
    }

    /// Null until the call fails.
    pub fn message(self, emit: &Emitter<'c>) -> Value<'c> {
        let message = emit.load(emit.slot(self.0, MESSAGE));
        share_among_threads(emit, message.definition().expect("it was loaded"));
        message
    }

    pub fn fail(self, emit: &Emitter<'c>, message: Value<'c>) {
        share_among_threads(emit, emit.store(message, emit.slot(self.0, MESSAGE)));
    }

    /// Lists a buffer from `malloc`. Gives whether that failed, or `malloc` did.
    pub fn hold(self, emit: &mut Emitter<'c>, buffer: Value<'c>) -> Value<'c> {
        let (pointer, truth) = (emit.b.pointer_type(), emit.b.int_type(1));
        let call = emit.call_routine(
            "__matrix_hold",
            &[self.0, buffer],
            Some(truth),
            |emit, arguments| {
                let (first, buffer) = (emit.slot(arguments[0], FIRST_NODE), arguments[1]);
                emit.leave_if(emit.is_null(buffer), |emit| emit.give(&[emit.int(1, 1)]));
                let node = emit
                    .call_libc("malloc", &[emit.int(64, NODE_BYTES)], Some(pointer))
                    .result();
                emit.leave_if(emit.is_null(node), |emit| {
                    emit.call_libc("free", &[buffer], None);
                    emit.give(&[emit.int(1, 1)]);
                });
                emit.store(emit.load(first), emit.slot(node, NEXT_NODE));
                emit.store(buffer, emit.slot(node, BUFFER));
                emit.store(node, first);
                emit.give(&[emit.int(1, 0)]);
            },
        );
        call.result()
    }

    /// Takes a buffer off the list, if it is there. The newest come first, and are mostly the first to go.
    pub fn forget(self, emit: &mut Emitter<'c>, buffer: Value<'c>) {
        emit.call_routine(
            "__matrix_forget",
            &[self.0, buffer],
            None,
            |emit, arguments| {
                let search = emit.block(&[emit.b.pointer_type()]);
                emit.jump(search, &[emit.slot(arguments[0], FIRST_NODE)]);
                emit.enter(search);
                let link = search.arguments()[0];
                let node = emit.load(link);
                emit.leave_if(emit.is_null(node), |emit| emit.give(&[]));
                let (next, listed) = (
                    emit.slot(node, NEXT_NODE),
                    emit.load(emit.slot(node, BUFFER)),
                );
                emit.leave_if(emit.equal(listed, arguments[1]), |emit| {
                    emit.store(emit.load(next), link);
                    emit.call_libc("free", &[node], None);
                    emit.give(&[]);
                });
                emit.jump(search, &[next]);
            },
        );
    }

    /// Frees the list. After a failure it frees the buffers too, and otherwise they are the results.
    pub fn close(self, emit: &mut Emitter<'c>) {
        let [closing, closed] = [(); 2].map(|()| emit.block(&[]));
        let is_empty = emit.is_null(emit.load(emit.slot(self.0, FIRST_NODE)));
        emit.branch(is_empty, [(closed, &[]), (closing, &[])]);
        emit.enter(closing);
        emit.call_routine("__matrix_close", &[self.0], None, |emit, arguments| {
            let (b, record) = (emit.b, Self(arguments[0]));
            let (has_succeeded, walk) = (
                emit.is_null(record.message(emit)),
                emit.block(&[b.pointer_type()]),
            );
            emit.jump(walk, &[emit.load(emit.slot(record.0, FIRST_NODE))]);
            emit.enter(walk);
            let node = walk.arguments()[0];
            emit.leave_if(emit.is_null(node), |emit| emit.give(&[]));
            let [next, buffer] = [NEXT_NODE, BUFFER].map(|field| emit.load(emit.slot(node, field)));
            let unwanted = llvm::select(b, has_succeeded, emit.null(), buffer);
            emit.call_libc("free", &[unwanted.value(b.pointer_type())], None);
            emit.call_libc("free", &[node], None);
            emit.jump(walk, &[next]);
        });
        emit.jump(closed, &[]);
        emit.enter(closed);
    }
}

/// The parts of a threaded kernel can fail at the same time.
fn share_among_threads<'c>(emit: &Emitter<'c>, access: Op<'c>) {
    access.set_attribute(attr::ORDERING, emit.b.i64_attr(UNORDERED));
    access.set_attribute(attr::ALIGNMENT, emit.b.i64_attr(8));
}
