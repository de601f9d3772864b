//! Arm SME as people write it themselves: who owns ZA and streaming mode, tiles as values, and the
//! way to and from LLVM IR.

mod attributes;
mod calls;
mod ops;
mod ownership;
mod tiles;
mod toggles;
mod translate;

pub use attributes::{LLVM_NAMES, UPGRADE_ATTRIBUTES};
pub use attributes::{has_own_state, mark_kernel, mark_owner};
pub(crate) use attributes::{
    keep_only_interface, remove_attributes, shares_za, streams_locally, take_from_passthrough,
};
pub(crate) use ops::{has_scalable_rows, has_scalable_signature, is_scalable};
pub(crate) use ownership::ASSIGN_STATE;
pub use ownership::lends_za;
pub(crate) use tiles::LOWER_TILES;
pub use toggles::INSERT_ZA;
pub(crate) use toggles::undo_toggles;
pub use translate::{EXPORT, IMPORT};

use matrix_dialects::Pass;

pub(crate) static STEPS: &[&Pass] = &[
    &ASSIGN_STATE,
    &EXPORT,
    &IMPORT,
    &INSERT_ZA,
    &LOWER_TILES,
    &tiles::PREPARE_TILES,
];
