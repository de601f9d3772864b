//! Finds what each pointer can point into, and how each memory is accessed.

use super::{
    binding::{Binding, GET_POINTER, HANDLE_FROM_BINDING},
    granules::{Granules, WIDEST},
};
use crate::{
    llvm_to_spirv::{
        branches::edges,
        intrinsics::{LOAD, STORE, called, is_overload},
        matrix::Matrix,
        refuse,
        types::{Layout, is_address},
    },
    spirv::emit::Lowered,
};
use matrix_dialects::{Failed, Op, Type, Use, Value, attr, llvm};
use matrix_runtime::plan::Slot;
use std::collections::{BTreeSet, HashMap};

/// What makes a memory the one that it is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin<'c> {
    Null,
    Buffer(Binding<'c>),
    Global(Op<'c>),
    Alloca(Op<'c>),
    Parameter(Value<'c>),
}

pub(super) struct Memory<'c> {
    pub origin: Origin<'c>,
    /// The first op that names it.
    pub source: Op<'c>,
    pub usage: Option<Usage<'c>>,
}

/// What the accesses to one memory have in common.
#[derive(Clone, Copy)]
pub(super) struct Usage<'c> {
    pub first: Op<'c>,
    /// The lane of the first access, if it has a type.
    pub lane: Option<Type<'c>>,
    /// The start and the size of every access are multiples of this many bytes.
    pub granule: u64,
    pub is_written: bool,
    pub accesses: usize,
}

#[derive(Default)]
pub(super) struct Survey<'c> {
    pub memories: Vec<Memory<'c>>,
    pub targets: HashMap<Value<'c>, BTreeSet<usize>>,
    pub granules: Granules<'c>,
    numbers: HashMap<Origin<'c>, usize>,
}

impl<'c> Survey<'c> {
    pub fn of(root: Op<'c>, functions: &[Op<'c>]) -> Result<Self, Failed> {
        let globals = root.find_all(llvm::MLIR_GLOBAL).into_iter();
        let globals = globals
            .filter_map(|op| Some((op.symbol_name()?, op)))
            .collect();
        let mut survey = Self::default();
        for &function in functions {
            let parameters = function
                .body()
                .map(|body| body.arguments())
                .unwrap_or_default();
            for parameter in parameters
                .into_iter()
                .filter(|value| is_address(value.ty()))
            {
                survey.follow(parameter, Origin::Parameter(parameter), function)?;
            }
            let ops = function.walk();
            for &op in &ops {
                if let Some(origin) = Origin::of(op, &globals).map_err(|why| refuse(op, why))? {
                    survey.follow(op.result(), origin, op)?;
                }
            }
            for &op in &ops {
                survey.note_accesses(op).map_err(|why| refuse(op, why))?;
            }
        }
        Ok(survey)
    }

    /// Marks every pointer that comes from `pointer`.
    fn follow(
        &mut self,
        pointer: Value<'c>,
        origin: Origin<'c>,
        source: Op<'c>,
    ) -> Result<(), Failed> {
        let id = *self.numbers.entry(origin).or_insert_with(|| {
            self.memories.push(Memory {
                origin,
                source,
                usage: None,
            });
            self.memories.len() - 1
        });
        let is_late_alloca =
            source.is(llvm::ALLOCA) && source.block() != source.parent().and_then(Op::body);
        let mut pending = vec![(pointer, None)];
        while let Some((pointer, made_from)) = pending.pop() {
            let is_new = self.targets.entry(pointer).or_default().insert(id);
            if !self.granules.lower(pointer, made_from) && !is_new {
                continue;
            }
            // In a loop it is new memory each time, and a phi could hold on to the old.
            if is_late_alloca && pointer.definition().is_none() {
                return Err(refuse(
                    source,
                    "an alloca whose address reaches a phi must be in the entry block",
                ));
            }
            pending.extend(
                pointer
                    .uses()
                    .into_iter()
                    .flat_map(|user| derived(pointer, user))
                    .map(|next| (next, Some(pointer))),
            );
        }
        Ok(())
    }

    fn note_accesses(&mut self, op: Op<'c>) -> Lowered<()> {
        let Self {
            memories,
            targets,
            granules,
            ..
        } = self;
        let mut note = |pointer, lane, granule, is_written| {
            note_usage(
                memories,
                targets.get(&pointer),
                Usage {
                    first: op,
                    lane,
                    granule,
                    is_written,
                    accesses: 1,
                },
            )
        };
        match op.name() {
            llvm::LOAD | llvm::STORE => {
                let is_store = op.is(llvm::STORE);
                let ty = if is_store { op.operand(0) } else { op.result() }.ty();
                let alignment = op
                    .attribute(attr::ALIGNMENT)
                    .and_then(|bytes| bytes.integer());
                let runs = Layout::of(ty)?.runs()?;
                let bounds = runs.iter().map(|(offset, run)| offset | run.stored_bytes());
                let pointer = op.operand(is_store.into());
                let granule = granules.of_access(
                    pointer,
                    alignment.unwrap_or(0) as u64,
                    bounds.fold(0, |all, bound| all | bound),
                );
                let lane = runs.first().map(|(_, run)| run.lane);
                note(pointer, lane, granule, is_store);
            }
            llvm::INTR_MEMSET => note(op.operand(0), None, granules.of_transfer(op), true),
            llvm::INTR_MEMCPY | llvm::INTR_MEMMOVE => {
                note(op.operand(0), None, granules.of_transfer(op), true);
                note(op.operand(1), None, granules.of_transfer(op), false);
            }
            _ => {
                let Some((name, arguments)) = called(op) else {
                    return Ok(());
                };
                let matrix = match (&op.results()[..], &arguments[..]) {
                    ([matrix], [_, ..]) if is_overload(&name, LOAD) => matrix.ty(),
                    (_, [_, matrix, ..]) if is_overload(&name, STORE) => matrix.ty(),
                    _ => return Ok(()),
                };
                // A matrix may be loaded through a pointer to any scalar, so it leaves the cell as it is.
                note(
                    arguments[0],
                    Some(Matrix::of(matrix)?.element),
                    WIDEST,
                    is_overload(&name, STORE),
                );
            }
        }
        Ok(())
    }
}

