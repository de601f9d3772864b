//! Loads and stores of any type, as accesses to a variable's cells.

use super::{Offset, Variable};
use crate::{
    llvm_to_spirv::{
        types::{Layout, Run, lane_type},
        values::{Lanes, cast::regroup},
    },
    spirv::{
        emit::{Emit, Lowered},
        integer::Int,
    },
};
use matrix_dialects::{Builder, Op, OpName, Type, Value, attr, spirv};

const VOLATILE: u32 = 1;

/// A variable, as one function reaches it.
pub(in crate::llvm_to_spirv) struct Cells<'v, 'c> {
    pub b: Builder<'c>,
    pub variable: &'v Variable<'c>,
    pub base: Value<'c>,
    pub is_volatile: bool,
}

impl<'c> Cells<'_, 'c> {
    pub fn load(&self, offset: Offset<'c>, run: Run<'c>) -> Lowered<Lanes<'c>> {
        let (b, cell) = (self.b, self.variable.cell);
        let (holder, bytes) = (lane_type(b, cell)?, self.variable.cell_bytes());
        let load = |offset| match self.variable.block {
            Some(block) => {
                b.check_size()?;
                let word = block.load(b, self.base, offset, bytes);
                Ok(word.resize(8 * bytes as u32, false).read_as(holder))
            }
            None => Ok(self
                .access(spirv::LOAD, &[self.pointer(offset)?], &[holder])
                .result()),
        };
        let cells = self.starts(offset, run).map(load);
        let (cells, stored) = (cells.collect::<Lowered<Lanes>>()?, stored_lane(b, run)?);
        let lanes = regroup(b, &cells, cell, stored)?;
        Ok(resized(b, lanes, stored, run.lane))
    }

    pub fn store(&self, offset: Offset<'c>, run: Run<'c>, lanes: &[Value<'c>]) -> Lowered<()> {
        let (b, stored) = (self.b, stored_lane(self.b, run)?);
        let cells = regroup(
            b,
            &resized(b, lanes.to_vec(), run.lane, stored),
            stored,
            self.variable.cell,
        )?;
        for (start, cell) in self.starts(offset, run).zip(cells) {
            self.access(spirv::STORE, &[self.pointer(start)?, cell], &[]);
        }
        Ok(())
    }

    /// The offset of each cell that a run covers.
    fn starts(&self, offset: Offset<'c>, run: Run<'c>) -> impl Iterator<Item = Offset<'c>> {
        let starts = (0..run.stored_bytes() as i64).step_by(self.variable.cell_bytes() as usize);
        starts.map(move |start| offset.plus(start))
    }

    fn pointer(&self, offset: Offset<'c>) -> Lowered<Value<'c>> {
        self.variable.cell_pointer(self.b, self.base, offset)
    }

    fn access(&self, name: OpName<'c>, operands: &[Value<'c>], results: &[Type<'c>]) -> Op<'c> {
        let op = self.b.op(name).operands(operands).results(results).build();
        if self.is_volatile {
            op.set_attribute(attr::MEMORY_ACCESS, self.b.memory_access_attr(VOLATILE));
        }
        op
    }
}

/// A lane as it lies in memory, where an integer fills whole bytes.
fn stored_lane<'c>(b: Builder<'c>, run: Run<'c>) -> Lowered<Type<'c>> {
    match run.lane.bits() {
        Some(bits) if run.count == 1 && bits % 8 != 0 => Ok(b.int_type(bits.next_multiple_of(8))),
        Some(bits) if !(bits as usize * run.count).is_multiple_of(8) => {
            Err("a vector in memory must fill whole bytes".into())
        }
        _ => Ok(run.lane),
    }
}

fn resized<'c>(b: Builder<'c>, lanes: Lanes<'c>, from: Type<'c>, to: Type<'c>) -> Lanes<'c> {
    match (from.bits(), to.bits()) {
        (Some(from), Some(to)) if from != to => {
            vec![Int::new(b, lanes[0], from).resize(to, false).lane()]
        }
        _ => lanes,
    }
}

pub(in crate::llvm_to_spirv) fn store_value<'c>(
    cells: &Cells<'_, 'c>,
    offset: Offset<'c>,
    ty: Type<'c>,
    mut lanes: &[Value<'c>],
) -> Lowered<()> {
    for (start, run) in Layout::of(ty)?.runs()? {
        let part;
        (part, lanes) = lanes.split_at(run.count);
        cells.store(offset.plus(start as i64), run, part)?;
    }
    Ok(())
}
