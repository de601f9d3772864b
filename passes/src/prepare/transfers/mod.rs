//! Steers vector transfers round upstream's rewrites that lose their masks and bounds.

mod indices;
mod masks;

pub use indices::{HIDE_INDICES, REVEAL_INDICES};
pub use masks::MASK_TRANSFERS;
