//! Splits a kernel into parts that a pool of threads can run.

use super::{call_outlined, pointer::Pointer};
use crate::contraction::Dimension;
use matrix_dialects::{Builder, Index, Op, Type, Value, arith, attr, func, llvm, ub};
use std::ops::Range;

/// `void (task, context, most_parts)`: calls `task(context, part, parts)` for each of its parts.
pub const PARALLEL_FOR: &str = "matrix_parallel_for";

/// Fewer products than this don't repay waking a thread.
pub const PRODUCTS_PER_PART: i64 = 1 << 22;

/// Room for any scalar that a kernel takes.
const CONTEXT_SLOT_BYTES: i64 = 16;

#[derive(Clone, Copy)]
pub struct Part<'c> {
    pub number: Index<'c>,
    pub count: Index<'c>,
}

impl<'c> Part<'c> {
    /// This part's range of each of some nested loops. The outermost that divides well is cut, or else the last.
    pub fn share_of(self, sizes: &[Index<'c>]) -> Vec<Range<Index<'c>>> {
        let mut is_open = self.count.builder().known_condition(true);
        let share = |(i, &size): (usize, &Index<'c>)| {
            let cuts_well = (size % self.count).equals(0) | size.at_least(self.count * 4);
            let is_cut = if i + 1 == sizes.len() {
                is_open
            } else {
                is_open & cuts_well
            };
            is_open = is_open & !is_cut;
            let border = |number| (size.div_ceil(self.count) * number).min(size);
            is_cut.select(border(self.number), 0)..is_cut.select(border(self.number + 1), size)
        };
        sizes.iter().enumerate().map(share).collect()
    }
}

/// How many parts are worth having.
pub fn most_parts<'c>(b: Builder<'c>, dimensions: &[Dimension<'c>], per_part: i64) -> Index<'c> {
    let products = dimensions.iter().fold(b.index(1), |all, it| all * it.size);
    (products / per_part).max(1)
}

/// Hands `kernel` to the pool. This must be at the start of a function of its own.
pub fn spread<'c>(b: Builder<'c>, most_parts: Index<'c>, kernel: impl FnOnce(Part<'c>)) {
    // Stand-ins for the task's last two arguments, which only the kernel uses.
    let stand_ins = [(); 2].map(|()| ub::poison(b).value(b.index_type()));
    let [number, count] = stand_ins.map(|value| b.index(value));
    let call = call_outlined(b, "matrix_part", || kernel(Part { number, count })).1;
    let shared: Vec<_> = (call.operands().into_iter())
        .filter(|value| !stand_ins.contains(value))
        .collect();
    // The first slot is for the call's record, where a part reports that it is out of memory.
    let context = Pointer::on_stack(b, CONTEXT_SLOT_BYTES * (1 + shared.len() as i64));
    let slot = |context: Pointer<'c>, i: usize| context.at(CONTEXT_SLOT_BYTES * (1 + i as i64));
    for (i, &value) in shared.iter().enumerate() {
        store(slot(context, i), value);
    }

    let task = b.function(
        &b.fresh_symbol("matrix_task"),
        &task_inputs(b),
        |arguments| {
            let context = Pointer {
                address: arguments[0],
                ..context
            };
            b.adopt(call);
            b.at(matrix_dialects::Point::Before(call), || {
                for (position, operand) in call.operands().into_iter().enumerate() {
                    let value = match shared.iter().position(|&it| it == operand) {
                        Some(i) => load(slot(context, i), operand.ty()),
                        None => {
                            let argument = arguments[if operand == stand_ins[0] { 1 } else { 2 }];
                            b.cast(arith::INDEX_CAST, argument, b.index_type())
                        }
                    };
                    call.set_operand(position, value);
                }
            });
            Vec::new()
        },
    );
    task.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
    let task = func::constant(
        b,
        b.symbol_attr(&task.symbol_name().expect("it has a name")),
    )
    .value(b.function_type(&task_inputs(b), &[]));
    b.call(
        parallel_for(b),
        &[task, context.address, most_parts.to_int(64)],
    );
}

fn task_inputs(b: Builder<'_>) -> [Type<'_>; 3] {
    [b.pointer_type(), b.int_type(64), b.int_type(64)]
}

fn store<'c>(slot: Pointer<'c>, value: Value<'c>) {
    match value.ty() == slot.b.pointer_type() {
        true => slot.store(slot.b.cast(llvm::PTRTOINT, value, slot.b.int_type(64))),
        false => slot.store(value),
    }
}

fn load<'c>(slot: Pointer<'c>, ty: Type<'c>) -> Value<'c> {
    match ty == slot.b.pointer_type() {
        true => (slot.b).cast(llvm::INTTOPTR, slot.cast(slot.b.int_type(64)).load(), ty),
        false => slot.cast(ty).load(),
    }
}

/// A weak definition that runs a single part, so that the object links without a pool.
fn parallel_for(b: Builder<'_>) -> Op<'_> {
    b.symbol(PARALLEL_FOR).unwrap_or_else(|| {
        let task = b.function_type(&task_inputs(b), &[]);
        let inputs = [task, b.pointer_type(), b.int_type(64)];
        let function = b.function(PARALLEL_FOR, &inputs, |arguments| {
            let [number, count] = [0, 1].map(|it| b.index(it).to_int(64));
            let operands = [arguments[0], arguments[1], number, count];
            b.op(func::CALL_INDIRECT).operands(&operands).build();
            Vec::new()
        });
        function.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
        function.set_attribute("llvm.linkage", b.dialect_attr("#llvm.linkage<weak>"));
        function
    })
}
