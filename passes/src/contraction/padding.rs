//! Lets a convolution read its image from before it was padded with zeros.

use super::Side;
use crate::memory::{
    Access, Aliasing, LoopNest, Operand, Overlap, final_users, is_only_used_by, whole_dimensions,
};
use matrix_dialects::{Builder, DYNAMIC, LinearForm, Op, attr, memref};

/// A factor that was filled with zeros, and then had another memref copied into its middle.
#[derive(Clone)]
pub struct Padding<'c> {
    pub side: Side,
    /// The source, under subscripts that leave its bounds where the padding was.
    pub source: Access<'c>,
    pub copy: Op<'c>,
    fill: Op<'c>,
    /// The source's padded dimensions.
    dimensions: Vec<usize>,
}

impl<'c> Padding<'c> {
    /// `op` is the contraction, which reads `padded` and writes `sum`.
    pub fn of(
        op: Op<'c>,
        (side, padded): (Side, &Access<'c>),
        sum: &Access<'c>,
        aliasing: Aliasing,
    ) -> Option<Self> {
        padded.memref.defined_by(memref::ALLOC)?;
        let mut writers = final_users(padded.memref);
        writers.retain(|&it| !it.is(memref::DEALLOC) && aliasing.may_write(it, padded.memref));
        let (fill, copy) = match writers[..] {
            [x, y] | [y, x] if x.is_before(y) && y.is_before(op) => (x, y),
            _ => return None,
        };
        let (filling, copying) = (LoopNest::of(fill)?, LoopNest::of(copy)?);
        let (filled, middle) = (moved_to(&filling)?, moved_to(&copying)?);
        let filler = filling.body.yielded()[0];
        let filler = match filling.operand_of(filler) {
            Some(Operand::Scalar(scalar)) => *scalar,
            _ => filler,
        };
        let from = copying.operand_of(copying.body.yielded()[0])?.access()?;
        let window = middle.memref.defined_by(memref::SUBVIEW)?;
        let list = |name| window.attribute(name)?.integers();
        let (offsets, shape) = (list(attr::STATIC_OFFSETS)?, from.memref.ty().shape());
        let whole = whole_dimensions(window)?;
        let dimensions = Vec::from_iter((0..whole.len()).filter(|&i| !whole[i]));
        let is_static = |&i: &usize| offsets[i] != DYNAMIC && shape[i].is_some();
        let mut between = copy.following().take_while(|&it| it != op);
        let mut since_fill = fill.following().take_while(|&it| it != op);
        let holds = filled.memref == padded.memref
            && filler.is_zero()
            && window.operand(0) == padded.memref
            && list(attr::STATIC_STRIDES)?.iter().all(|&it| it == 1)
            && from.subscripts == middle.subscripts
            && shape.len() == offsets.len()
            && !dimensions.is_empty()
            && dimensions.iter().all(is_static)
            && !shape.contains(&Some(0))
            && aliasing.overlap(from.memref, sum.memref) == Overlap::Never
            && aliasing.overlap(from.memref, padded.memref) == Overlap::Never
            && !since_fill.any(|it| it != copy && aliasing.may_write(it, padded.memref))
            && !between.any(|it| aliasing.may_write(it, from.memref));
        if !holds {
            return None;
        }
        let mut subscripts = padded.subscripts.clone();
        (subscripts.iter_mut().zip(&offsets)).for_each(|(it, offset)| it.constant -= offset);
        Some(Self {
            side,
            source: Access {
                memref: from.memref,
                subscripts,
            },
            copy,
            fill,
            dimensions,
        })
    }

    /// Each subscript that may leave the source, with the size of its dimension.
    pub fn bounds(&self) -> impl Iterator<Item = (&LinearForm, i64)> {
        let shape = self.source.memref.ty().shape();
        let bound = move |&i: &usize| (&self.source.subscripts[i], shape[i].expect("it is static"));
        self.dimensions.iter().map(bound)
    }

    /// Erases the fill and the copy, if nothing reads what they write any more.
    pub fn erase_if_unread(&self, b: Builder<'c>) {
        let (ops, padded) = ([self.fill, self.copy], self.fill.operands().pop());
        if is_only_used_by(padded.expect("a fill has an output"), &ops) {
            ops.into_iter().for_each(|op| b.erase(op));
        }
    }
}

/// The output of a nest that sets each of its elements once, and computes nothing.
fn moved_to<'a, 'c>(nest: &'a LoopNest<'c>) -> Option<&'a Access<'c>> {
    let output = nest
        .only_output()
        .filter(|_| nest.computation().is_empty())?;
    (output.plain_loops()?.len() == nest.loops).then_some(output)
}
