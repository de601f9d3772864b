//! Factors that are packed once and used many times: constants, and arguments marked for it.

mod argument;
mod constant;
mod panels;
mod source;

pub use argument::{PACKED_SUFFIX, PackedArguments};
pub use constant::{erase_unread_globals, new_constant, pack_constant, pack_scales};
pub use source::{is_finite, known_elements};

use super::{
    plan::PackedLayout,
    pointer::{Operand, Pointer},
};
use crate::contraction::Role;

impl PackedLayout {
    /// The packed factor, as `Tiling::stored` takes it: its batch strides count panels.
    fn packed_at<'c>(&self, origin: Pointer<'c>) -> Operand<'c> {
        let mut strides = vec![origin.b.index(0); self.dimensions.len()];
        let widest = self.plan.widest(self.side);
        let mut panels = self.padded(self.side.role(), widest) / widest;
        for (stride, &(role, size)) in strides.iter_mut().zip(&self.dimensions).rev() {
            if role == Role::Batch {
                *stride = origin.b.index(panels);
                panels *= size;
            }
        }
        Operand {
            origin,
            strides,
            has_one_panel: false,
        }
    }
}
