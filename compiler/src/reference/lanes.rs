//! A vector's elements on the stack, where loops can index them.

use std::collections::HashMap;

use matrix_dialects::{Builder, Index, Op, Point, Subscript, Type, Value, memref, vector};

/// Moves vectors to and from buffers.
pub(super) struct Stack<'c> {
    pub b: Builder<'c>,
    /// The vectors that were loaded from a buffer, which still holds them wherever they are used.
    loaded: HashMap<Value<'c>, Lanes<'c>>,
}

/// The elements of one vector, or one scalar.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'c> {
    b: Builder<'c>,
    buffer: Value<'c>,
    ty: Type<'c>,
}

impl<'c> Stack<'c> {
    pub fn new(b: Builder<'c>) -> Self {
        let loaded = HashMap::new();
        Self { b, loaded }
    }

    pub fn uninitialised(&self, ty: Type<'c>) -> Lanes<'c> {
        let b = self.b;
        // LLVM packs a vector of odd integers more tightly than an array of them.
        let element = match ty.element().bits() {
            Some(bits) if ty.element().is_integer() => b.int_type(bits.next_power_of_two().max(8)),
            _ => ty.element(),
        };
        let parent = b.point().block().parent();
        let entry = parent.enclosing_function().and_then(Op::body);
        let buffer = b.at(entry.map_or(b.point(), Point::start_of), || {
            b.alloca(element, &b.indices(&ty.vector_shape()))
        });
        Lanes { b, buffer, ty }
    }

    pub fn copy(&self, value: Value<'c>) -> Lanes<'c> {
        let (b, lanes) = (self.b, self.uninitialised(value.ty()));
        if !value.ty().is_vector() {
            lanes.set(&[], value);
            return lanes;
        }
        let stored = b.resize(value, lanes.buffer.ty().element(), false);
        (b.op(vector::TRANSFER_WRITE))
            .operand_groups(&[&[stored], &[lanes.buffer], &lanes.origin(), &[]])
            .attributes(&lanes.whole_transfer())
            .build();
        lanes
    }

    /// Like [`copy`](Self::copy), for a value that is only read.
    pub fn view(&self, value: Value<'c>) -> Lanes<'c> {
        let loaded = self.loaded.get(&value).copied();
        loaded.unwrap_or_else(|| self.copy(value))
    }

    pub fn load(&mut self, lanes: Lanes<'c>) -> Value<'c> {
        if !lanes.ty.is_vector() {
            return lanes.get(&[]);
        }
        let (b, element) = (self.b, lanes.buffer.ty().element());
        let stored = (b.op(vector::TRANSFER_READ))
            .operand_groups(&[&[lanes.buffer], &lanes.origin(), &[b.zero(element)], &[]])
            .attributes(&lanes.whole_transfer())
            .value(lanes.ty.with_element(element));
        let value = b.resize(stored, lanes.ty.element(), false);
        self.loaded.insert(value, lanes);
        value
    }
}

impl<'c> Lanes<'c> {
    pub fn sizes(self) -> Vec<Index<'c>> {
        self.b.indices(&self.ty.vector_shape())
    }

    pub fn get(self, at: &[Index<'c>]) -> Value<'c> {
        let load = self.b.op(memref::LOAD).operands(&self.place(at));
        let stored = load.value(self.buffer.ty().element());
        self.b.resize(stored, self.ty.element(), false)
    }

    pub fn set(self, at: &[Index<'c>], value: Value<'c>) {
        let stored = self.b.resize(value, self.buffer.ty().element(), false);
        let store = self.b.op(memref::STORE).operands(&[stored]);
        store.operands(&self.place(at)).build();
    }

    /// Missing indices are 0, as in the mask of a transfer without dimensions.
    fn place(self, at: &[Index<'c>]) -> Vec<Value<'c>> {
        let index = |i| at.get(i).copied().unwrap_or(self.b.index(0)).value();
        let indices = (0..self.ty.rank()).map(index);
        [self.buffer].into_iter().chain(indices).collect()
    }

    fn origin(self) -> Vec<Value<'c>> {
        self.place(&[]).split_off(1)
    }

    fn whole_transfer(self) -> [(&'static str, matrix_dialects::Attribute<'c>); 2] {
        let (b, rank) = (self.b, self.ty.rank());
        let identity: Vec<_> = (0..rank).map(Subscript::Loop).collect();
        [
            (
                "permutation_map",
                b.affine_map(rank, &identity).to_attribute(),
            ),
            ("in_bounds", b.array_attr(&vec![b.bool_attr(true); rank])),
        ]
    }
}

/// The op that stands for `op` in its block, and the mask if that is a `vector.mask`.
pub(super) fn with_mask(op: Op) -> (Op, Option<Value>) {
    match op.parent().filter(|parent| parent.is(vector::MASK)) {
        Some(mask) => (mask, Some(mask.operand(0))),
        None => (op, None),
    }
}

/// Whether loops can stand in for an op: its vectors have a fixed size, and no buffer holds vectors.
pub(super) fn has_plain_vectors(op: Op) -> bool {
    let mut types = op.operands().into_iter().chain(op.results()).map(Value::ty);
    types.clone().any(Type::is_vector)
        && types.all(|ty| !ty.is_scalable() && !ty.element().is_vector())
}
