//! What a single op asks of ZA and of streaming mode.

use matrix_dialects::{Op, OpName, Type, arm_sme, attr, llvm, vector};

pub(super) const ENABLE: OpName = arm_sme::INTR_ZA_ENABLE;
pub(super) const DISABLE: OpName = arm_sme::INTR_ZA_DISABLE;

/// Ops and intrinsics that work with ZA off and in either mode.
const STATELESS: [&str; 5] = [
    "streaming_vl",
    "cnts",
    "get.tpidr2",
    "set.tpidr2",
    "in.streaming.mode",
];

/// Ops and intrinsics that leave ZA as it is.
const READING: [&str; 5] = ["st1", "str", "read.", "tile_store", "store_tile_slice"];

/// Those that need ZA on, but work in either mode.
const IN_EITHER_MODE: [&str; 6] = ["zero", "ldr", "str", "zero.zt", "ldr.zt", "str.zt"];

/// The name of an SME op or intrinsic, without its prefix.
pub(super) fn mnemonic(op: Op) -> Option<String> {
    let name = op.instruction_name();
    let prefixes = ["arm_sme.intr.", "arm_sme.", "llvm.aarch64.sme."];
    prefixes
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .map(str::to_owned)
}

pub(super) fn is_toggle(op: Op) -> bool {
    op.is(ENABLE) || op.is(DISABLE)
}

pub(super) fn is_tile(ty: Type) -> bool {
    ty.scalable_dimensions() > 1
}

fn types(op: Op) -> impl Iterator<Item = Type> {
    op.operands()
        .into_iter()
        .chain(op.defined_values())
        .map(|value| value.ty())
}

/// Whether it takes or makes tiles as values, for which the allocator finds room in ZA.
pub(crate) fn handles_tiles(op: Op) -> bool {
    types(op).any(is_tile)
}

/// Whether it has a scalable vector of more than one dimension, be that a tile or not.
pub(crate) fn has_scalable_rows(op: Op) -> bool {
    types(op).any(|ty| ty.is_scalable() && ty.rank() > 1)
}

/// Whether it reads or writes ZA.
pub(super) fn uses_za(op: Op) -> bool {
    let is_stateful = |name: String| !STATELESS.iter().any(|it| name.starts_with(it));
    (mnemonic(op).is_some_and(is_stateful) && !is_toggle(op)) || handles_tiles(op)
}

pub(super) fn uses_za_in_streaming_mode(op: Op) -> bool {
    uses_za(op)
        && (handles_tiles(op) || !mnemonic(op).is_some_and(|name| IN_EITHER_MODE.contains(&&*name)))
}

pub(super) fn writes_za(op: Op) -> bool {
    uses_za(op) && !mnemonic(op).is_some_and(|name| READING.iter().any(|it| name.starts_with(it)))
}

/// Whether it depends on the vector length.
pub(crate) fn is_scalable(op: Op) -> bool {
    matches!(op.name(), vector::VSCALE | llvm::INTR_VSCALE)
        || op.instruction_name().starts_with("llvm.aarch64.sve.")
        || types(op).any(|ty| ty.is_scalable() || ty.element().is_scalable())
        || op
            .attribute(attr::ELEM_TYPE)
            .and_then(|it| it.ty())
            .is_some_and(Type::is_scalable)
}

pub(crate) fn has_scalable_signature(function: Op) -> bool {
    function
        .signature_types()
        .into_iter()
        .any(Type::is_scalable)
}
