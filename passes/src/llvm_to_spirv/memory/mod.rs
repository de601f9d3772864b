//! Pointers and what they point into.
//!
//! SPIR-V for Vulkan has no pointer arithmetic and no casts. So each buffer, global and `alloca`
//! becomes a variable that is an array of one type, its *cell*, and a pointer becomes a variable's
//! number with an offset in bytes. An access covers a whole number of cells.

mod address;
mod binding;
mod block;
pub(super) mod cells;
mod granules;
pub(super) mod length;
pub(super) mod steps;
mod survey;
mod variable;

pub(super) use address::{Address, Offset};
pub(super) use binding::Binding;
pub use binding::{GET_POINTER, HANDLE_FROM_BINDING};
pub use length::ARRAY_LENGTH;
pub(super) use variable::Variable;

use super::{BoundBuffer, PushConstant, refuse};
use crate::spirv::emit::Lowered;
use granules::Granules;
use matrix_dialects::{Builder, Failed, Op, OpName, Value, llvm, spirv::Storage};
use matrix_runtime::plan::Slot;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use survey::{Origin, Survey};

/// All the memory that the functions of a module can reach, by number.
pub(super) struct Memories<'c> {
    /// `None` for a null pointer, and for what is never accessed.
    variables: Vec<Option<Variable<'c>>>,
    /// The memories that each pointer or handle can point into.
    targets: HashMap<Value<'c>, BTreeSet<usize>>,
    pub granules: Granules<'c>,
}

impl<'c> Memories<'c> {
    /// Declares the module's variables at the insertion point, buffers in the order of their bindings.
    pub fn declare(b: Builder<'c>, root: Op<'c>, functions: &[Op<'c>]) -> Result<Self, Failed> {
        let Survey {
            memories,
            targets,
            granules,
            ..
        } = Survey::of(root, functions)?;
        let mut order: Vec<_> = (0..memories.len()).collect();
        order.sort_by_key(|&id| memories[id].origin.slot());
        let mut variables = vec![None; memories.len()];
        for id in order {
            let memory = &memories[id];
            if memory.origin == Origin::Null
                || (memory.usage.is_none() && !memory.origin.is_interface())
            {
                continue;
            }
            b.set_location(memory.source.location());
            let variable =
                Variable::declare(b, memory).map_err(|why| refuse(memory.blamed(), why))?;
            variables[id] = Some(variable);
        }
        let memories = Self {
            variables,
            targets,
            granules,
        };
        for &function in functions {
            memories.mark_aliases(b, function);
        }
        Ok(memories)
    }

    pub fn targets(&self, pointer: Value<'c>) -> &BTreeSet<usize> {
        static NONE: BTreeSet<usize> = BTreeSet::new();
        self.targets.get(&pointer).unwrap_or(&NONE)
    }

    pub fn variable(&self, id: usize) -> Option<&Variable<'c>> {
        self.variables[id].as_ref()
    }

    /// The variable that a parameter, an `alloca` or a global's address stands for.
    pub fn only_target(&self, pointer: Value<'c>) -> Option<(usize, &Variable<'c>)> {
        let &id = self.targets(pointer).first()?;
        Some((id, self.variable(id)?))
    }

    pub fn buffers_of(&self, function: Op<'c>) -> Lowered<Vec<BoundBuffer>> {
        let buffer = |(slot, views): (Slot, Vec<&Variable>)| {
            if views.iter().any(|view| view.storage != views[0].storage) {
                let Slot { set, binding } = slot;
                return Err(format!(
                    "a constant buffer and a structured buffer both have set {set} and binding {binding}; in Vulkan the b, t and u registers share their numbers"
                ));
            }
            Ok(BoundBuffer {
                slot,
                element: views[0].host_element(),
                is_written: views.iter().any(|view| view.is_written()),
                constant_bytes: views.iter().filter_map(|view| view.constant_bytes()).max(),
            })
        };
        self.views_of(function).into_iter().map(buffer).collect()
    }

    pub fn push_constants_of(&self, function: Op<'c>) -> Lowered<Vec<PushConstant>> {
        let mut globals = self.variables_from(function, llvm::MLIR_ADDRESSOF);
        globals.retain(|variable| variable.storage == Storage::PushConstant);
        match globals[..] {
            [] => Ok(Vec::new()),
            [only] => only.pushed_scalars(),
            _ => Err("an entry point may use only one block of push constants".into()),
        }
    }

    /// What the results of a function's ops of one kind point into.
    fn variables_from(&self, function: Op<'c>, op_name: OpName) -> Vec<&Variable<'c>> {
        let results = function.find_all(op_name).into_iter().flat_map(Op::results);
        let ids: BTreeSet<_> = results.flat_map(|result| self.targets(result)).collect();
        ids.into_iter()
            .filter_map(|&id| self.variable(id))
            .collect()
    }

    /// Whether a barrier has buffers to order: whether a function may read or overwrite what it wrote.
    pub fn exchanges_through_buffers(&self, function: Op<'c>) -> bool {
        self.views_of(function).values().any(|views| {
            views.iter().any(|view| view.is_written())
                && views.iter().map(|view| view.accesses()).sum::<usize>() > 1
        })
    }

    /// Handles of different types to one binding are different variables.
    fn views_of(&self, function: Op<'c>) -> BTreeMap<Slot, Vec<&Variable<'c>>> {
        let mut views = BTreeMap::<_, Vec<_>>::new();
        for variable in self.variables_from(function, llvm::CALL_INTRINSIC) {
            if let Some(slot) = variable.slot() {
                views.entry(slot).or_default().push(variable);
            }
        }
        views
    }

    fn mark_aliases(&self, b: Builder<'c>, function: Op<'c>) {
        for views in self.views_of(function).values() {
            if views.len() > 1 && views.iter().any(|view| view.is_written()) {
                views.iter().for_each(|view| view.mark_aliased(b));
            }
        }
    }
}