fn note_usage<'c>(
    memories: &mut [Memory<'c>],
    targets: Option<&BTreeSet<usize>>,
    access: Usage<'c>,
) {
    for &id in targets.into_iter().flatten() {
        let usage = memories[id].usage.get_or_insert(Usage {
            accesses: 0,
            ..access
        });
        usage.granule = usage.granule.min(access.granule);
        usage.is_written |= access.is_written;
        usage.accesses += 1;
    }
}

impl<'c> Memory<'c> {
    /// The op at which to report a fault.
    pub fn blamed(&self) -> Op<'c> {
        match (self.origin, self.usage) {
            (Origin::Global(_), Some(usage)) => usage.first,
            _ => self.source,
        }
    }
}

impl<'c> Origin<'c> {
    fn of(op: Op<'c>, globals: &HashMap<String, Op<'c>>) -> Lowered<Option<Self>> {
        Ok(Some(match (op.name(), called(op)) {
            (llvm::ALLOCA, _) => Self::Alloca(op),
            (llvm::MLIR_ZERO, _) if is_address(op.result().ty()) => Self::Null,
            (llvm::MLIR_ADDRESSOF, _) => {
                let name = op
                    .attribute(attr::GLOBAL_NAME)
                    .and_then(|name| name.string());
                let global = name.and_then(|name| globals.get(&name));
                Self::Global(
                    *global.ok_or("the address of a function or an alias is not supported")?,
                )
            }
            (_, Some((name, arguments))) if is_overload(&name, HANDLE_FROM_BINDING) => {
                Self::Buffer(Binding::of(op.result().ty(), &arguments)?)
            }
            _ => return Ok(None),
        }))
    }

    pub fn slot(self) -> Option<Slot> {
        match self {
            Self::Buffer(Binding { set, binding, .. }) => Some(Slot { set, binding }),
            _ => None,
        }
    }

    /// Whether callers see it, so that it stays even if it is never accessed.
    pub fn is_interface(self) -> bool {
        matches!(self, Self::Buffer(_) | Self::Parameter(_))
    }
}

/// The pointers that one use makes of `pointer`.
fn derived<'c>(pointer: Value<'c>, Use { op, .. }: Use<'c>) -> Vec<Value<'c>> {
    let is_derived = match called(op) {
        Some((name, _)) => is_overload(&name, GET_POINTER),
        None => op.is_any(&[
            llvm::GETELEMENTPTR,
            llvm::ADDRSPACECAST,
            llvm::BITCAST,
            llvm::FREEZE,
            llvm::SELECT,
        ]),
    };
    if is_derived {
        return op.results();
    }
    let passed = edges(op)
        .into_iter()
        .flat_map(|(block, values)| block.arguments().into_iter().zip(values));
    passed
        .filter(|&(_, value)| value == pointer)
        .map(|(argument, _)| argument)
        .collect()
}
