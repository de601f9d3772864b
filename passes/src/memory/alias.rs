//! Whether two memrefs can share memory.

use matrix_dialects::{Effect, Op, OpName, Value, attr, cf, func, memref, scf};

/// The ops whose first result shows the memory of their first operand.
pub const VIEWS: &[OpName] = &[
    memref::ASSUME_ALIGNMENT,
    memref::CAST,
    memref::COLLAPSE_SHAPE,
    memref::EXPAND_SHAPE,
    memref::EXTRACT_STRIDED_METADATA,
    memref::REINTERPRET_CAST,
    memref::SUBVIEW,
    memref::TRANSPOSE,
];

/// What a target's calling convention says about a function's buffer arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aliasing {
    /// They may overlap, and generated code can compare their addresses.
    CheckedAtRunTime,
    /// Each is a buffer of its own.
    Distinct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Never,
    Possible,
}

#[derive(PartialEq)]
enum Origin {
    Allocation,
    Global(Option<String>),
    Argument { noalias: bool },
    Unknown,
}

/// The memref of which this one is a view, or itself.
pub fn underlying_buffer(mut memref: Value) -> Value {
    while let Some(view) = memref.definition().filter(|op| op.is_any(VIEWS)) {
        if !view.operand(0).ty().is_memref() {
            break;
        }
        memref = view.operand(0);
    }
    memref
}

/// What keeps earlier work from being put off until after an op. An assertion doesn't, since a
/// call that fails leaves its buffers unspecified.
pub fn effects(op: Op<'_>) -> Vec<Effect<'_>> {
    let all = op.effects();
    match op.name() {
        cf::ASSERT => Vec::new(),
        scf::FOR | scf::IF if all.iter().any(|it| it.buffer.is_none()) => {
            let inner = op.regions().into_iter().flatten().flat_map(|it| it.ops());
            inner.flat_map(effects).collect()
        }
        _ => all,
    }
}

fn origin(buffer: Value) -> Origin {
    let Some(op) = buffer.definition() else {
        let function = buffer.block().parent();
        if !function.is(func::FUNC) || function.body() != Some(buffer.block()) {
            return Origin::Unknown;
        }
        let noalias = function.argument_attribute(buffer.position(), "llvm.noalias");
        return Origin::Argument {
            noalias: noalias.is_some(),
        };
    };
    match op.name() {
        memref::ALLOC | memref::ALLOCA => Origin::Allocation,
        memref::GET_GLOBAL => Origin::Global(op.attribute(attr::NAME).and_then(|n| n.string())),
        _ => Origin::Unknown,
    }
}

impl Aliasing {
    pub fn overlap(self, first: Value, second: Value) -> Overlap {
        use Origin::*;
        let (first, second) = (underlying_buffer(first), underlying_buffer(second));
        let distinct = match (origin(first), origin(second)) {
            _ if first == second => false,
            (Unknown, _) | (_, Unknown) => false,
            (Global(first), Global(second)) => first != second,
            (Allocation, _) | (_, Allocation) => true,
            (Argument { noalias: true }, _) | (_, Argument { noalias: true }) => true,
            _ => self == Self::Distinct,
        };
        match distinct {
            true => Overlap::Never,
            false => Overlap::Possible,
        }
    }

    /// Whether `op` may write to a memref or, with `reads` set, read it.
    pub fn touches(self, op: Op, memref: Value, reads: bool) -> bool {
        effects(op).iter().any(|effect| {
            let hits = |buffer| self.overlap(buffer, memref) == Overlap::Possible;
            (effect.writes || reads) && effect.buffer.is_none_or(hits)
        })
    }

    pub fn may_write(self, op: Op, memref: Value) -> bool {
        self.touches(op, memref, false)
    }
}
