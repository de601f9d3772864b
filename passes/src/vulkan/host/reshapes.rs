//! Reshapes whose shape lies in a buffer, as views whose sizes the host knows.

use super::{
    constants::constant_value,
    shapes::{constant_element, constant_position, size_count},
};
use crate::{origin::source_op, vulkan::kernel::product};
use matrix_dialects::{Builder, Condition, Index, Op, Value, arith, attr, cf, memref};

pub fn resolve_reshapes<'c>(b: Builder<'c>, module: Op<'c>) {
    for reshape in module.find_all(memref::RESHAPE) {
        if reshape.operand(0).ty().is_memref() && reshape.result().ty().is_memref() {
            b.move_before(reshape);
            b.replace(reshape, &[as_view(b, reshape)]);
        }
    }
    for load in module.find_all(memref::LOAD) {
        let buffer = load.operand(0);
        b.move_before(load);
        if let Some(element) = size_count(buffer.ty()).and_then(|_| known_element(b, load)) {
            b.replace(load, &[element]);
            erase_if_unread(b, buffer);
        }
    }
}

fn as_view<'c>(b: Builder<'c>, reshape: Op<'c>) -> Value<'c> {
    let (source, shape, ty) = (
        reshape.operand(0),
        reshape.operand(1),
        reshape.result().ty(),
    );
    let load = |i: i64| {
        let size = memref::load(b, shape, &[b.index(i).value()]);
        let size = size.value(shape.ty().element());
        b.index(b.cast(arith::INDEX_CAST, size, b.index_type()))
    };
    let sizes = (0..).zip(ty.shape());
    let sizes: Vec<Index> = sizes
        .map(|(i, size)| size.map_or_else(|| load(i), |size| b.index(size)))
        .collect();
    let require = |holds: Condition<'c>, what: &str| {
        let message = b.string_attr(&format!("{} {what}", source_op(reshape)));
        let check = b.op(cf::ASSERT).operands(&[holds.value()]);
        check.attribute(attr::MSG, message).build();
    };
    for size in &sizes {
        require(size.at_least(0), "is given a negative size");
    }
    require(
        product(b, &b.sizes(source)).equals(product(b, &sizes)),
        "must keep the number of elements, but has {} and {}",
    );
    let strides = (1..=sizes.len()).map(|i| product(b, &sizes[i..]));
    let view = b.strided_view(source, b.index(0), &sizes, &strides.collect::<Vec<_>>());
    b.cast(memref::CAST, view, ty)
}

/// What a load gives, if it reads a constant, or an allocation that only the stores of its own
/// block write.
fn known_element<'c>(b: Builder<'c>, load: Op<'c>) -> Option<Value<'c>> {
    let buffer = load.operand(0);
    let (origin, ty) = (buffer.definition()?, buffer.ty());
    let position = constant_position(ty, &load.operands()[1..])?;
    match origin.name() {
        memref::GET_GLOBAL => {
            let global = b.symbol(&origin.attribute(attr::NAME)?.string()?)?;
            return constant_element(b, constant_value(global)?, position);
        }
        memref::ALLOC | memref::ALLOCA => {}
        _ => return None,
    }
    let reader = load.ancestors().find(|it| it.block() == origin.block())?;
    let mut latest: Option<Op> = None;
    for user in buffer.uses().into_iter().map(|at| at.op) {
        match user.name() {
            memref::LOAD | memref::DEALLOC => {}
            memref::STORE if user.block() == origin.block() => {
                if constant_position(ty, &user.operands()[2..])? == position
                    && user.is_before(reader)
                    && latest.is_none_or(|latest| latest.is_before(user))
                {
                    latest = Some(user);
                }
            }
            _ => return None,
        }
    }
    Some(latest?.operand(0))
}

/// Each store would cost a dispatch.
fn erase_if_unread<'c>(b: Builder<'c>, buffer: Value<'c>) {
    let users: Vec<_> = buffer.uses().into_iter().map(|at| at.op).collect();
    if (users.iter()).all(|op| op.is(memref::STORE) || op.is(memref::DEALLOC)) {
        let all = users.into_iter().chain(buffer.definition());
        all.for_each(|op| b.erase(op));
    }
}
