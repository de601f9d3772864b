//! Makes a module for a CPU count the time of its kernels.

use crate::{cpu::is_kernel, origin::source_name};
use matrix_dialects::{Builder, Op, Point, Position, Value, arith, attr, func, llvm, memref};
use std::collections::{HashMap, HashSet};

/// A function of `mlir-runner`'s, which the harness of a child process has too.
const CLOCK: &str = "nanoTime";

/// What an instrumented module counts.
pub struct Counters {
    /// A new public function. It returns the nanoseconds and then the runs, so far, of the
    /// timed function and of each of the kernels.
    pub reader: String,
    /// The source's op that each kernel stands for.
    pub kernels: Vec<(String, Option<Position>)>,
}

/// Times `function`, and each kernel that it calls, in a module whose kernels have been emitted.
pub fn add_counters<'c>(b: Builder<'c>, function: Op<'c>) -> Counters {
    let (mut kernels, mut numbers, mut calls) = (Vec::new(), HashMap::new(), Vec::new());
    for (call, kernel) in kernel_calls(b, function) {
        // One op may have several kernels, between which its sizes choose.
        let position = call.location().position();
        let key = position.as_ref().map(ToString::to_string).ok_or(call);
        let number = *numbers.entry(key).or_insert_with(|| {
            kernels.push((String::new(), position));
            kernels.len()
        });
        // Where the op has no name, the last of its kernels is the one that does its work.
        let name = Some(source_name(call)).filter(|it| it != call.name().as_str());
        kernels[number - 1].0 = name.or(kernel.symbol_name()).unwrap_or_default();
        calls.push((call, number));
    }
    let table = new_table(b, 1 + kernels.len());
    let clock = b.symbol(CLOCK).unwrap_or_else(|| declare_clock(b));
    let now = || b.call(clock, &[]).result();
    let count = |number: usize, start: Value<'c>| {
        let amounts = [b.binary(arith::SUBI, now(), start), b.int(start.ty(), 1)];
        for (word, amount) in (2 * number as i64..).zip(amounts) {
            let place = [table(), b.index(word).value()];
            let old = b.op(memref::LOAD).operands(&place).value(amount.ty());
            let new = b.binary(arith::ADDI, old, amount);
            b.op(memref::STORE)
                .operands(&[new])
                .operands(&place)
                .build();
        }
    };
    for (call, number) in calls {
        b.move_before(call);
        let start = now();
        b.at(Point::after(call), || count(number, start));
    }
    b.move_to(Point::start_of(function.body().expect("it is defined")));
    let start = now();
    for exit in function.walk() {
        if matches!(exit.name(), func::RETURN | llvm::RETURN) {
            b.at(Point::Before(exit), || count(0, start));
        }
    }
    let reader = b.fresh_symbol("matrix_read_counters");
    b.function(&reader, &[], |_| vec![table()]);
    Counters { reader, kernels }
}

/// The calls of kernels in a function and in the others that it calls, each with its kernel.
fn kernel_calls<'c>(b: Builder<'c>, function: Op<'c>) -> Vec<(Op<'c>, Op<'c>)> {
    let (mut found, mut pending, mut seen) =
        (Vec::new(), vec![function], HashSet::from([function]));
    while let Some(caller) = pending.pop() {
        for call in caller.find_all(func::CALL) {
            match call
                .attribute(attr::CALLEE)
                .and_then(|it| b.symbol(&it.string()?))
            {
                Some(callee) if is_kernel(callee) => found.push((call, callee)),
                Some(callee) if seen.insert(callee) => pending.push(callee),
                _ => {}
            }
        }
    }
    found
}

/// Adds a global with two words for each counter, and gives what emits a reference to it.
fn new_table<'c>(b: Builder<'c>, counters: usize) -> impl Fn() -> Value<'c> {
    let (name, word) = (b.fresh_symbol("matrix_counters"), b.int_type(64));
    let ty = word.memref(&[Some(2 * counters as i64)]);
    let attributes = [
        ("sym_name", b.string_attr(&name)),
        ("sym_visibility", b.string_attr("private")),
        ("type", ty.to_attribute()),
        (
            "initial_value",
            b.dense_bytes_attr(word, &vec![0; 16 * counters]),
        ),
    ];
    b.at(b.end_of_module(), || {
        b.op(memref::GLOBAL).attributes(&attributes).build()
    });
    move || memref::get_global(b, b.symbol_attr(&name)).value(ty)
}

fn declare_clock(b: Builder<'_>) -> Op<'_> {
    let ty = b.function_type(&[], &[b.int_type(64)]);
    let attributes = [
        ("sym_name", b.string_attr(CLOCK)),
        ("sym_visibility", b.string_attr("private")),
        ("function_type", ty.to_attribute()),
    ];
    b.at(b.end_of_module(), || {
        b.op(func::FUNC).attributes(&attributes).regions(1).build()
    })
}
