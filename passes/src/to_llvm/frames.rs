//! Keeps stack frames small, by moving the buffers that are large or of unknown size to the heap.

use crate::{cpu::is_kernel, element::element_bytes, memory::final_users, sme};
use matrix_dialects::{
    Block, Builder, Failed, Op, Options, Pass, PassBody, Point, Value, arith, attr, func, llvm,
    memref, vector,
};

/// How much of a function's frame its buffers may take.
const FRAME_BYTES: i64 = 8 << 10;

/// A buffer this small stays in any case, since LLVM is likely to keep it in registers.
const SMALL_BYTES: i64 = 256;

pub static BOUND_FRAMES: Pass = Pass {
    name: "matrix-bound-frames",
    summary: "Move large stack buffers to the heap",
    options: &[],
    body: PassBody::Rewrite(bound_frames),
};

fn bound_frames<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for function in module.functions().into_iter().filter(|&it| !is_kernel(it)) {
        let mut allocas = function.find_all(memref::ALLOCA);
        allocas.retain(|&it| can_move(it));
        allocas.sort_by_key(|&it| static_bytes(it).unwrap_or(i64::MAX));
        let (mut used, mut large) = (0, Vec::new());
        for alloca in allocas {
            match static_bytes(alloca) {
                Some(..=SMALL_BYTES) => {}
                Some(bytes) if bytes <= FRAME_BYTES - used => used += bytes,
                _ => large.push(alloca),
            }
        }
        if function.is(func::FUNC) && sme::streams_locally(function) {
            let is_movable =
                |it: &mut Op| it.operands().is_empty() && it.block() == function.body();
            allocate_in_caller(
                b,
                function,
                &Vec::from_iter(large.extract_if(.., is_movable)),
            );
        }
        large
            .into_iter()
            .for_each(|it| move_to_heap(b, function, it));
    }
    Ok(())
}

fn static_bytes(alloca: Op) -> Option<i64> {
    let ty = alloca.result().ty();
    let mut sizes = ty.shape().into_iter().chain(ty.element().shape());
    sizes.try_fold(element_bytes(ty.element().element()), |all, size| {
        all.checked_mul(size?)
    })
}

fn can_move(alloca: Op) -> bool {
    let ty = alloca.result().ty();
    let is_passed_on = |user: &Op| !user.successors().is_empty();
    // A loop of branches can hold the buffers of several trips at once.
    !ty.holds_scalable_vector()
        && !ty.element().is_memref()
        && !alloca.operands().into_iter().any(follows_vector_length)
        && !final_users(alloca.result()).iter().any(is_passed_on)
}

/// Whether a size is a constant times `vscale`, as that of a spilled tile is.
fn follows_vector_length(size: Value) -> bool {
    size.definition().is_some_and(|op| {
        let is_bounded =
            |&factor: &Value| factor.constant().is_some() || follows_vector_length(factor);
        op.is(vector::VSCALE) || op.is(arith::MULI) && op.operands().iter().all(is_bounded)
    })
}

/// A function would have to leave streaming mode to allocate, so a new one round it does that.
fn allocate_in_caller<'c>(b: Builder<'c>, inner: Op<'c>, allocas: &[Op<'c>]) {
    let (Some(entry), Some(name), [_, ..]) = (inner.body(), inner.symbol_name(), allocas) else {
        return;
    };
    b.move_before(inner);
    let outer = b
        .op(func::FUNC)
        .attributes(&inner.attributes())
        .regions(1)
        .build();
    sme::keep_only_interface(outer);
    inner.set_attribute(
        attr::SYM_NAME,
        b.string_attr(&b.fresh_symbol(&format!("{name}.streaming"))),
    );
    inner.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
    for name in ["arg_attrs", "llvm.emit_c_interface", "llvm.linkage"] {
        inner.remove_attribute(name);
    }
    let start = outer.append_block(0);
    let mut arguments = Vec::from_iter(
        entry
            .arguments()
            .iter()
            .map(|it| start.add_argument(it.ty())),
    );
    b.move_to(Point::EndOf(start));
    for &alloca in allocas {
        alloca
            .result()
            .replace_uses_with(entry.add_argument(alloca.result().ty()));
        b.adopt(alloca);
        arguments.push(alloca.result());
    }
    b.update_function_type(inner);
    func::r#return(b, &b.call(inner, &arguments).results()).build();
    allocas.iter().for_each(|&it| move_to_heap(b, outer, it));
}

fn move_to_heap<'c>(b: Builder<'c>, function: Op<'c>, alloca: Op<'c>) {
    let (entry, ty) = (
        function.body().expect("it has a body"),
        alloca.result().ty(),
    );
    let terminators = function
        .regions()
        .concat()
        .into_iter()
        .filter_map(Block::terminator);
    let returns = Vec::from_iter(terminators.filter(|op| op.is_any(&[func::RETURN, llvm::RETURN])));
    b.move_before(alloca);
    let alloc = b.op(memref::ALLOC).operands(&alloca.operands());
    let alloc = alloc
        .attributes(&alloca.attributes())
        .results(&[ty])
        .build();
    b.replace(alloca, &[alloc.result()]);
    if alloc.block() == Some(entry) {
        return returns
            .into_iter()
            .for_each(|exit| b.at(Point::Before(exit), || b.dealloc(alloc.result())));
    }

    // The buffer lasts until this op runs again, or the function returns.
    let store = |value, slot| _ = memref::store(b, value, slot, &[]).build();
    let load = |slot: Value<'c>| memref::load(b, slot, &[]).value(slot.ty().element());
    let [latest, exists] = b.at(Point::start_of(entry), || {
        let slots = [ty, b.int_type(1)].map(|ty| b.alloca(ty, &[]));
        store(b.known_condition(false).value(), slots[1]);
        slots
    });
    for op in returns.into_iter().chain([alloc]) {
        b.move_to(Point::Before(op));
        b.when(b.condition(load(exists)), || b.dealloc(load(latest)));
    }
    b.move_to(Point::after(alloc));
    store(alloc.result(), latest);
    store(b.known_condition(true).value(), exists);
}
