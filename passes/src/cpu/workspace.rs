//! Puts a function's temporaries in one allocation, where those that are never live together share a slot.
//!
//! A C library keeps such a block from call to call, while it gives the pages of many small ones back
//! to the system. Dynamic sizes aren't known on entry, so a slot gets the room that it needed in the
//! last call. A slot that proves too small moves to an allocation of its own for the rest of the call.

use super::scratch::{CACHE_LINE, aligned_bytes, start_of};
use crate::{checks::check_allocation, element::element_bytes, option};
use matrix_dialects::{
    Builder, Failed, Index, Op, Options, Pass, PassBody, Point, Type, Value, arith, attr, func,
    llvm, memref,
};
use std::collections::HashMap;

pub static PLAN_WORKSPACE: Pass = Pass {
    name: "matrix-plan-workspace",
    summary: "Place each function's temporaries in one allocation, by their lifetimes",
    options: &[&option::CHECKS],
    body: PassBody::Rewrite(plan_all),
};

/// The allocator serves anything smaller well enough, unless a function has very many.
const LEAST_BYTES: i64 = 4 << 10;
const MOST_SEPARATE_ALLOCATIONS: usize = 32;

/// Anything larger could not be had, and might overflow a sum.
const MOST_BYTES: i64 = 1 << 46;

/// What a dynamic size is taken to be, to match temporaries with slots.
const GUESSED_SIZE: i64 = 32;

/// LLVM's number for atomic accesses that order nothing. Calls on other threads share the record.
const MONOTONIC: i64 = 2;

#[derive(Default)]
struct Slot {
    static_bytes: i64,
    guessed_bytes: i64,
    is_dynamic: bool,
    is_taken: bool,
}

struct Temporary<'c> {
    alloc: Op<'c>,
    free: Op<'c>,
    slot: usize,
}

fn plan_all<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let checks = options.flag(option::CHECKS);
    for function in module
        .find_all(func::FUNC)
        .into_iter()
        .filter(|&it| !super::is_kernel(it))
    {
        let Some(entry) = function.body().filter(|_| function.regions()[0].len() == 1) else {
            continue;
        };
        let (slots, temporaries) = assign_slots(&entry.ops());
        if temporaries.len() > 1 {
            place(b, &slots, &temporaries, checks);
        }
    }
    Ok(())
}

fn bytes_with(buffer: Value, dynamic_size: i64) -> i64 {
    let sizes = buffer
        .ty()
        .shape()
        .into_iter()
        .map(|it| it.unwrap_or(dynamic_size));
    sizes.fold(element_bytes(buffer.ty().element()), i64::saturating_mul)
}

/// The op that frees an allocation, if it is a temporary that can have a slot.
fn freeing(alloc: Op<'_>, least_bytes: i64) -> Option<Op<'_>> {
    let (buffer, ty) = (alloc.result(), alloc.result().ty());
    let alignment = alloc.attribute(attr::ALIGNMENT).and_then(|it| it.integer());
    let is_plain = ty.element().bits() >= Some(8)
        && !ty.element().is_shaped()
        && ty == ty.element().memref(&ty.shape());
    let is_worthwhile =
        || ty.shape().contains(&None) || (least_bytes..MOST_BYTES).contains(&bytes_with(buffer, 1));
    let frees = Vec::from_iter(
        buffer
            .uses()
            .into_iter()
            .map(|it| it.op)
            .filter(|it| it.is(memref::DEALLOC)),
    );
    let [free] = frees[..] else { return None };
    (is_plain && alignment <= Some(CACHE_LINE) && is_worthwhile() && free.block() == alloc.block())
        .then_some(free)
}

fn assign_slots<'c>(ops: &[Op<'c>]) -> (Vec<Slot>, Vec<Temporary<'c>>) {
    let (mut slots, mut temporaries, mut freed_by) =
        (Vec::<Slot>::new(), Vec::new(), HashMap::<Op, usize>::new());
    let is_small = |op: &&Op| op.is(memref::ALLOC) && freeing(**op, LEAST_BYTES).is_none();
    let least_bytes = match ops.iter().filter(is_small).count() {
        ..=MOST_SEPARATE_ALLOCATIONS => LEAST_BYTES,
        _ => 1,
    };
    for &op in ops {
        if let Some(&slot) = freed_by.get(&op) {
            slots[slot].is_taken = false;
        } else if let Some(free) = op
            .is(memref::ALLOC)
            .then(|| freeing(op, least_bytes))
            .flatten()
        {
            let (bytes, is_dynamic) = (
                bytes_with(op.result(), GUESSED_SIZE),
                !op.operands().is_empty(),
            );
            let open = (0..slots.len()).filter(|&i| !slots[i].is_taken);
            let fit = |&i: &usize| {
                (
                    slots[i].guessed_bytes < bytes,
                    slots[i].guessed_bytes.abs_diff(bytes),
                )
            };
            let slot = open.min_by_key(fit).unwrap_or(slots.len());
            slots.resize_with(slots.len().max(slot + 1), Slot::default);
            slots[slot] = Slot {
                static_bytes: slots[slot]
                    .static_bytes
                    .max(if is_dynamic { 0 } else { bytes }),
                guessed_bytes: slots[slot].guessed_bytes.max(bytes),
                is_dynamic: slots[slot].is_dynamic || is_dynamic,
                is_taken: true,
            };
            freed_by.insert(free, slot);
            temporaries.push(Temporary {
                alloc: op,
                free,
                slot,
            });
        }
    }
    (slots, temporaries)
}

