//! Turns views of buffers into offsets and strides.

use super::{mixed_indices, reassociation};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, memref, pipeline};

pub static EXPAND_VIEWS: Pass = Pass {
    name: "matrix-expand-views",
    summary: "Turn views of buffers into offsets and strides",
    options: &[],
    body: PassBody::Pipeline(|_, _| Ok(pipeline![&SPELL_SPLITS, "expand-strided-metadata"])),
};

pub static SPELL_SPLITS: Pass = Pass {
    name: "matrix-spell-splits",
    summary: "Work out the strides where a dimension is split into several of dynamic size",
    options: &[],
    body: PassBody::Rewrite(spell_splits),
};

/// Upstream takes at most one size of a group to be dynamic, and crashes on a second.
fn spell_splits<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in module.find_all(memref::EXPAND_SHAPE) {
        let (groups, ty) = (reassociation(op).unwrap_or_default(), op.result().ty());
        let dynamic =
            |group: &Vec<usize>| group.iter().filter(|&&i| ty.shape()[i].is_none()).count();
        if groups.iter().map(dynamic).all(|count| count < 2) {
            continue;
        }
        b.move_before(op);
        let sizes = mixed_indices(b, op, "static_output_shape", op.operands()[1..].to_vec());
        let (offset, whole_strides) = b.strided_layout(op.operand(0));
        let mut strides = sizes.clone();
        for (group, mut stride) in groups.into_iter().zip(whole_strides) {
            for i in group.into_iter().rev() {
                (strides[i], stride) = (stride, stride * sizes[i]);
            }
        }
        let view = b.strided_view(op.operand(0), offset, &sizes, &strides);
        b.replace(op, &[b.cast(memref::CAST, view, ty)]);
    }
    Ok(())
}
