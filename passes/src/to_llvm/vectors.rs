//! Vector ops that upstream's conversion leaves behind or crashes on, spelled as transfers.

use matrix_dialects::limits::MAX_COMPILED_VECTOR_ELEMENTS;
use matrix_dialects::{
    Attribute, Builder, DYNAMIC, Failed, LinearForm, Op, Options, Pass, PassBody, Type, Value,
    attr, memref, vector,
};

pub static LEGALIZE_VECTORS: Pass = Pass {
    name: "matrix-legalize-vectors",
    summary: "Spell n-D vector loads and stores, and rows chosen at run time, as transfers",
    options: &[],
    body: PassBody::Rewrite(legalize),
};

fn legalize<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let is_many_rows =
        |vector: Value, memref: Value| vector.ty().rank() > 1 && !memref.ty().element().is_vector();
    for op in root
        .walk()
        .into_iter()
        .filter(|op| op.dialect() == "vector")
    {
        check_size(op)?;
        b.move_before(op);
        match (op.name(), &op.operands()[..]) {
            (vector::LOAD, [memref, indices @ ..]) if is_many_rows(op.result(), *memref) => {
                b.replace(op, &[read(b, *memref, indices, op.result().ty())]);
            }
            (vector::STORE, [vector, memref, indices @ ..]) if is_many_rows(*vector, *memref) => {
                write(b, *vector, *memref, indices);
                b.erase(op);
            }
            // Streaming mode has no instruction that adds lanes in order.
            (vector::REDUCTION, [lanes, ..])
                if lanes.ty().is_scalable() && lanes.ty().element().is_float() =>
            {
                op.set_attribute(attr::FASTMATH, b.dialect_attr("#arith.fastmath<reassoc>"));
            }
            _ if chooses_row_at_run_time(op) => b.replace(op, &[through_memory(b, op)?]),
            _ => {}
        }
    }
    Ok(())
}

fn check_size(op: Op) -> Result<(), Failed> {
    let mut types = op.operands().into_iter().chain(op.results()).map(Value::ty);
    match types.find(|ty| ty.is_vector() && ty.vector_shape().iter().product::<i64>() > MAX_COMPILED_VECTOR_ELEMENTS) {
        Some(ty) => Err(op.error(format!(
            "{ty} has more than the limit of {MAX_COMPILED_VECTOR_ELEMENTS} elements for a vector that is compiled as such; \
             use a tensor or a memref"
        ))),
        None => Ok(()),
    }
}

/// The vector that an extract or an insert indexes, and the operands after it.
fn indexed(op: Op) -> Option<(Value, Vec<Value>)> {
    let first = [vector::EXTRACT, vector::INSERT]
        .iter()
        .position(|&name| op.is(name))?;
    Some((op.operand(first), op.operands().split_off(first + 1)))
}

fn static_position(op: Op) -> Vec<i64> {
    op.attribute(attr::STATIC_POSITION)
        .and_then(Attribute::integers)
        .unwrap_or_default()
}

/// LLVM holds the rows of a vector in an array, which only constants can index. A tile's are in ZA.
pub fn chooses_row_at_run_time(op: Op) -> bool {
    indexed(op).is_some_and(|(vector, indices)| {
        let rows = vector.ty().rank().saturating_sub(1);
        let count = static_position(op)
            .into_iter()
            .take(rows)
            .filter(|&it| it == DYNAMIC)
            .count();
        vector.ty().scalable_dimensions() < 2
            && indices[..count]
                .iter()
                .any(|index| index.constant().is_none())
    })
}

fn through_memory<'c>(b: Builder<'c>, op: Op<'c>) -> Result<Value<'c>, Failed> {
    let (vector, indices) = indexed(op).expect("it is an extract or an insert");
    let (ty, mut indices) = (vector.ty(), indices.into_iter());
    if ty.is_scalable() {
        return Err(op.error("a row of a scalable vector can only be chosen by a constant, unless the vector is a tile"));
    }
    let origin = vec![b.index(0).value(); ty.rank()];
    let mut position = origin.clone();
    for (slot, index) in position.iter_mut().zip(static_position(op)) {
        *slot = (index == DYNAMIC)
            .then(|| indices.next())
            .flatten()
            .unwrap_or_else(|| b.index(index).value());
    }
    let buffer = b.alloca(ty.element(), &b.indices(&ty.vector_shape()));
    write(b, vector, buffer, &origin);
    if op.is(vector::EXTRACT) {
        return Ok(read(b, buffer, &position, op.result().ty()));
    }
    write(b, op.operand(0), buffer, &position);
    Ok(read(b, buffer, &origin, ty))
}

/// The attributes of a transfer along the innermost dimensions that stays inside the memref.
fn plain_transfer<'c>(
    b: Builder<'c>,
    vector: Type<'c>,
    memref: Type<'c>,
) -> [(&'static str, Attribute<'c>); 2] {
    let (rank, dimensions) = (vector.rank(), memref.rank());
    let along: Vec<_> = (dimensions - rank..dimensions)
        .map(|i| LinearForm::input(i, dimensions))
        .collect();
    [
        (
            "permutation_map",
            b.linear_map(dimensions, &along).to_attribute(),
        ),
        ("in_bounds", b.array_attr(&vec![b.bool_attr(true); rank])),
    ]
}

fn read<'c>(b: Builder<'c>, memref: Value<'c>, indices: &[Value<'c>], ty: Type<'c>) -> Value<'c> {
    if !ty.is_vector() {
        return memref::load(b, memref, indices).value(ty);
    }
    let read = b.op(vector::TRANSFER_READ).operand_groups(&[
        &[memref],
        indices,
        &[b.zero(ty.element())],
        &[],
    ]);
    read.attributes(&plain_transfer(b, ty, memref.ty()))
        .value(ty)
}

fn write<'c>(b: Builder<'c>, value: Value<'c>, memref: Value<'c>, indices: &[Value<'c>]) {
    if !value.ty().is_vector() {
        memref::store(b, value, memref, indices).build();
        return;
    }
    let write = b
        .op(vector::TRANSFER_WRITE)
        .operand_groups(&[&[value], &[memref], indices, &[]]);
    write
        .attributes(&plain_transfer(b, value.ty(), memref.ty()))
        .build();
}
