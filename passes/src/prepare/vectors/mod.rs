//! Raises contractions on fixed-size vectors, with the work round them, to linalg on buffers.
//!
//! Every rewrite leaves valid IR of the same meaning: a raised op computes into a temporary, and
//! its result becomes a read of that. Later rewrites see through reads, and copy what was read
//! wherever a write could come between the read and its use.

mod branches;
mod chunks;
mod contents;
mod expression;
mod indexed;
mod linear;
mod loops;
mod temporaries;
mod term;
mod transfer;
mod unit_depth;

pub use term::is_contraction;
pub use transfer::{read_whole, write_whole};
pub use unit_depth::KEEP_OUTER_PRODUCTS;

use crate::{
    memory::{Aliasing, View},
    option,
};
use expression::Expression;
use indexed::Indexed;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value, scf, vector};
use std::collections::HashMap;
use temporaries::{Temporaries, is_packed};
use transfer::Transfer;

pub static RAISE_VECTORS: Pass = Pass {
    name: "matrix-raise-vectors",
    summary: "Raise contractions on vectors, with their reads, writes and loops, to linalg",
    options: &[&option::DEVICE_MEMORY],
    body: PassBody::Rewrite(raise_module),
};

struct Raiser<'c> {
    b: Builder<'c>,
    aliasing: Aliasing,
    temporaries: Temporaries<'c>,
    /// The vectors of which a copy has been made that nothing overwrites.
    copies: HashMap<Value<'c>, View<'c>>,
}

fn raise_module<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let device_memory = options.flag(option::DEVICE_MEMORY);
    for function in module.body().into_iter().flat_map(|body| body.ops()) {
        if !device_memory && !function.walk().into_iter().any(is_contraction) {
            continue;
        }
        let mut raiser = Raiser {
            b,
            aliasing: match device_memory {
                true => Aliasing::Distinct,
                false => Aliasing::CheckedAtRunTime,
            },
            temporaries: Temporaries::default(),
            copies: HashMap::new(),
        };
        raiser.raise_inside(function);
        b.erase_dead_ops(function);
        raiser.unpack_remaining_reads(function);
        raiser.temporaries.free(b);
    }
    Ok(())
}

impl<'c> Raiser<'c> {
    fn is_on_device(&self) -> bool {
        self.aliasing == Aliasing::Distinct
    }

    /// Goes through the ops in order, the writes that it adds ahead of itself included.
    fn raise_inside(&mut self, parent: Op<'c>) {
        for block in parent.regions().into_iter().flatten() {
            let mut next = block.first_op();
            while let Some(mut op) = next {
                if op.is(scf::FOR) {
                    op = self.in_chunks(op).unwrap_or(op);
                }
                self.b.move_before(op);
                if op.is(scf::FOR) {
                    self.raise_loop(op);
                } else if op.is(scf::IF) && self.is_on_device() {
                    self.yield_in_memory(op);
                }
                next = op.next();
                if let Some(term) = self.term(op) {
                    self.raise_term(term);
                } else if let Some(write) = Transfer::write(self.b, op) {
                    self.raise_write(&write);
                } else if !op.is(vector::MASK) {
                    self.raise_inside(op);
                }
            }
        }
    }

    fn raise_write(&mut self, write: &Transfer<'c>) {
        let (b, value) = (self.b, write.op.operand(0));
        let is_spill = self
            .copies
            .get(&value)
            .is_some_and(|copy| copy.buffer == write.memref);
        if is_spill {
            return;
        }
        if self.temporary_holding(value, write.op) == Some(write.memref) {
            return b.erase(write.op);
        }
        let (expression, root) = Expression::of(value);
        let is_temporary = |leaf: Value<'c>| {
            let read = leaf.definition().and_then(|op| Transfer::read(b, op));
            read.is_some_and(|read| self.temporaries.owns(read.memref))
        };
        let mut leaves = expression.leaves.iter().map(|leaf| leaf.vector);
        let computes_in_memory = self.temporaries.owns(write.memref) || leaves.any(is_temporary);
        if computes_in_memory || self.is_on_device() || is_packed(value.ty()) {
            let target = Indexed::whole(write.view(b));
            self.evaluate(&expression, root, &write.extents(b), &target, write.op);
            b.erase(write.op);
        }
    }

    /// LLVM packs the bits of a vector of odd integers, but in memory each has its own bytes.
    fn unpack_remaining_reads(&mut self, function: Op<'c>) {
        let b = self.b;
        for read in function
            .walk()
            .into_iter()
            .filter_map(|op| Transfer::read(b, op))
        {
            let vector = read.op.result();
            if is_packed(vector.ty()) {
                b.move_before(read.op);
                let (copy, shape) = (self.snapshot(&read), vector.ty().vector_shape());
                let buffer = self.dense(copy, &shape);
                b.replace(read.op, &[self.read_back(buffer, vector.ty())]);
            }
        }
    }
}
