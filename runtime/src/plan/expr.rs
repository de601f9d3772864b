//! Integer expressions over a call's arguments.

use std::ops;

use serde::{Deserialize, Serialize};

/// A 64-bit integer that the host works out for each call. Truth is 1 and falsehood 0.
///
/// The operators and methods fold what is known, so a static size stays an [`Expr::Number`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Expr {
    /// The size of an argument's dimension.
    Size(usize, usize),
    /// The stride of an argument's dimension, in elements.
    Stride(usize, usize),
    /// The position of an argument's first element in its buffer.
    Offset(usize),
    /// The size of an argument's whole buffer.
    Bytes(usize),
    /// A scalar argument: an integer's signed value, or a float's bits.
    Scalar(usize),
    /// A loop's counter, or what a step has set.
    Variable(usize),
    /// The second operand unless the first is 0, else the third. The other is not evaluated.
    Select(Box<[Expr; 3]>),
    /// A number.
    #[serde(untagged)]
    Number(i64),
    /// An operator and its operands.
    #[serde(untagged)]
    Binary(Operator, Box<Expr>, Box<Expr>),
}

/// An operator on two integers. Division by zero refuses the call, as does overflow unless it wraps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operator {
    /// The sum.
    #[serde(rename = "+")]
    Add,
    /// The difference.
    #[serde(rename = "-")]
    Sub,
    /// The product.
    #[serde(rename = "*")]
    Mul,
    /// The quotient, rounded towards zero.
    #[serde(rename = "/")]
    Div,
    /// The remainder of [`Operator::Div`].
    #[serde(rename = "%")]
    Rem,
    /// The quotient, rounded up.
    #[serde(rename = "ceildiv")]
    CeilDiv,
    /// The lesser; on truths, "and".
    #[serde(rename = "min")]
    Min,
    /// The greater; on truths, "or".
    #[serde(rename = "max")]
    Max,
    /// Whether the first is at most the second.
    #[serde(rename = "<=")]
    AtMost,
    /// Whether they are equal.
    #[serde(rename = "==")]
    Equal,
    /// The sum's low 64 bits.
    #[serde(rename = "wrapping+")]
    WrappingAdd,
    /// The difference's low 64 bits.
    #[serde(rename = "wrapping-")]
    WrappingSub,
    /// The product's low 64 bits.
    #[serde(rename = "wrapping*")]
    WrappingMul,
    /// The quotient of both as unsigned numbers.
    #[serde(rename = "unsigned/")]
    UnsignedDiv,
    /// The remainder of [`Operator::UnsignedDiv`].
    #[serde(rename = "unsigned%")]
    UnsignedRem,
}

impl Operator {
    pub(crate) fn apply(self, x: i64, y: i64) -> Option<i64> {
        match self {
            Self::Add => x.checked_add(y),
            Self::Sub => x.checked_sub(y),
            Self::Mul => x.checked_mul(y),
            Self::Div => x.checked_div(y),
            Self::Rem => x.checked_rem(y),
            Self::CeilDiv => Some(x.checked_div(y)? + i64::from(x % y != 0 && (x < 0) == (y < 0))),
            Self::Min => Some(x.min(y)),
            Self::Max => Some(x.max(y)),
            Self::AtMost => Some((x <= y).into()),
            Self::Equal => Some((x == y).into()),
            Self::WrappingAdd => Some(x.wrapping_add(y)),
            Self::WrappingSub => Some(x.wrapping_sub(y)),
            Self::WrappingMul => Some(x.wrapping_mul(y)),
            Self::UnsignedDiv => Some((x as u64).checked_div(y as u64)? as i64),
            Self::UnsignedRem => Some((x as u64).checked_rem(y as u64)? as i64),
        }
    }
}

impl Expr {
    /// Applies an operator, folding it if it can.
    pub fn binary(operator: Operator, x: impl Into<Self>, y: impl Into<Self>) -> Self {
        use Operator::*;
        let (x, y) = (x.into(), y.into());
        if let Some(value) = x
            .known()
            .zip(y.known())
            .and_then(|(x, y)| operator.apply(x, y))
        {
            return value.into();
        }
        match (operator, x.known(), y.known()) {
            (Add | WrappingAdd, Some(0), _) | (Mul | WrappingMul, Some(1), _) => y,
            (Add | Sub | WrappingAdd | WrappingSub, _, Some(0))
            | (Mul | Div | CeilDiv | WrappingMul | UnsignedDiv, _, Some(1)) => x,
            (Mul, Some(0), _) | (Mul, _, Some(0)) | (Rem, _, Some(1)) => 0.into(),
            (Rem, _, Some(divisor)) if x.is_multiple_of(divisor) => 0.into(),
            // A negative multiple of any other number is none once it is read as unsigned.
            (UnsignedRem, _, Some(divisor))
                if divisor.count_ones() == 1 && (divisor == 1 || x.is_multiple_of(divisor)) =>
            {
                0.into()
            }
            (Min | Max, ..) if x == y => x,
            (Sub, ..) if x == y => 0.into(),
            (AtMost | Equal, ..) if x == y => 1.into(),
            (AtMost, Some(..=0), _) if matches!(y, Self::Size(..)) => 1.into(),
            _ => Self::Binary(operator, x.into(), y.into()),
        }
    }

