//! The functions through which a call comes in. Each makes a record, and reports a failure in its own way.

use super::{
    emit::{Emitter, INTERNAL, block_of, result_of, types},
    record::Record,
};
use crate::{
    cpu::is_kernel,
    exports::{C_WRAPPER_PREFIX, WANTS_WRAPPER},
    sme,
};
use matrix_dialects::{Op, Value, attr, llvm};

/// What the name of the C function that gives a status starts with.
pub const STATUS_PREFIX: &str = "matrix_try_";

/// On a function whose last argument points to where the message of a failure goes.
pub const STATUS_IN_FRAME: &str = "matrix.status_in_frame";

/// The thread whose call has the module's globals, or 0.
const OWNER: &str = "__matrix_owner";

/// LLVM's numbers for atomic orderings.
const MONOTONIC: i64 = 2;
const ACQUIRE: i64 = 4;
const RELEASE: i64 = 5;

const STANDARD_ERROR: i64 = 2;
const DEFAULT_VISIBILITY: i64 = 0;

/// Whether it is a public function, or the C wrapper of one.
pub fn is_for_c(function: Op) -> bool {
    function.has_attribute(WANTS_WRAPPER)
}

/// Gives a function an argument for the record, and a wrapper in its place. Returns its new name.
pub fn take_record<'c>(emit: &mut Emitter<'c>, function: Op<'c>, serialises: bool) -> String {
    let (b, entry) = (emit.b, function.body().expect("only a definition can fail"));
    let (attributes, inputs) = (function.attributes(), types(&entry.arguments()));
    entry.add_argument(b.pointer_type());
    let ty = b.llvm_function_type(&types(&entry.arguments()), result_of(function));
    function.set_attribute(attr::FUNCTION_TYPE, ty.to_attribute());
    if let Some(mut each) = function
        .attribute(attr::ARG_ATTRS)
        .and_then(|it| it.elements())
    {
        each.push(b.dictionary_attr(&[]));
        function.set_attribute(attr::ARG_ATTRS, b.array_attr(&each));
    }
    let name = function.symbol_name().unwrap_or_default();
    if is_kernel(function) {
        return name;
    }

    b.move_before(function);
    let body = b.fresh_symbol(&format!("{name}.body"));
    function.set_attribute(attr::SYM_NAME, b.string_attr(&body));
    function.set_attribute(attr::LINKAGE, b.dialect_attr(INTERNAL));
    function.set_attribute(attr::VISIBILITY_, b.i64_attr(DEFAULT_VISIBILITY));
    if is_for_c(function) && !name.starts_with(C_WRAPPER_PREFIX) {
        // It has three wrappers.
        function.set_attribute(attr::NO_INLINE, b.unit_attr());
        function.remove_attribute(attr::ALWAYS_INLINE);
    }
    let wrapper = b.op(llvm::FUNC).attributes(&attributes).regions(1).build();
    sme::keep_only_interface(wrapper);
    let entry = block_of(wrapper, &inputs);
    emit.enter(entry);
    let arguments = entry.arguments();
    let (results, message) =
        call_with_record(emit, function, &arguments, serialises && is_for_c(function));
    if function.has_attribute(STATUS_IN_FRAME) {
        emit.store(message, arguments[arguments.len() - 1]);
        emit.give(&results);
    } else {
        emit.leave_if(emit.is_null(message), |emit| emit.give(&results));
        abort(emit, message);
    }
    body
}

/// Beside the C wrapper that was called `name`, adds one that gives the message of a failure, or null.
pub fn add_status_entry<'c>(
    emit: &mut Emitter<'c>,
    function: Op<'c>,
    name: &str,
    is_fallible: bool,
    serialises: bool,
) {
    let (Some(stem), Some(entry), true) = (
        name.strip_prefix(C_WRAPPER_PREFIX),
        function.body(),
        is_for_c(function),
    ) else {
        return;
    };
    let (b, name, result) = (
        emit.b,
        format!("{STATUS_PREFIX}{stem}"),
        result_of(function),
    );
    if emit.has(&name) {
        return function.location().warning(format!(
            "there is no C function with a status, since '{name}' is taken"
        ));
    }
    let mut inputs = types(&entry.arguments());
    inputs.truncate(inputs.len() - usize::from(is_fallible));
    let inputs = [result.map(|_| b.pointer_type()).as_slice(), &inputs].concat();
    b.move_before(function);
    let entry = block_of(
        emit.declare(&name, &inputs, Some(b.pointer_type())),
        &inputs,
    );
    emit.enter(entry);
    let arguments = entry.arguments();
    let (place, arguments) = arguments.split_at(result.iter().len());
    let (results, message) = match is_fallible {
        true => call_with_record(emit, function, arguments, serialises),
        false => {
            let call = emit.call(
                &function.symbol_name().unwrap_or_default(),
                arguments,
                result,
            );
            (call.results(), emit.null())
        }
    };
    emit.leave_if(emit.is_null(message), |emit| {
        for (&value, &place) in results.iter().zip(place) {
            emit.store(in_whole_bytes(emit, value), place);
        }
        emit.give(&[message]);
    });
    emit.give(&[message]);
}

