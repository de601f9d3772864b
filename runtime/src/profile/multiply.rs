//! The cooperative-matrix multiplications that a device lists.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ElementType;

/// The type of a cooperative matrix's elements. Unlike an [`ElementType`], an integer has a sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Component {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// Signed, 8 bits.
    S8,
    /// Signed, 16 bits.
    S16,
    /// Signed, 32 bits.
    S32,
    /// Signed, 64 bits.
    S64,
    /// Unsigned, 8 bits.
    U8,
    /// Unsigned, 16 bits.
    U16,
    /// Unsigned, 32 bits.
    U32,
    /// Unsigned, 64 bits.
    U64,
}

/// A cooperative-matrix multiplication: `result[m×n] = a[m×k] · b[k×n] + c[m×n]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Multiply {
    /// The rows of the result.
    pub m: u32,
    /// The columns of the result.
    pub n: u32,
    /// The length of the sum.
    pub k: u32,
    /// The left operand's type.
    pub a: Component,
    /// The right operand's type.
    pub b: Component,
    /// The addend's type.
    pub c: Component,
    /// The result's type.
    pub result: Component,
}

/// The multiplications whose sides are multiples of one's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flexible {
    /// The smallest of them.
    pub smallest: Multiply,
    /// The longest side that they can have.
    pub longest_side: u32,
    /// The size of the workgroup that holds the matrices, or `None` if a subgroup does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workgroup: Option<u32>,
}

impl Flexible {
    /// Whether each side is possible where the smallest multiplication has the other.
    pub(crate) fn takes<const N: usize>(&self, sides: [(u32, u32); N]) -> bool {
        sides.into_iter().all(|(side, least)| {
            side == least || side.is_multiple_of(least) && (1..=self.longest_side).contains(&side)
        })
    }
}

impl Component {
    /// The component of that type and sign, if there is one. Floats ignore `signed`.
    pub fn new(element: ElementType, signed: bool) -> Option<Self> {
        use Component::*;
        let all = [F16, BF16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64];
        all.into_iter()
            .find(|x| x.element() == element && (element.is_float() || x.is_signed() == signed))
    }

    /// The type without its sign.
    pub fn element(self) -> ElementType {
        match self {
            Self::F16 => ElementType::F16,
            Self::BF16 => ElementType::BF16,
            Self::F32 => ElementType::F32,
            Self::F64 => ElementType::F64,
            Self::S8 | Self::U8 => ElementType::I8,
            Self::S16 | Self::U16 => ElementType::I16,
            Self::S32 | Self::U32 => ElementType::I32,
            Self::S64 | Self::U64 => ElementType::I64,
        }
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Multiply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            m,
            n,
            k,
            a,
            b,
            result,
            ..
        } = self;
        write!(f, "{m}x{n}x{k} {a} x {b} -> {result}")
    }
}
