//! Finds the windows that row kernels slide, so that the contractions round them leave them alone.

use super::{footprint::Along, member::Member};
use crate::memory::{LoopNest, final_users};
use matrix_dialects::{Op, memref};

/// Whether an op slides a window over each channel by itself, as a depthwise convolution does.
pub fn is_sliding_window(op: Op) -> bool {
    Member::of(op).is_some_and(|it| it.image().is_some())
}

/// The copies that pad an image which a kernel can pad a channel at a time, as it slides a window over it.
pub fn padding_copies(module: Op<'_>) -> Vec<Op<'_>> {
    let mut copies = Vec::new();
    for member in module.walk().into_iter().filter_map(Member::of) {
        let Some(image) = member.image() else {
            continue;
        };
        let outermost = image.dimensions.iter().find(|it| **it != Along::Unit);
        if matches!(outermost, Some(Along::Whole(_))) {
            let fills_middle = |op: &Op| {
                LoopNest::of(*op).is_some_and(|nest| {
                    let middle = nest
                        .only_output()
                        .and_then(|it| it.memref.defined_by(memref::SUBVIEW));
                    nest.computation().is_empty()
                        && middle.is_some_and(|it| it.operand(0) == image.buffer)
                })
            };
            copies.extend(final_users(image.buffer).into_iter().filter(fills_middle));
        }
    }
    copies
}
