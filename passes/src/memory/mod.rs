//! How linalg ops on buffers reach memory.

mod alias;
mod nest;
mod view;

pub use alias::{Aliasing, Overlap, VIEWS, final_users, is_only_used_by, underlying_buffer};
pub use nest::{Access, LoopNest, Operand, copy, fill, generic};
pub use view::{View, mixed_indices};
