//! The variables that a function starts with, and their first contents.

use super::Function;
use crate::{
    llvm_to_spirv::{
        builtins::LOCAL_INDEX,
        memory::{
            Offset,
            cells::{Cells, store_value},
        },
        types::Run,
        values::{self, Lanes},
    },
    spirv::emit::{Emit, Lowered},
};
use matrix_dialects::{Attribute, Op, Value, attr, llvm, spirv, spirv::Storage};
use std::collections::HashMap;

impl<'c> Function<'_, 'c> {
    /// Gives this function its copy of an `alloca` or a global, with the contents that it starts with.
    pub fn instantiate(&mut self, pointer: Value<'c>) -> Lowered<()> {
        let b = self.b;
        let Some((id, variable)) = self.shared.memories.only_target(pointer) else {
            return Ok(());
        };
        if self.bases.contains_key(&id) {
            return Ok(());
        }
        let variable = &variable.clone();
        let base = match variable.global {
            Some(global) => b.address_of(global),
            None => b.variable(variable.contents(b)?),
        };
        self.bases.insert(id, base);
        let Some(global) = variable.llvm_global() else {
            return Ok(());
        };
        let (cells, name) = (
            Cells {
                b,
                variable,
                base,
                is_volatile: false,
            },
            global.symbol_name().unwrap_or_default(),
        );
        let contents = Contents::of(global);
        let is_shared = variable.storage == Storage::Workgroup;
        let outlives_call = if is_shared {
            contents != Contents::Undefined
        } else {
            variable.is_written()
        };
        if outlives_call && self.entry.is_none() {
            return Err(format!("@{name} needs an entry point to initialise it"));
        }
        match contents {
            Contents::Undefined => Ok(()),
            // Clang gives every `groupshared` array zeros, so the whole workgroup shares that work.
            Contents::Zero if is_shared && let Some(entry) = self.entry => {
                let invocations = entry
                    .workgroup_size
                    .iter()
                    .fold(1, |all, &size| u64::saturating_mul(all, size.into()));
                let own = self.shared.builtins.scalar(b, LOCAL_INDEX);
                fill_with_zeros(&cells, own, invocations.min(variable.cell_count()))?;
                b.workgroup_barrier();
                Ok(())
            }
            _ if is_shared => {
                let is_first = b.test(
                    spirv::I_EQUAL,
                    &[self.shared.builtins.scalar(b, LOCAL_INDEX), b.word(0)],
                );
                b.only_if(is_first, || initialise(&cells, global, contents))?;
                b.workgroup_barrier();
                Ok(())
            }
            _ => initialise(&cells, global, contents),
        }
    }
}

/// What a global holds at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Undefined,
    Zero,
    Other,
}

impl Contents {
    fn of(global: Op) -> Self {
        if let Some(value) = global.attribute(attr::VALUE) {
            let value = value.splat().unwrap_or(value);
            let is_zero = value.integer() == Some(0) || value.float().map(f64::to_bits) == Some(0);
            return if is_zero { Self::Zero } else { Self::Other };
        }
        let value = global
            .body()
            .and_then(|body| body.yielded().first()?.definition());
        match value.map(Op::name) {
            None | Some(llvm::MLIR_UNDEF | llvm::MLIR_POISON) => Self::Undefined,
            Some(llvm::MLIR_ZERO) => Self::Zero,
            Some(_) => Self::Other,
        }
    }
}

/// Clears the cell with the number `first`, and each `step`th after it.
fn fill_with_zeros<'c>(cells: &Cells<'_, 'c>, first: Value<'c>, step: u64) -> Lowered<()> {
    let (b, variable) = (cells.b, cells.variable);
    let (lane, total) = (variable.cell, variable.cell_count());
    let zero = values::zeros(b, lane)?;
    b.count_to(b.word(total.div_ceil(step) as i64), |round| {
        let index = b.apply(
            spirv::I_ADD,
            &[b.apply(spirv::I_MUL, &[round, b.word(step as i64)]), first],
        );
        let offset = Offset::default().plus_scaled(b, index, variable.cell_bytes());
        b.only_if(
            b.test(spirv::U_LESS_THAN, &[index, b.word(total as i64)]),
            || cells.store(offset, Run { lane, count: 1 }, &zero),
        )
    })
}

fn initialise<'c>(cells: &Cells<'_, 'c>, global: Op<'c>, contents: Contents) -> Lowered<()> {
    let b = cells.b;
    if contents == Contents::Zero {
        return fill_with_zeros(cells, b.word(0), 1);
    }
    let ty = global
        .attribute(attr::GLOBAL_TYPE)
        .and_then(Attribute::ty)
        .expect("the op is verified");
    let Some(body) = global.body() else {
        return store_value(
            cells,
            Offset::default(),
            ty,
            &values::literal(b, global, ty)?,
        );
    };
    let mut lanes = HashMap::<_, Lanes>::new();
    for op in body.ops().into_iter().filter(|op| !op.results().is_empty()) {
        let operands: Vec<_> = op
            .operands()
            .iter()
            .map(|operand| lanes[operand].clone())
            .collect();
        let value =
            values::constant(b, op)?.map_or_else(|| values::compute(b, op, &operands), Ok)?;
        lanes.insert(op.result(), value);
    }
    store_value(cells, Offset::default(), ty, &lanes[&body.yielded()[0]])
}
