//! The words in which arguments and results pass between the runtime and compiled code.

use matrix_dialects::{Builder, Type, Value, attr, builtin, llvm, vector};
use matrix_passes::memory::descriptor_type;

/// Walks the descriptors of one call.
#[derive(Clone, Copy)]
pub(super) struct Frame<'c> {
    b: Builder<'c>,
    pub start: Value<'c>,
    words: i32,
}

impl<'c> Frame<'c> {
    pub fn at(b: Builder<'c>, start: Value<'c>) -> Self {
        // The first word is the status.
        Self { b, start, words: 1 }
    }

    /// A new frame for values of these types, with room for the scalars and vectors among them.
    pub fn on_stack(b: Builder<'c>, types: &[Type<'c>]) -> Self {
        let room = |count: i32, ty: Type<'c>| {
            let alloca = b
                .op(llvm::ALLOCA)
                .operands(&[b.index(i64::from(count)).to_int(64)]);
            alloca
                .attribute(attr::ELEM_TYPE, ty.to_attribute())
                .value(b.pointer_type())
        };
        let frame = Self::at(
            b,
            room(
                1 + types.iter().map(|&ty| words(ty)).sum::<i32>(),
                b.int_type(64),
            ),
        );
        for (i, &ty) in types.iter().enumerate().filter(|(_, ty)| !ty.is_memref()) {
            store(
                b,
                room(1, value_types(b, ty)[2]),
                frame.after(&types[..i]).next(ty, 1),
            );
        }
        frame
    }

    /// The frame past the descriptors of these types.
    pub fn after(self, types: &[Type]) -> Self {
        let words = self.words + types.iter().map(|&ty| words(ty)).sum::<i32>();
        Self { words, ..self }
    }

    /// The buffer that the caller offers for the next result, and its bytes.
    pub fn offer(self) -> [Value<'c>; 2] {
        let b = self.b;
        [(1, b.pointer_type()), (2, b.int_type(64))]
            .map(|(i, ty)| load(b, word(b, self.start, self.words + i), ty))
    }

    pub fn read(&mut self, ty: Type<'c>) -> Value<'c> {
        let b = self.b;
        if ty.is_memref() {
            return convert(b, load(b, self.next(ty, 0), descriptor_type(b, ty)), ty);
        }
        let [flat, signless, stored] = value_types(b, ty);
        let value = load(b, self.elements(ty), stored);
        let value = convert(b, b.resize(value, signless.element(), false), flat);
        reshape(b, value, ty)
    }

    pub fn write(&mut self, value: Value<'c>) {
        let (b, ty) = (self.b, value.ty());
        if ty.is_memref() {
            return store(
                b,
                convert(b, value, descriptor_type(b, ty)),
                self.next(ty, 0),
            );
        }
        let [flat, signless, stored] = value_types(b, ty);
        let value = convert(b, reshape(b, value, flat), signless);
        store(
            b,
            b.resize(value, stored.element(), false),
            self.elements(ty),
        );
    }

    /// Where the next descriptor says that a scalar's or a vector's elements are.
    fn elements(&mut self, ty: Type<'c>) -> Value<'c> {
        load(self.b, self.next(ty, 1), self.b.pointer_type())
    }

    /// The address of a word of the next descriptor.
    fn next(&mut self, ty: Type<'c>, number: i32) -> Value<'c> {
        let address = word(self.b, self.start, self.words + number);
        self.words += words(ty);
        address
    }
}

fn words(ty: Type) -> i32 {
    3 + 2 * ty.rank() as i32
}

pub(super) fn word<'c>(b: Builder<'c>, start: Value<'c>, number: i32) -> Value<'c> {
    llvm::getelementptr(
        b,
        start,
        &[],
        b.i32_array_attr(&[number]),
        b.int_type(64).to_attribute(),
    )
    .value(b.pointer_type())
}

/// A scalar or vector type with at most one dimension; the same in LLVM's terms; and in whole bytes.
fn value_types<'c>(b: Builder<'c>, ty: Type<'c>) -> [Type<'c>; 3] {
    let (element, bits) = (ty.element(), ty.element().bits().unwrap_or(64));
    let elements = match element.is_float() {
        true => [element; 3],
        false => [element, b.int_type(bits), b.int_type(bits.max(8))],
    };
    let lanes = ty.vector_shape().iter().product();
    elements.map(|element| {
        if ty.is_vector() {
            element.vector(&[lanes])
        } else {
            element
        }
    })
}

fn reshape<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    match value.ty().rank().min(ty.rank()) {
        0 => convert(b, value, ty),
        _ => b.cast(vector::SHAPE_CAST, value, ty),
    }
}

/// Between two types that are the same once they are lowered to LLVM's.
fn convert<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    b.cast(builtin::UNREALIZED_CONVERSION_CAST, value, ty)
}

pub(super) fn load<'c>(b: Builder<'c>, address: Value<'c>, ty: Type<'c>) -> Value<'c> {
    llvm::load(b, address)
        .attribute(attr::ALIGNMENT, b.i64_attr(1))
        .value(ty)
}

fn store<'c>(b: Builder<'c>, value: Value<'c>, address: Value<'c>) {
    llvm::store(b, value, address)
        .attribute(attr::ALIGNMENT, b.i64_attr(1))
        .build();
}
