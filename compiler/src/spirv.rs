//! SPIR-V binaries and their assembly.

use crate::array_lengths;
use matrix_dialects::{Failed, Op, attr, melior::ir::Module, spirv};
use matrix_passes::llvm_to_spirv::ARRAY_LENGTH;
use rspirv::binary::Disassemble;

/// The binary form of the one `spirv.module` in `module`. A failure is reported as a diagnostic.
pub fn serialize(module: &Module) -> Result<Vec<u8>, Failed> {
    let root = Op::of_module(module);
    match root.find_all(spirv::MODULE)[..] {
        [only] if only.attribute(attr::VCE_TRIPLE).is_none() => Err(only
            .error("the module declares no capabilities; --spirv-deduce-requirements adds them")),
        [only] => {
            let binary = matrix_dialects::spirv::serialize(only)?;
            let mut names = only
                .find_all(spirv::FUNC)
                .into_iter()
                .filter_map(Op::symbol_name);
            match names.any(|name| name.starts_with(ARRAY_LENGTH)) {
                true => array_lengths::replace_stand_ins(&binary).map_err(|why| only.error(why)),
                false => Ok(binary),
            }
        }
        [] => Err(root.error("there is no spirv.module to serialise")),
        [_, second, ..] => Err(second.error("only one spirv.module can be serialised at a time")),
    }
}

/// A binary as the text that `spirv-as` reads.
pub fn disassemble(binary: &[u8]) -> Result<String, String> {
    let module = rspirv::dr::load_bytes(binary)
        .map_err(|error| format!("cannot disassemble the SPIR-V: {error}"))?;
    Ok(module.disassemble() + "\n")
}
