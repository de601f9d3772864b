//! The byte order that a module is lowered for.

use crate::option;
use matrix_dialects::{Op, Options};
use matrix_runtime::machine::Architecture;

/// The option `big-endian` where it is given, or else what the module's triple or layout says.
pub fn is_big_endian(root: Op, options: &Options) -> bool {
    let stated = |name| root.ancestors().find_map(|op| op.attribute(name)?.string());
    let of_module = || match stated("llvm.target_triple").filter(|it| !it.is_empty()) {
        Some(triple) => Architecture::of_triple(&triple).is_some_and(|(_, it)| it.is_big_endian),
        None => stated("llvm.data_layout").is_some_and(|it| it.starts_with('E')),
    };
    options.get(option::BIG_ENDIAN).unwrap_or_else(of_module)
}