    /// The value, if it is the same for every call.
    pub fn known(&self) -> Option<i64> {
        match self {
            Self::Number(value) => Some(*value),
            _ => None,
        }
    }

    /// The quotient, rounded up.
    pub fn ceil_div(self, divisor: impl Into<Self>) -> Self {
        Self::binary(Operator::CeilDiv, self, divisor)
    }

    /// The lesser of two numbers.
    pub fn lesser(self, other: impl Into<Self>) -> Self {
        Self::binary(Operator::Min, self, other)
    }

    /// The greater of two numbers.
    pub fn greater(self, other: impl Into<Self>) -> Self {
        Self::binary(Operator::Max, self, other)
    }

    /// Whether this is at most `other`.
    pub fn at_most(self, other: impl Into<Self>) -> Self {
        Self::binary(Operator::AtMost, self, other)
    }

    /// Whether this equals `other`.
    pub fn equals(self, other: impl Into<Self>) -> Self {
        Self::binary(Operator::Equal, self, other)
    }

    /// Whether both truths hold.
    pub fn and(self, other: Self) -> Self {
        match (self.known(), other.known()) {
            (Some(0), _) | (_, Some(1)) => self,
            (_, Some(0)) | (Some(1), _) => other,
            _ => self.lesser(other),
        }
    }

    /// Whether either truth holds.
    pub fn or(self, other: Self) -> Self {
        match (self.known(), other.known()) {
            (Some(1), _) | (_, Some(0)) => self,
            (_, Some(1)) | (Some(0), _) => other,
            _ => self.greater(other),
        }
    }

    /// `then` if this truth holds, else `otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (then, otherwise) = (then.into(), otherwise.into());
        match self.known() {
            Some(0) => otherwise,
            None if then != otherwise => Self::Select([self, then, otherwise].into()),
            _ => then,
        }
    }

    /// The number of operators and leaves.
    pub fn node_count(&self) -> usize {
        match self {
            Self::Binary(_, x, y) => 1 + x.node_count() + y.node_count(),
            Self::Select(operands) => 1 + operands.iter().map(Self::node_count).sum::<usize>(),
            _ => 1,
        }
    }

    fn is_multiple_of(&self, divisor: i64) -> bool {
        match self {
            Self::Number(value) => value.checked_rem(divisor) == Some(0),
            Self::Binary(Operator::Mul, x, y) => {
                x.is_multiple_of(divisor) || y.is_multiple_of(divisor)
            }
            Self::Binary(Operator::Add | Operator::Sub, x, y) => {
                x.is_multiple_of(divisor) && y.is_multiple_of(divisor)
            }
            _ => false,
        }
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self::Number(value)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::binary(Operator::$name, self, other)
            }
        }

        impl<T: Into<Expr>> ops::$name<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::binary(Operator::$name, self, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        self.equals(0)
    }
}

impl std::iter::Product for Expr {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.fold(1.into(), |product, factor| product * factor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_prefix_notation() {
        let expr = Expr::Size(0, 1).ceil_div(128) * Expr::Scalar(2);
        let text = r#"["*",["ceildiv",{"size":[0,1]},128],{"scalar":2}]"#;
        assert_eq!(serde_json::to_string(&expr).unwrap(), text);
        assert_eq!(serde_json::from_str::<Expr>(text).unwrap(), expr);
    }

    #[test]
    fn folding_keeps_the_value() {
        let size = Expr::Size(0, 0);
        assert_eq!((&size * 16 + 32) % 8, 0.into());
        assert_eq!(((&size * 16 + 4) % 8).known(), None);
        assert_eq!((Expr::from(1) / 0).known(), None);
        let rounded_up =
            [(7, 2), (-7, 2), (7, -2), (-7, -2), (6, 2)].map(|(x, y)| Expr::from(x).ceil_div(y));
        assert_eq!(rounded_up, [4, -3, -3, 4, 3].map(Expr::from));
    }
}
