//! A pointer, as the memory that it points into and an offset.

use crate::spirv::emit::Emit;
use matrix_dialects::{Builder, Value, spirv};

#[derive(Clone, Copy)]
pub(in crate::llvm_to_spirv) struct Address<'c> {
    /// The memory's number, as a 32-bit value.
    pub memory: Value<'c>,
    pub offset: Offset<'c>,
}

/// `constant + index * scale` bytes. Keeping the scale apart spares an access a multiplication and a division.
#[derive(Clone, Copy, Default)]
pub(in crate::llvm_to_spirv) struct Offset<'c> {
    constant: i64,
    term: Option<(Value<'c>, u64)>,
}

impl<'c> Address<'c> {
    pub fn with(self, offset: Offset<'c>) -> Self {
        Self { offset, ..self }
    }
}

impl<'c> Offset<'c> {
    pub fn of_bytes(bytes: Value<'c>) -> Self {
        Self {
            constant: 0,
            term: Some((bytes, 1)),
        }
    }

    pub fn known(self) -> Option<i64> {
        self.term.is_none().then_some(self.constant)
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self {
            constant: self.constant.wrapping_add(bytes),
            ..self
        }
    }

    /// Adds `index * scale` bytes, for a 32-bit index.
    pub fn plus_scaled(self, b: Builder<'c>, index: Value<'c>, scale: u64) -> Self {
        let term = match self.term {
            _ if scale == 0 => return self,
            None => (index, scale),
            Some((earlier, earlier_scale)) => {
                let common = 1 << (scale | earlier_scale).trailing_zeros();
                let parts = [
                    times(b, earlier, earlier_scale / common),
                    times(b, index, scale / common),
                ];
                (b.apply(spirv::I_ADD, &parts), common)
            }
        };
        Self {
            term: Some(term),
            ..self
        }
    }

    /// As a 32-bit count of units, whose size is a power of two that divides it.
    pub fn in_units(self, b: Builder<'c>, unit: u64) -> Value<'c> {
        let constant = self.constant / unit as i64;
        match self.term {
            None => b.word(constant),
            Some((_, scale)) if !(scale | self.constant as u64).is_multiple_of(unit) => {
                let shift = b.word(unit.trailing_zeros().into());
                b.apply(spirv::SHIFT_RIGHT_LOGICAL, &[self.in_units(b, 1), shift])
            }
            Some((index, scale)) if constant == 0 => times(b, index, scale / unit),
            Some((index, scale)) => b.apply(
                spirv::I_ADD,
                &[times(b, index, scale / unit), b.word(constant)],
            ),
        }
    }
}

fn times<'c>(b: Builder<'c>, index: Value<'c>, factor: u64) -> Value<'c> {
    match factor {
        1 => index,
        _ => b.apply(spirv::I_MUL, &[index, b.word(factor as i64)]),
    }
}
