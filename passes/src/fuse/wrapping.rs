//! An integer sum that is only ever truncated is taken in the narrower type, where it wraps alike.
//! ONNX's `MatMulInteger` arrives as `i32 × i32 → i64`, which no engine has.

use super::{readers, sizes::size};
use crate::{
    structured::unextended,
    structured::{Structured, generic},
};
use matrix_dialects::{Builder, Op, Subscript, Type, Value, arith, tensor};

pub fn narrow_sums<'c>(b: Builder<'c>, module: Op<'c>) {
    for sum in module.walk().into_iter().filter_map(Structured::of) {
        narrow(b, &sum);
    }
}

/// The widest type that a tensor's readers keep of its elements, if each only truncates them.
fn kept_type(tensor: Value<'_>) -> Option<Type<'_>> {
    let mut types = Vec::new();
    for reader in readers(tensor) {
        let reader = Structured::of(reader)?;
        let position = reader
            .inputs()
            .iter()
            .position(|(input, _)| *input == tensor)?;
        let truncation = reader.body.arguments()[position].only_use()?.op;
        let is_read_once = reader
            .operands
            .iter()
            .filter(|(it, _)| super::unviewed(*it) == tensor)
            .count()
            == 1;
        types.push(
            (is_read_once && truncation.is(arith::TRUNCI)).then(|| truncation.result().ty())?,
        );
    }
    types.into_iter().max_by_key(|it| it.bits())
}

fn narrow<'c>(b: Builder<'c>, sum: &Structured<'c>) -> Option<()> {
    let ([wide], [(start, subscripts)]) = (&sum.op.results()[..], sum.outputs()) else {
        return None;
    };
    let product = sum
        .multiply_add()
        .filter(|it| !it.subtracts && wide.ty().element().bits() == Some(64))?;
    let factors = product.factors.map(unextended);
    let is_input = |(it, _): &(Value, bool)| {
        it.definition().is_none() && it.block() == sum.body && it.position() < sum.input_count()
    };
    kept_type(*wide)
        .filter(|it| it.bits() <= Some(32) && factors.iter().all(is_input) && sum.is_movable())?;

    b.move_before(sum.op);
    let (word, rank) = (b.int_type(32), wide.ty().rank());
    let each = Vec::from_iter((0..rank).map(Subscript::Loop));
    let sizes = Vec::from_iter((0..rank).map(|i| size(b, *start, i)));
    let resized = |from: Value<'c>, element: Type<'c>| {
        let empty = b.cast(
            tensor::CAST,
            b.empty_tensor(element, &sizes),
            element.tensor_of(&from.ty().shape()),
        );
        let operands = [from, empty].map(|it| (it, each.clone()));
        generic(b, rank, &operands, 1, |it| {
            vec![b.resize(it[0], element, true)]
        })
        .result()
    };
    let operands = [sum.inputs(), &[(resized(*start, word), subscripts.clone())]].concat();
    let narrow = generic(b, sum.extents.len(), &operands, 1, |elements| {
        let [x, y] = factors.map(|(it, signed)| b.resize(elements[it.position()], word, signed));
        vec![b.add(elements[sum.input_count()], b.mul(x, y))]
    });
    b.replace(sum.op, &[resized(narrow.result(), wide.ty().element())]);
    Some(())
}
