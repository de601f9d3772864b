//! One kernel of a module as a module of its own.
//!
//! A driver reads all of a module for each pipeline, and the validation layer counts all of its
//! workgroup memory against each.

use std::collections::{HashMap, HashSet};

use rspirv::binary::Assemble;
use rspirv::dr::{Instruction, Module, Operand};

/// The words of a module that holds the entry point of this name and only what it needs.
pub(crate) fn extract(module: &Module, kernel: &str) -> Option<Vec<u32>> {
    let name = Operand::LiteralString(kernel.into());
    let entry = module
        .entry_points
        .iter()
        .find(|x| x.operands.get(2) == Some(&name))?;
    let needed = needed_by(module, entry);
    let is_needed = |id: Option<u32>| id.is_none_or(|id| needed.contains(&id));
    let about_needed = |all: &[Instruction]| {
        let subject = |x: &Instruction| x.operands.first()?.id_ref_any();
        all.iter()
            .filter(|x| is_needed(subject(x)))
            .cloned()
            .collect()
    };
    let globals = module.types_global_values.iter();
    let functions = module.functions.iter();
    let part = Module {
        header: module.header.clone(),
        capabilities: module.capabilities.clone(),
        extensions: module.extensions.clone(),
        ext_inst_imports: module.ext_inst_imports.clone(),
        memory_model: module.memory_model.clone(),
        entry_points: vec![entry.clone()],
        execution_modes: about_needed(&module.execution_modes),
        debug_string_source: module.debug_string_source.clone(),
        debug_names: about_needed(&module.debug_names),
        annotations: about_needed(&module.annotations),
        types_global_values: globals
            .filter(|x| is_needed(x.result_id))
            .cloned()
            .collect(),
        functions: functions
            .filter(|x| is_needed(x.def_id()))
            .cloned()
            .collect(),
        ..Module::default()
    };
    Some(part.assemble())
}

fn needed_by(module: &Module, entry: &Instruction) -> HashSet<u32> {
    let globals = module.types_global_values.iter();
    let globals: HashMap<_, _> = globals.map(|x| (x.result_id, x)).collect();
    let functions: HashMap<_, _> = module.functions.iter().map(|x| (x.def_id(), x)).collect();
    let (mut needed, mut pending) = (HashSet::new(), vec![entry]);
    while let Some(instruction) = pending.pop() {
        let operands = instruction.operands.iter().filter_map(Operand::id_ref_any);
        for id in operands
            .chain(instruction.result_type)
            .chain(instruction.result_id)
        {
            if needed.insert(id) {
                pending.extend(globals.get(&Some(id)));
                pending.extend(
                    functions
                        .get(&Some(id))
                        .iter()
                        .flat_map(|x| x.all_inst_iter()),
                );
            }
        }
    }
    needed
}
