//! How linalg ops on buffers reach memory.

mod alias;
mod expand;
mod nest;
mod transfer;
mod uses;
mod view;

pub use alias::{Aliasing, Overlap, VIEWS, effects, underlying_buffer};
pub use expand::{EXPAND_VIEWS, SPELL_SPLITS};
pub use nest::{Access, LoopNest, Operand, copy, fill, generic};
pub use transfer::TransferOperands;
pub use uses::{final_users, is_only_used_at, is_only_used_by, is_read_from};
pub use view::{
    PACKED_MARK, View, constant, descriptor_type, is_marked_packed, mixed_indices, reassociation,
    whole_dimensions,
};
