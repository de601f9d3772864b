//! Spells out the sizes of a linalg result that upstream would get wrong.
//!
//! To allocate a tensor like it, upstream applies the result's subscripts to the loops' sizes. That
//! holds only where a subscript is one loop: a row that is reduced into, `(0, j)`, gets no elements.

use crate::structured::Structured;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Point, Value, tensor};

pub static SPELL_RESULT_SIZES: Pass = Pass {
    name: "matrix-spell-result-sizes",
    summary: "Give a linalg result its destination's sizes where its loops don't show them",
    options: &[],
    body: PassBody::Rewrite(spell_all),
};

fn spell_all<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for nest in root.walk().into_iter().filter_map(Structured::of) {
        for (result, (destination, subscripts)) in nest.op.results().into_iter().zip(nest.outputs())
        {
            let mut dimensions = result.ty().shape().into_iter().zip(subscripts);
            if dimensions.any(|(size, at)| size.is_none() && at.as_loop().is_none()) {
                b.move_to(Point::after(nest.op));
                slice_whole(b, result, *destination);
            }
        }
    }
    Ok(())
}

/// Has a tensor's users take a slice of it, with the sizes of another of its type.
fn slice_whole<'c>(b: Builder<'c>, tensor: Value<'c>, like: Value<'c>) {
    let (ty, uses) = (tensor.ty(), tensor.uses());
    let sizes = b.sizes(like).into_iter().filter(|it| it.known().is_none());
    let dynamic: Vec<_> = sizes.map(|it| it.value()).collect();
    let fixed: Vec<_> = ty.shape().iter().map(|it| it.unwrap_or(i64::MIN)).collect();
    let slice = tensor::extract_slice(
        b,
        tensor,
        &[],
        &dynamic,
        &[],
        b.i64_array_attr(&vec![0; ty.rank()]),
        b.i64_array_attr(&fixed),
        b.i64_array_attr(&vec![1; ty.rank()]),
    )
    .value(ty);
    uses.iter()
        .for_each(|at| at.op.set_operand(at.operand, slice));
}