/// As C would have it from `_mlir_ciface_f`.
fn in_whole_bytes<'c>(emit: &Emitter<'c>, value: Value<'c>) -> Value<'c> {
    match value.ty().bits().filter(|_| value.ty().is_integer()) {
        Some(1) => emit.b.cast(llvm::ZEXT, value, emit.b.int_type(8)),
        Some(..8) => emit.b.cast(llvm::SEXT, value, emit.b.int_type(8)),
        _ => value,
    }
}

/// Gives the results, and the message of a failure or null.
fn call_with_record<'c>(
    emit: &mut Emitter<'c>,
    body: Op<'c>,
    arguments: &[Value<'c>],
    locks: bool,
) -> (Vec<Value<'c>>, Value<'c>) {
    let record = Record::new(emit);
    let earlier_owner = locks.then(|| lock(emit));
    let call = emit.call(
        &body.symbol_name().unwrap_or_default(),
        &[arguments, &[record.0]].concat(),
        result_of(body),
    );
    body.attribute(attr::CCONV)
        .inspect(|&it| call.set_attribute(attr::CCONV, it));
    if let Some(owner) = earlier_owner {
        let store = emit.store(owner, emit.address_of(OWNER));
        store.set_attribute(attr::ORDERING, emit.b.i64_attr(RELEASE));
        store.set_attribute(attr::ALIGNMENT, emit.b.i64_attr(8));
    }
    let message = record.message(emit);
    record.close(emit);
    (call.results(), message)
}

/// Waits until no other thread is in the module. Gives the earlier owner: this thread if the module
/// has called back into itself, and otherwise 0.
fn lock<'c>(emit: &mut Emitter<'c>) -> Value<'c> {
    let (b, word) = (emit.b, emit.b.int_type(64));
    emit.global(OWNER, word, b.i64_attr(0));
    let call = emit.call_routine("__matrix_lock", &[], Some(word), |emit, _| {
        let (thread, nobody) = (
            emit.call_libc("pthread_self", &[], Some(word)).result(),
            emit.int(64, 0),
        );
        let attempt = emit.block(&[]);
        emit.jump(attempt, &[]);
        emit.enter(attempt);
        let outcome = llvm::cmpxchg(
            b,
            emit.address_of(OWNER),
            nobody,
            thread,
            b.i64_attr(ACQUIRE),
            b.i64_attr(MONOTONIC),
        )
        .value(b.struct_type(&[word, b.int_type(1)]));
        let owner = b.op(llvm::EXTRACTVALUE).operands(&[outcome]);
        let owner = owner
            .attribute(attr::POSITION, b.i64_array_attr(&[0]))
            .value(word);
        let is_ours = b.binary(
            llvm::OR,
            emit.equal(owner, nobody),
            emit.equal(owner, thread),
        );
        emit.leave_if(is_ours, |emit| emit.give(&[owner]));
        emit.call_libc("sched_yield", &[], Some(b.int_type(32)));
        emit.jump(attempt, &[]);
    });
    call.result()
}

fn abort<'c>(emit: &mut Emitter<'c>, message: Value<'c>) {
    let b = emit.b;
    emit.call_routine("__matrix_abort", &[message], None, |emit, arguments| {
        // A module is less likely to have a function of this name than `write`.
        let (stream, format) = (emit.int(32, STANDARD_ERROR), emit.text("%s\n"));
        let print = emit.call_libc(
            "dprintf",
            &[stream, format, arguments[0]],
            Some(b.int_type(32)),
        );
        print.set_attribute(
            attr::VAR_CALLEE_TYPE,
            b.dialect_type("!llvm.func<i32 (i32, ptr, ...)>")
                .to_attribute(),
        );
        emit.call_libc("abort", &[], None);
        llvm::unreachable(b).build();
    });
    llvm::unreachable(b).build();
}
