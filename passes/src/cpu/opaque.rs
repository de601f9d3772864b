//! Values that LLVM can't see through.

use matrix_dialects::{Builder, Index, Value, arith, llvm};

/// Keeps a number in a register. LLVM would operands a multiple of `vscale` out again on every trip.
pub fn opaque_index(number: Index<'_>) -> Index<'_> {
    let b = number.builder();
    match number.known() {
        Some(_) => number,
        None => b.index(b.cast(
            arith::INDEX_CAST,
            opaque_value(b, number.to_int(64)),
            b.index_type(),
        )),
    }
}

/// The same value, from no instruction. An address that goes through this is safe from LLVM's
/// strength reduction, which knows nothing of offsets in vector lengths.
pub fn opaque_value<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    llvm::inline_asm(b, &[value], b.string_attr(""), b.string_attr("=r,0")).value(value.ty())
}
