//! An integer narrower than a byte has a byte to itself in memory. LLVM would pack a vector of
//! them, and take the unused bits of a single one to be zero.

use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, Value, builtin, memref, vector,
};

pub static WIDEN_TO_BYTES: Pass = Pass {
    name: "matrix-widen-to-bytes",
    summary: "Access buffers of integers narrower than a byte as buffers of bytes",
    options: &[],
    body: PassBody::Rewrite(widen),
};

/// Which operand of an access holds elements of the buffer.
fn element_operand(op: Op) -> Option<Option<usize>> {
    match op.name() {
        memref::LOAD | vector::LOAD => Some(None),
        memref::STORE | vector::STORE | vector::TRANSFER_WRITE => Some(Some(0)),
        vector::TRANSFER_READ => Some(Some(1 + op.operand(0).ty().rank())),
        vector::MASKEDLOAD
        | vector::MASKEDSTORE
        | vector::EXPANDLOAD
        | vector::COMPRESSSTORE
        | vector::GATHER
        | vector::SCATTER => Some(Some(op.operands().len() - 1)),
        _ => None,
    }
}

fn is_narrow_buffer(value: &Value) -> bool {
    let element = value.ty().element();
    value.ty().is_memref() && element.is_signless_integer() && element.bits() < Some(8)
}

fn widen<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let byte = b.int_type(8);
    for op in root.walk() {
        let Some(element_operand) = element_operand(op) else {
            continue;
        };
        let Some(position) = op.operands().iter().position(is_narrow_buffer) else {
            continue;
        };
        let buffer = op.operand(position);
        let narrow = buffer.ty().element();
        b.move_before(op);
        // Both have the same descriptor, so the cast disappears on the way to LLVM.
        let bytes = buffer.ty().memref_of(byte);
        op.set_operand(
            position,
            b.cast(builtin::UNREALIZED_CONVERSION_CAST, buffer, bytes),
        );
        if let Some(index) = element_operand {
            op.set_operand(
                index,
                b.resize(op.operand(index), byte, narrow.bits() > Some(1)),
            );
        }
        for result in op.results() {
            b.move_to(Point::after(op));
            result.retype(result.ty().with_element(byte), || {
                b.resize(result, narrow, false)
            });
        }
    }
    Ok(())
}
