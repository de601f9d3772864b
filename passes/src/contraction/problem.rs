//! What a target plans from, free of MLIR.

use crate::contraction::Side;
use matrix_runtime::ElementType;
use std::fmt;

/// An element type with the sign that an integer has when it is extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub element: ElementType,
    /// Always set for floats.
    pub signed: bool,
}

/// A contraction's types, and the product of the sizes in each role where that is static.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub lhs: Number,
    pub rhs: Number,
    pub sum: ElementType,
    pub batch: Option<i64>,
    pub m: Option<i64>,
    pub n: Option<i64>,
    pub k: Option<i64>,
    /// How many products are summed before each sum is scaled, if that is not all of them.
    pub group_depth: Option<i64>,
    /// For each factor, the bits that its values need, if that is known to be less than its type has.
    pub value_bits: [Option<u32>; 2],
    /// For each factor, whether its elements are known before a call, so that it can be packed once.
    pub is_constant: [bool; 2],
}

/// Why a contraction is computed without the engine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("no instruction takes {lhs} × {rhs} → {sum}")]
    Types {
        lhs: String,
        rhs: String,
        sum: String,
    },
    #[error("{0} is statically 1, so there is no outer product")]
    Thin(&'static str),
    #[error("its terms are combined by {0}, not added")]
    Combiner(String),
    #[error("its terms are selected one by one, as by a mask that is not a box")]
    Selected,
    #[error("its terms are not products of two operands")]
    Terms,
    #[error(
        "each product is scaled, and its ops lack the fastmath<reassoc> to scale the sum instead"
    )]
    Scaled,
    #[error("its products are rounded or wrapped in a narrower type than the sum")]
    NarrowProducts,
    #[error("its operands are not strided buffers under linear subscripts")]
    Layout,
}

impl Number {
    pub const fn signed(element: ElementType) -> Self {
        Self {
            element,
            signed: true,
        }
    }

    pub const fn unsigned(element: ElementType) -> Self {
        Self {
            element,
            signed: false,
        }
    }

    /// Whether every value of `other` is a value of this type.
    pub fn holds(self, other: Self) -> bool {
        let wider = self.element.bits() > other.element.bits();
        self == other
            || wider
                && self.element.is_float() == other.element.is_float()
                && (self.signed || !other.signed)
    }

    /// Whether a factor needs a bias to be an operand of this type, which trades signed for unsigned.
    /// `None` if even that can't make it one.
    pub fn needs_bias_for(self, factor: Self) -> Option<bool> {
        let opposite = Self {
            signed: !self.signed,
            ..self
        };
        match self.holds(factor) {
            true => Some(false),
            false => (!self.element.is_float() && opposite.holds(factor)).then_some(true),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.element.is_float(), self.signed) {
            (true, _) => self.element.fmt(f),
            (false, true) => write!(f, "s{}", self.element.bits()),
            (false, false) => write!(f, "u{}", self.element.bits()),
        }
    }
}

impl Problem {
    /// With dynamic sizes, and nothing known of the factors' values.
    pub fn of_types([lhs, rhs]: [Number; 2], sum: ElementType) -> Self {
        Self {
            lhs,
            rhs,
            sum,
            batch: None,
            m: None,
            n: None,
            k: None,
            group_depth: None,
            value_bits: [None; 2],
            is_constant: [false; 2],
        }
    }

    /// Refuses the one kind of shape that a matrix engine isn't used for.
    pub fn require_outer_product(&self) -> Result<(), Reason> {
        match (self.m, self.n) {
            (Some(1), _) => Err(Reason::Thin("M")),
            (_, Some(1)) => Err(Reason::Thin("N")),
            _ => Ok(()),
        }
    }

    /// For a matrix times a vector, whether the matrix is constant.
    pub fn has_constant_matrix(&self) -> bool {
        self.is_constant[usize::from(self.n != Some(1))]
    }

    /// The same with its factors exchanged, if that makes a lone column a lone row.
    pub fn with_lone_row(&self) -> Self {
        match self.n {
            Some(1) => Self {
                lhs: self.rhs,
                rhs: self.lhs,
                m: self.n,
                n: self.m,
                value_bits: [self.value_bits[1], self.value_bits[0]],
                is_constant: [self.is_constant[1], self.is_constant[0]],
                ..*self
            },
            _ => *self,
        }
    }

    /// The bits that a factor's values need.
    pub fn bits(&self, side: Side) -> u32 {
        self.value_bits[side].unwrap_or([self.lhs, self.rhs][side].element.bits())
    }

    /// Whether sums kept in `accumulator` give the IR's result: wrapped alike, or no less precise.
    pub fn can_accumulate_in(&self, accumulator: ElementType) -> bool {
        Number::signed(accumulator).holds(Number::signed(self.sum))
    }

    /// The reason for a target that has no instruction for these types.
    pub fn unsupported_types(&self) -> Reason {
        Reason::Types {
            lhs: self.lhs.to_string(),
            rhs: self.rhs.to_string(),
            sum: self.sum.to_string(),
        }
    }
}
