//! A block of the rows of Q, K or V on its way through workgroup memory into fragments.

use super::plan::Plan;
use crate::{
    attention::{Attention, Operand},
    vulkan::{
        gemm::{Lines, Matrix, SlabShape},
        kernel::{Array, Kernel},
    },
};
use matrix_dialects::{Condition, Index, Value};

pub struct Block<'c> {
    k: Kernel<'c>,
    shape: SlabShape,
    invocations: i64,
    source: Array<'c>,
    memory: Array<'c>,
    /// Where the batch's first row is and how far apart rows are, in chunks.
    start: Index<'c>,
    stride: Index<'c>,
    rows: Index<'c>,
}

/// An invocation's chunks of a block, each with whether its row exists.
pub struct Fetched<'c>(Vec<(Value<'c>, Condition<'c>)>);

impl<'c> Block<'c> {
    /// The rows along one axis, in a batch. Blocks of the same name share their memory.
    pub fn new(k: Kernel<'c>, name: &str, plan: &Plan, rows: Rows<'_, 'c>) -> Self {
        let (b, sizes) = (k.b, &rows.attention.sizes);
        let (shape, chunk) = (plan.block(rows.length), b.int_type(32).vector(&[4]));
        let stride = k.on_host(|| {
            let mut second = vec![b.index(0); sizes.len()];
            second[rows.axis] = b.index(1);
            (rows.operand.position(&second, sizes) - rows.operand.view.offset) / shape.lanes
        });
        Self {
            k,
            shape,
            invocations: plan.invocations(),
            source: k.buffer_as(rows.operand.view.buffer, chunk),
            memory: k.workgroup_array(name, chunk, shape.room()),
            start: rows.operand.position(rows.batch, sizes) / shape.lanes,
            stride,
            rows: sizes[rows.axis],
        }
    }

    /// The line and the chunk in it that this invocation takes in each round.
    fn rounds(&self) -> impl Iterator<Item = [Index<'c>; 2]> {
        let (own, per_line) = (self.k.invocation(), self.shape.chunks_per_line);
        let count = self.shape.lines * per_line;
        (0..count)
            .step_by(self.invocations as usize)
            .map(move |first| {
                // Where a round is too long, the invocations left over repeat the last chunk.
                let (number, further) =
                    match first + self.invocations <= count && first % per_line == 0 {
                        true => (own, first / per_line),
                        false => ((own + first).min(count - 1), 0),
                    };
                [number / per_line + further, number % per_line]
            })
    }

    /// Starts loading the block that begins at this row. Rows beyond the end repeat the last.
    pub fn fetch(&self, first: Index<'c>) -> Fetched<'c> {
        let b = self.k.b;
        let is_whole = self
            .rows
            .known()
            .is_some_and(|rows| rows % self.shape.lines == 0);
        let first = if is_whole {
            first.min(self.rows - self.shape.lines)
        } else {
            first
        };
        let chunks = self.rounds().map(|[line, within]| {
            let row = first + line;
            let exists = b.known_condition(is_whole) | row.less_than(self.rows);
            let position = self.start + exists.select(row, self.rows - 1) * self.stride + within;
            (self.source.load(position), exists)
        });
        Fetched(chunks.collect())
    }

    pub fn stage(&self, Fetched(chunks): Fetched<'c>) {
        for ([line, within], (chunk, _)) in self.rounds().zip(chunks) {
            self.memory.store(line * self.shape.pitch() + within, chunk);
        }
    }

    /// The fragment that starts at this row and column of the staged block.
    pub fn fragment(
        &self,
        matrix: Matrix<'c>,
        row: Index<'c>,
        column: i64,
        are_rows: bool,
    ) -> Value<'c> {
        let pitch = self.shape.pitch();
        matrix.load(Lines {
            start: self.memory.at(row * pitch + column / self.shape.lanes),
            stride: self.k.b.index(pitch),
            are_rows,
        })
    }
}

impl<'c> Fetched<'c> {
    /// Zeros the rows beyond the end, since a weight of 0 would not cancel an infinity.
    pub fn padded_with_zeros(self) -> Self {
        let pad = |(chunk, exists): (Value<'c>, Condition<'c>)| match exists.known() {
            Some(true) => (chunk, exists),
            _ => {
                let b = exists.builder();
                (b.select(exists.value(), chunk, b.zero(chunk.ty())), exists)
            }
        };
        Self(self.0.into_iter().map(pad).collect())
    }
}

/// One batch of a factor.
pub struct Rows<'a, 'c> {
    pub attention: &'a Attention<'c>,
    pub operand: &'a Operand<'c>,
    /// The point at which the batch starts.
    pub batch: &'a [Index<'c>],
    pub axis: usize,
    pub length: i64,
}
