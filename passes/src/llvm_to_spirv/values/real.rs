//! A float with operators, for functions that are written out as formulas.

use super::float;
use crate::llvm_to_spirv::emit::Emit;
use matrix_dialects::{Builder, Type, Value};
use std::ops;

/// A driver may fuse its operations, as it may inside Vulkan's own functions.
#[derive(Clone, Copy)]
pub(super) struct Real<'c> {
    pub b: Builder<'c>,
    pub value: Value<'c>,
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:literal,)*) => {$(
        impl ops::$trait for Real<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(self.b.apply($op, &[self.value, other.value]))
            }
        }
    )*};
}

operators! {
    Add add "FAdd",
    Sub sub "FSub",
    Mul mul "FMul",
    Div div "FDiv",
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
    pub fn apply(self, op: &str) -> Self {
        self.with(self.b.apply(op, &[self.value]))
    }

    pub fn abs(self) -> Self {
        self.apply("GL.FAbs")
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.with(float::copy_sign(self.b, self.value, other.value))
    }

    pub fn converted(self, ty: Type<'c>) -> Self {
        match self.value.ty() == ty {
            true => self,
            false => self.with(self.b.spirv("FConvert", &[self.value], ty)),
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
        self.b.test("FOrdEqual", &[self.value, other.value])
    }

    pub fn is_below(self, other: Self) -> Value<'c> {
        self.b.test("FOrdLessThan", &[self.value, other.value])
    }

    pub fn is_nan(self) -> Value<'c> {
        self.b.test("IsNan", &[self.value])
    }

    /// `other` if the condition holds, or else this one.
    pub fn unless(self, condition: Value<'c>, other: Self) -> Self {
        self.with(self.b.pick(condition, other.value, self.value))
    }
}
