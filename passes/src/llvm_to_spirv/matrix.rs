//! The cooperative matrix type, and the SPIR-V instructions on it.

use crate::spirv::emit::{Emit, Lowered};
use matrix_dialects::{Builder, LlvmType, Type, Value, spirv};
use std::fmt;

const TYPE_NAME: &str = "spirv.CooperativeMatrixKHR";
const USES: [&str; 3] = ["A", "B", "accumulator"];
/// SPIR-V numbers its scopes from 0 to this.
const LAST_SCOPE: u32 = 6;

/// `target("spirv.CooperativeMatrixKHR", element, scope, rows, columns, use)`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Matrix<'c> {
    pub element: Type<'c>,
    scope: u32,
    rows: u32,
    columns: u32,
    usage: u32,
}

/// Where a matrix lies in memory.
pub(super) struct Tile<'c> {
    pub pointer: Value<'c>,
    pub is_column_major: bool,
    pub stride: Value<'c>,
}

impl<'c> Matrix<'c> {
    pub fn of(ty: Type<'c>) -> Lowered<Self> {
        let (types, numbers) = match ty.llvm() {
            Some(LlvmType::Target {
                name,
                types,
                numbers,
            }) if name == TYPE_NAME => (types, numbers),
            _ => return Err(format!("the type {ty} is not supported here")),
        };
        let (
            &[element],
            &[
                scope @ ..=LAST_SCOPE,
                rows @ (1..),
                columns @ (1..),
                usage @ ..=2,
            ],
        ) = (&types[..], &numbers[..])
        else {
            return Err(format!(
                "a matrix type is target(\"{TYPE_NAME}\", element, scope, rows, columns, use), with a scope up to {LAST_SCOPE}, positive sizes and a use of 0, 1 or 2"
            ));
        };
        if !matches!(element.bits(), Some(8 | 16 | 32 | 64)) {
            return Err(format!("a matrix can't have elements of type {element}"));
        }
        Ok(Self {
            element,
            scope,
            rows,
            columns,
            usage,
        })
    }

    pub fn spirv_type(self) -> Type<'c> {
        self.element
            .spirv_matrix([self.rows, self.columns], self.scope, self.usage)
    }

    pub fn splat(self, b: Builder<'c>, scalar: Value<'c>) -> Value<'c> {
        b.spirv(spirv::COMPOSITE_CONSTRUCT, &[scalar], self.spirv_type())
    }

    /// What Vulkan wants the start and the stride of a tile to be multiples of, in bytes.
    pub fn alignment(self, is_column_major: bool) -> u64 {
        let line = if is_column_major {
            self.rows
        } else {
            self.columns
        };
        let bits = self.element.bits().expect("an element has a width");
        (u64::from(line) * u64::from(bits / 8)).min(16)
    }

    pub fn load(self, b: Builder<'c>, tile: &Tile<'c>) -> Value<'c> {
        spirv::khr_cooperative_matrix_load(b, tile.pointer, tile.stride, tile.layout(b))
            .value(self.spirv_type())
    }

    /// Checks the types of A, B, C and the result of a multiplication.
    pub fn check_product([a, b, c, result]: [Self; 4]) -> Lowered<()> {
        let fault = if [a.usage, b.usage, c.usage] != [0, 1, 2] {
            "their uses must be 0, 1 and 2"
        } else if (a.rows, a.columns, b.columns) != (c.rows, b.rows, c.columns) {
            "their shapes must be MxK, KxN and MxN"
        } else if a.scope != c.scope || b.scope != c.scope {
            "their scopes must be equal"
        } else if [a, b]
            .iter()
            .any(|side| side.element.is_float() != c.element.is_float())
        {
            "integers and floats don't mix"
        } else if result != c {
            "the result must have the type of the third"
        } else {
            return Ok(());
        };
        Err(format!("cannot multiply and add {a}, {b} and {c}: {fault}"))
    }
}

impl<'c> Tile<'c> {
    pub fn store(&self, b: Builder<'c>, matrix: Value<'c>) {
        spirv::khr_cooperative_matrix_store(b, self.pointer, matrix, self.stride, self.layout(b))
            .build();
    }

    fn layout(&self, b: Builder<'c>) -> matrix_dialects::Attribute<'c> {
        b.dialect_attr(match self.is_column_major {
            true => "#spirv.coop_matrix_layout_khr<ColumnMajor>",
            false => "#spirv.coop_matrix_layout_khr<RowMajor>",
        })
    }
}

impl fmt::Display for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            element,
            rows,
            columns,
            ..
        } = self;
        write!(
            f,
            "{rows}x{columns}x{element} ({})",
            USES[self.usage as usize]
        )
    }
}
