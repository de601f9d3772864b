//! Gives wide integer weights their bytes back. Upstream folds the extension of a constant, after
//! which its product would miss the 8-bit instructions.

use super::inline::is_map;
use crate::structured::{Structured, generic};
use matrix_dialects::{Builder, Op, Subscript, Value, tensor};

pub fn narrow_weights<'c>(b: Builder<'c>, module: Op<'c>) {
    let products = module.walk().into_iter().filter_map(Structured::of);
    for product in
        products.filter(|it| it.multiply_add().is_some() && !it.reduced_loops().is_empty())
    {
        // Such a map takes a zero point off.
        let maps = product
            .inputs()
            .iter()
            .filter_map(|(it, _)| Structured::of(it.definition()?));
        for reader in maps.filter(is_map).chain([product.clone()]) {
            for (position, (input, _)) in reader.inputs().iter().enumerate() {
                b.move_before(reader.op);
                if let Some(extended) = as_extended_bytes(b, *input) {
                    reader.op.set_operand(position, extended);
                }
            }
        }
    }
}

fn as_extended_bytes<'c>(b: Builder<'c>, tensor: Value<'c>) -> Option<Value<'c>> {
    let (ty, byte) = (tensor.ty(), b.int_type(8));
    (ty.is_plain_tensor() && ty.rank() > 1 && ty.element() == b.int_type(32)).then_some(())?;
    let storage = tensor
        .constant()?
        .dense_storage()
        .filter(|it| it.len() > 4)?;
    let numbers = || {
        storage
            .as_chunks()
            .0
            .iter()
            .map(|&it| i32::from_ne_bytes(it))
    };
    let signed = numbers().all(|it| i8::try_from(it).is_ok());
    (signed || numbers().all(|it| u8::try_from(it).is_ok())).then_some(())?;
    let bytes = Vec::from_iter(numbers().map(|it| it as u8));
    let narrow = b.constant(b.dense_attr(byte.tensor(&ty.vector_shape()), &bytes));
    let each = Vec::from_iter((0..ty.rank()).map(Subscript::Loop));
    let operands = [narrow, tensor::empty(b, &[]).value(ty)].map(|it| (it, each.clone()));
    let extend = |it: &[Value<'c>]| vec![b.resize(it[0], ty.element(), signed)];
    Some(generic(b, ty.rank(), &operands, 1, extend).result())
}
