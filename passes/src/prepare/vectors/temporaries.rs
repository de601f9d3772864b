//! Buffers that stand for vectors. They are allocated outside loops, so the stack doesn't grow.

use crate::element::element_bytes;
use matrix_dialects::{Builder, Op, OpName, Point, Type, Value, affine, func, scf};
use std::collections::HashSet;

/// How much of one function's stack its temporaries may take. The rest go on the heap.
const STACK_BYTES: i64 = 128 << 10;

/// The ops whose regions run one after another, and so can share a buffer.
const SEQUENTIAL: &[OpName] = &[
    affine::FOR,
    affine::IF,
    scf::EXECUTE_REGION,
    scf::FOR,
    scf::IF,
    scf::INDEX_SWITCH,
    scf::WHILE,
];

#[derive(Default)]
pub struct Temporaries<'c> {
    all: HashSet<Value<'c>>,
    stack_bytes: i64,
    frees: Vec<(Op<'c>, Value<'c>)>,
}

/// Whether a vector of these elements has another layout than an array of them.
pub fn is_packed(ty: Type) -> bool {
    let element = ty.element();
    element.is_integer()
        && element
            .bits()
            .is_some_and(|bits| bits < 8 || !bits.is_power_of_two())
}

/// The narrowest element type that holds this one's elements and isn't packed.
pub fn unpacked_element<'c>(b: Builder<'c>, ty: Type<'c>) -> Type<'c> {
    match is_packed(ty) {
        true => b.int_type(8 * element_bytes(ty) as u32),
        false => ty.element(),
    }
}

impl<'c> Temporaries<'c> {
    pub fn owns(&self, memref: Value<'c>) -> bool {
        self.all.contains(&memref)
    }

    /// A buffer that can be used at the insertion point.
    pub fn allocate(&mut self, b: Builder<'c>, element: Type<'c>, shape: &[i64]) -> Value<'c> {
        let mut block = b.point().block();
        while SEQUENTIAL.contains(&block.parent().name()) {
            block = block.parent().block().expect("a loop is in a block");
        }
        let scope = block.parent();
        let region = scope
            .regions()
            .into_iter()
            .find(|blocks| blocks.contains(&block));
        let region = region.expect("a block is in a region");

        let bytes = shape.iter().fold(element_bytes(element), |bytes, &size| {
            bytes.saturating_mul(size)
        });
        let (entry, sizes) = (Point::start_of(region[0]), b.indices(shape));
        let buffer = if scope.is(func::FUNC) && bytes <= STACK_BYTES - self.stack_bytes {
            self.stack_bytes += bytes;
            b.at(entry, || b.alloca(element, &sizes))
        } else {
            let buffer = b.at(entry, || b.alloc(element, &sizes));
            let terminators = region.iter().filter_map(|block| block.terminator());
            let exits = terminators.filter(|op| op.successors().is_empty());
            self.frees.extend(exits.map(|exit| (exit, buffer)));
            buffer
        };
        self.all.insert(buffer);
        buffer
    }

    /// Has buffers that were allocated beside an op freed where its block ends. Until then, work
    /// that follows can still be fused with what reads them.
    pub fn free_at_end_of(&mut self, op: Op<'c>, buffers: Vec<Value<'c>>) {
        let end = op.following().last().expect("a block has a terminator");
        self.frees
            .extend(buffers.into_iter().map(|buffer| (end, buffer)));
    }

    /// Frees those on the heap, once nothing more will be put before a terminator.
    pub fn free(self, b: Builder<'c>) {
        for (exit, buffer) in self.frees {
            if buffer.is_used() {
                b.move_before(exit);
                b.dealloc(buffer);
            }
        }
    }
}
