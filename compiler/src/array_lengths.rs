//! MLIR 22 has no op for `OpArrayLength`. The `spirv` dialect calls a stand-in function on the
//! buffer, and this puts the instruction in the call's place once the module is serialised.

use matrix_passes::llvm_to_spirv::ARRAY_LENGTH;
use rspirv::{
    binary::Assemble,
    dr::{Instruction, Operand},
    spirv::Op,
};
use std::collections::HashSet;

pub(crate) fn replace_stand_ins(binary: &[u8]) -> Result<Vec<u8>, String> {
    let mut module = rspirv::dr::load_bytes(binary).map_err(|error| error.to_string())?;
    let subject = |it: &Instruction| it.operands.first()?.id_ref_any();
    let names_stand_in = |it: &&Instruction| matches!(&it.operands[..], [_, Operand::LiteralString(name)] if name.starts_with(ARRAY_LENGTH));
    let stand_ins = module.debug_names.iter().filter(names_stand_in);
    let stand_ins: HashSet<_> = stand_ins.map(subject).collect();
    module
        .debug_names
        .retain(|it| !stand_ins.contains(&subject(it)));
    module
        .functions
        .retain(|it| !stand_ins.contains(&it.def_id()));
    for it in module.all_inst_iter_mut() {
        if let (Op::FunctionCall, [_, buffer]) = (it.class.opcode, &it.operands[..])
            && stand_ins.contains(&subject(it))
        {
            let operands = vec![buffer.clone(), Operand::LiteralBit32(0)];
            *it = Instruction::new(Op::ArrayLength, it.result_type, it.result_id, operands);
        }
    }
    Ok(module
        .assemble()
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect())
}