fn place<'c>(b: Builder<'c>, slots: &[Slot], temporaries: &[Temporary<'c>], checks: bool) {
    b.move_before(temporaries[0].alloc);
    let record = slots
        .iter()
        .any(|it| it.is_dynamic)
        .then(|| start_of(b, new_record(b, slots.len())));
    let entry_of =
        |slot: usize| Some(record?.at(slot as i64).address).filter(|_| slots[slot].is_dynamic);
    let atomic = [
        ("ordering", b.i64_attr(MONOTONIC)),
        ("alignment", b.i64_attr(8)),
    ];
    let (mut places, mut total) = (Vec::new(), b.index(0));
    for (i, slot) in slots.iter().enumerate() {
        let last =
            entry_of(i).map(|at| llvm::load(b, at).attributes(&atomic).value(b.int_type(64)));
        let last = last.map_or(b.index(0), |it| {
            b.index(b.cast(arith::INDEX_CAST, it, b.index_type()))
        });
        let room = last.max(slot.static_bytes).round_up(CACHE_LINE);
        places.push((total, room));
        total = total + room;
    }
    let workspace = aligned_bytes(total);
    let last_free = temporaries
        .iter()
        .map(|it| it.free)
        .reduce(|x, y| if x.is_before(y) { y } else { x });
    let end = last_free.and_then(Op::next).expect("a terminator follows");
    let mut growing: Vec<Option<Growing>> = slots.iter().map(|_| None).collect();
    for &Temporary { alloc, free, slot } in temporaries {
        let (ty, (offset, room)) = (alloc.result().ty(), places[slot]);
        b.move_before(alloc);
        let buffer = if alloc.operands().is_empty() {
            view(workspace, offset, &[], ty)
        } else {
            let slot = growing[slot].get_or_insert_with(|| Growing::new(workspace, offset, room));
            slot.make_room(b, alloc, checks);
            view(slot.bytes, b.index(0), &alloc.operands(), ty)
        };
        b.erase(free);
        b.replace(alloc, &[buffer]);
    }
    b.move_to(Point::Before(end));
    for (slot, at) in (0..slots.len()).filter_map(|i| Some((growing[i].as_ref()?, entry_of(i)?))) {
        llvm::store(b, slot.need.to_int(64), at)
            .attributes(&atomic)
            .build();
        slot.free_if_moved(b);
    }
    b.dealloc(workspace);
}

fn view<'c>(bytes: Value<'c>, offset: Index<'c>, sizes: &[Value<'c>], ty: Type<'c>) -> Value<'c> {
    let view = offset.builder().op(memref::VIEW);
    view.operands(&[bytes, offset.value()])
        .operands(sizes)
        .value(ty)
}

/// A slot for dynamic sizes, at some point of a call.
struct Growing<'c> {
    bytes: Value<'c>,
    /// What it has in the workspace.
    room: Index<'c>,
    /// The most that its temporaries have taken so far.
    need: Index<'c>,
    /// For each list of dynamic sizes that it has held, the largest factor that they had.
    held: HashMap<Vec<Value<'c>>, i64>,
}

impl<'c> Growing<'c> {
    fn new(workspace: Value<'c>, offset: Index<'c>, room: Index<'c>) -> Self {
        let b = room.builder();
        let ty = b.int_type(8).memref(&[None]);
        Self {
            bytes: view(workspace, offset, &[room.value()], ty),
            room,
            need: b.index(0),
            held: HashMap::new(),
        }
    }

    /// A model's layers repeat their sizes, so most temporaries need no code here.
    fn make_room(&mut self, b: Builder<'c>, alloc: Op<'c>, checks: bool) {
        let (sizes, factor) = (alloc.operands(), bytes_with(alloc.result(), 1));
        if self.held.get(&sizes).is_some_and(|&most| factor <= most) {
            return;
        }
        if checks {
            check_allocation(b, alloc);
        }
        let wanted = (sizes.iter()).fold(b.index(factor), |all, &it| all * b.index(it));
        let (fits, ty) = (
            wanted.at_most_unsigned(self.room.max(self.need)),
            self.bytes.ty(),
        );
        let larger = || {
            self.free_if_moved(b);
            vec![b.cast(memref::CAST, aligned_bytes(wanted), ty)]
        };
        self.bytes = b.choose(fits, &[ty], || vec![self.bytes], larger)[0];
        self.need = self.need.max(wanted);
        self.held.insert(sizes, factor);
    }

    fn free_if_moved(&self, b: Builder<'c>) {
        b.when(!self.need.at_most(self.room), || b.dealloc(self.bytes));
    }
}

/// A global with the bytes that each slot needed in the last call.
fn new_record(b: Builder<'_>, slots: usize) -> Value<'_> {
    let (name, word) = (b.fresh_symbol("matrix_workspace_sizes"), b.int_type(64));
    let ty = word.memref(&[Some(slots as i64)]);
    let attributes = [
        ("sym_name", b.string_attr(&name)),
        ("sym_visibility", b.string_attr("private")),
        ("type", ty.to_attribute()),
        (
            "initial_value",
            b.dense_bytes_attr(word, &vec![0; 8 * slots]),
        ),
        ("alignment", b.i64_attr(8)),
    ];
    b.at(b.end_of_module(), || {
        b.op(memref::GLOBAL).attributes(&attributes).build()
    });
    memref::get_global(b, b.symbol_attr(&name)).value(ty)
}
