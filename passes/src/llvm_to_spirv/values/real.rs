//! A float with operators, for functions that are written out as formulas.

use crate::spirv::{emit::Emit, float};
use matrix_dialects::{Builder, OpName, Type, Value, spirv};
use std::ops;

/// A driver may fuse its operations, as it may inside Vulkan's own functions.
#[derive(Clone, Copy)]
pub(super) struct Real<'c> {
    pub b: Builder<'c>,
    pub value: Value<'c>,
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:expr,)*) => {$(
        impl ops::$trait for Real<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(self.b.apply($op, &[self.value, other.value]))
            }
        }
    )*};
}

operators! {
    Add add spirv::F_ADD,
    Sub sub spirv::F_SUB,
    Mul mul spirv::F_MUL,
    Div div spirv::F_DIV,
}

impl<'c> Real<'c> {
    pub fn with(self, value: Value<'c>) -> Self {
        Self { value, ..self }
    }

    /// A constant of the same type.
    pub fn like(self, number: f64) -> Self {
        self.with(float::constant(self.b, self.value, number))
    }

    /// A SPIR-V instruction of one operand.
    pub fn apply(self, op: OpName<'c>) -> Self {
        self.with(self.b.apply(op, &[self.value]))
    }

    pub fn abs(self) -> Self {
        self.apply(spirv::GL_F_ABS)
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.with(float::copy_sign(self.b, self.value, other.value))
    }

    pub fn converted(self, ty: Type<'c>) -> Self {
        match self.value.ty() == ty {
            true => self,
            false => self.with(self.b.spirv(spirv::F_CONVERT, &[self.value], ty)),
        }
    }

    /// A half as a float, and any other as it is.
    pub fn widened(self) -> Self {
        match self.value.ty().bits() {
            Some(16) => self.converted(self.b.f32_type()),
            _ => self,
        }
    }

    pub fn is(self, number: f64) -> Value<'c> {
        self.equals(self.like(number))
    }

    pub fn equals(self, other: Self) -> Value<'c> {
        self.b.test(spirv::F_ORD_EQUAL, &[self.value, other.value])
    }

    pub fn is_below(self, other: Self) -> Value<'c> {
        self.b
            .test(spirv::F_ORD_LESS_THAN, &[self.value, other.value])
    }

    pub fn is_nan(self) -> Value<'c> {
        self.b.test(spirv::IS_NAN, &[self.value])
    }

    /// `other` if the condition holds, or else this one.
    pub fn unless(self, condition: Value<'c>, other: Self) -> Self {
        self.with(self.b.pick(condition, other.value, self.value))
    }
}
