//! Elements as 32-bit words: in wide loads and stores, and on their way between invocations.

use super::{Kernel, from_stored, memory::stored_type, to_stored};
use crate::element::element_bytes;
use matrix_dialects::{Builder, Index, Type, Value, arith, attr, spirv};

impl<'c> Kernel<'c> {
    /// `width` neighbouring elements in one load. The position counts chunks of that width, which
    /// are one element, or one, two or four words.
    pub fn read_chunk(self, memref: Value<'c>, position: Index<'c>, width: i64) -> Vec<Value<'c>> {
        if width == 1 {
            return vec![self.read(memref, position)];
        }
        let (b, element) = (self.b, memref.ty().element());
        let (stored, (unit, units)) = (stored_type(b, element), units(b, element, width));
        let chunk = self.buffer_as(memref, vector(unit, units)).load(position);
        let unpack = |packed: Value<'c>| match stored.bits() {
            Some(16) if stored.is_float() => components(b, bitcast(b, packed, stored.vector(&[2]))),
            Some(bits @ ..32) => (0..32 / bits)
                .map(|i| b.binary(arith::SHRUI, packed, b.int(unit, (i * bits).into())))
                .map(|it| b.resize(it, stored, false))
                .collect(),
            _ => vec![packed],
        };
        let elements = components(b, chunk).into_iter().flat_map(unpack);
        elements.map(|it| from_stored(b, it, element)).collect()
    }

    pub fn write_chunk(self, memref: Value<'c>, position: Index<'c>, values: &[Value<'c>]) {
        if let [value] = *values {
            return self.write(memref, position, value);
        }
        let (b, element) = (self.b, memref.ty().element());
        let (unit, units) = units(b, element, values.len() as i64);
        let stored: Vec<_> = values.iter().map(|&it| to_stored(b, it)).collect();
        let pack = |parts: &[Value<'c>]| match parts {
            [only] => *only,
            [first, _] if first.ty().is_float() => bitcast(b, composite(b, parts), unit),
            _ => (0..).zip(parts).fold(b.zero(unit), |word, (i, &part)| {
                let shift = b.int(unit, i * 32 / parts.len() as i64);
                let moved = b.binary(arith::SHLI, b.resize(part, unit, false), shift);
                b.binary(arith::ORI, word, moved)
            }),
        };
        let packed: Vec<_> = stored
            .chunks(values.len() / units as usize)
            .map(pack)
            .collect();
        (self.buffer_as(memref, vector(unit, units))).store(position, composite(b, &packed));
    }
}

/// The type and the number of a chunk's components.
fn units<'c>(b: Builder<'c>, element: Type<'c>, width: i64) -> (Type<'c>, i64) {
    match element_bytes(element) {
        bytes @ ..4 => (b.int_type(32), width * bytes / 4),
        _ => (stored_type(b, element), width),
    }
}

fn vector(unit: Type, count: i64) -> Type {
    if count == 1 {
        unit
    } else {
        unit.vector(&[count])
    }
}

fn components<'c>(b: Builder<'c>, value: Value<'c>) -> Vec<Value<'c>> {
    let component = |i| {
        let extract = b.op(spirv::COMPOSITE_EXTRACT).operands(&[value]);
        (extract.attribute(attr::INDICES, b.array_attr(&[b.i32_attr(i)])))
            .value(value.ty().element())
    };
    match value.ty().vector_shape()[..] {
        [count] => (0..count as i32).map(component).collect(),
        _ => vec![value],
    }
}

fn composite<'c>(b: Builder<'c>, parts: &[Value<'c>]) -> Value<'c> {
    match *parts {
        [only] => only,
        _ => spirv::composite_construct(b, parts).value(vector(parts[0].ty(), parts.len() as i64)),
    }
}

fn bitcast<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    b.cast(spirv::BITCAST, value, ty)
}

/// A scalar in one word, or in two.
pub fn to_words<'c>(b: Builder<'c>, value: Value<'c>) -> Vec<Value<'c>> {
    let (stored, word) = (to_stored(b, value), b.int_type(32));
    match (stored.ty().bits(), stored.ty().is_float()) {
        (Some(64), _) => components(b, bitcast(b, stored, word.vector(&[2]))),
        (Some(16), true) => vec![bitcast(b, composite(b, &[stored, stored]), word)],
        (_, true) => vec![b.cast(arith::BITCAST, stored, word)],
        (_, false) => vec![b.resize(stored, word, false)],
    }
}

pub fn from_words<'c>(b: Builder<'c>, words: &[Value<'c>], ty: Type<'c>) -> Value<'c> {
    let stored = stored_type(b, ty);
    let value = match (stored.bits(), stored.is_float()) {
        (Some(64), _) => bitcast(b, composite(b, words), stored),
        (Some(16), true) => components(b, bitcast(b, words[0], stored.vector(&[2])))[0],
        (_, true) => b.cast(arith::BITCAST, words[0], stored),
        (_, false) => b.resize(words[0], stored, false),
    };
    from_stored(b, value, ty)
}
