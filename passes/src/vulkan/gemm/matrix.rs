//! Cooperative matrices: their types and ops.

use super::instruction::Instruction;
use crate::element::mlir_type;
use matrix_dialects::{
    Builder, Index, Type, Value, attr, spirv,
    spirv::{SUBGROUP_SCOPE, WORKGROUP_SCOPE},
};
use matrix_runtime::{
    plan::MatrixUse,
    profile::{Component, Multiply},
};

/// The type of a fragment.
#[derive(Clone, Copy)]
pub struct Matrix<'c> {
    b: Builder<'c>,
    pub ty: Type<'c>,
    /// The type of an element as SPIR-V has it, with its sign.
    pub component: Type<'c>,
    /// The same as `arith` has it.
    pub element: Type<'c>,
}

/// How a fragment lies in memory. The stride counts what the pointer points to.
#[derive(Clone, Copy)]
pub struct Lines<'c> {
    pub start: Value<'c>,
    pub stride: Index<'c>,
    pub are_rows: bool,
}

impl<'c> Matrix<'c> {
    /// A fragment of the left or the right factor.
    pub fn factor(b: Builder<'c>, instruction: &Instruction, which: usize) -> Self {
        match which {
            0 => Self::new(b, instruction, MatrixUse::A, instruction.multiply.a),
            _ => Self::new(b, instruction, MatrixUse::B, instruction.multiply.b),
        }
    }

    pub fn new(
        b: Builder<'c>,
        instruction: &Instruction,
        usage: MatrixUse,
        component: Component,
    ) -> Self {
        let multiply = &instruction.multiply;
        let scope = instruction
            .workgroup()
            .map_or(SUBGROUP_SCOPE, |_| WORKGROUP_SCOPE);
        let (shape, usage) = match usage {
            MatrixUse::A => ([multiply.m, multiply.k], 0),
            MatrixUse::B => ([multiply.k, multiply.n], 1),
            MatrixUse::Accumulator => ([multiply.m, multiply.n], 2),
        };
        let element = mlir_type(b, component.element());
        let component = match component.is_signed() {
            true => b.signed_type(component.element().bits()),
            false => element,
        };
        let ty = component.spirv_matrix(shape, scope, usage);
        Self {
            b,
            ty,
            component,
            element,
        }
    }

    pub fn to_component(self, element: Value<'c>) -> Value<'c> {
        self.b.cast(spirv::BITCAST, element, self.component)
    }

    pub fn to_element(self, component: Value<'c>) -> Value<'c> {
        self.b.cast(spirv::BITCAST, component, self.element)
    }

    pub fn filled_with(self, element: Value<'c>) -> Value<'c> {
        let construct = spirv::composite_construct(self.b, &[]);
        construct
            .operands(&[self.to_component(element)])
            .value(self.ty)
    }

    /// How many elements one invocation holds, which only the driver knows.
    pub fn length(self) -> Index<'c> {
        let (b, ty) = (self.b, self.ty.to_attribute());
        let length = b.op(spirv::KHR_COOPERATIVE_MATRIX_LENGTH);
        b.index_of(
            length
                .attribute(attr::COOPERATIVE_MATRIX_TYPE, ty)
                .value(b.int_type(32)),
        )
    }

    pub fn load(self, lines: Lines<'c>) -> Value<'c> {
        let load = self.b.op(spirv::KHR_COOPERATIVE_MATRIX_LOAD);
        let load = load.operands(&[lines.start, lines.stride.to_int(32)]);
        load.attribute(attr::MATRIX_LAYOUT, self.layout(lines))
            .value(self.ty)
    }

    pub fn store(self, lines: Lines<'c>, matrix: Value<'c>) {
        let store = self.b.op(spirv::KHR_COOPERATIVE_MATRIX_STORE);
        let store = store.operands(&[lines.start, matrix, lines.stride.to_int(32)]);
        store
            .attribute(attr::MATRIX_LAYOUT, self.layout(lines))
            .build();
    }

    fn layout(self, lines: Lines) -> matrix_dialects::Attribute<'c> {
        self.b.dialect_attr(match lines.are_rows {
            true => "#spirv.coop_matrix_layout_khr<RowMajor>",
            false => "#spirv.coop_matrix_layout_khr<ColumnMajor>",
        })
    }

    /// A matrix of floats of another width as one of this type.
    pub fn convert(self, matrix: Value<'c>) -> Value<'c> {
        self.b.cast(spirv::F_CONVERT, matrix, self.ty)
    }

    pub fn add(self, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        let op = if self.element.is_float() {
            spirv::F_ADD
        } else {
            spirv::I_ADD
        };
        self.b.binary(op, x, y)
    }
}

/// `lhs · rhs + sum`.
pub fn multiply_add<'c>(
    b: Builder<'c>,
    multiply: &Multiply,
    [lhs, rhs, sum]: [Value<'c>; 3],
) -> Value<'c> {
    let signed = [multiply.a, multiply.b, multiply.c, multiply.result].map(Component::is_signed);
    let signs = signed
        .contains(&true)
        .then(|| ("matrix_operands", b.matrix_signs_attr(signed)));
    let op = spirv::khr_cooperative_matrix_mul_add(b, lhs, rhs, sum);
    op.attributes(signs.as_slice()).value(sum.ty())
}
