//! Affine expressions as plain data.

use crate::AffineMap;
use mlir_sys::*;

/// An affine expression of loop indices. Whatever it divides is never negative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    Loop(usize),
    Constant(i64),
    Sum(Box<[Self; 2]>),
    Multiple(Box<Self>, i64),
    Quotient(Box<Self>, i64),
    Remainder(Box<Self>, i64),
}
use Subscript::*;

impl Subscript {
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Constant(0), it) | (it, Constant(0)) => it,
            (x, y) => Sum(Box::new([x, y])),
        }
    }

    pub fn times(self, factor: i64) -> Self {
        match (self, factor) {
            (it, 1) => it,
            (Constant(0), _) | (_, 0) => Constant(0),
            (it, _) => Multiple(Box::new(it), factor),
        }
    }

    pub fn quotient(self, divisor: i64) -> Option<Self> {
        (divisor > 0 && self.is_natural()).then(|| match (self, divisor) {
            (it, 1) | (it @ Constant(0), _) => it,
            (it, _) => Quotient(Box::new(it), divisor),
        })
    }

    pub fn remainder(self, divisor: i64) -> Option<Self> {
        (divisor > 0 && self.is_natural()).then(|| match (self, divisor) {
            (_, 1) | (Constant(0), _) => Constant(0),
            (it, _) => Remainder(Box::new(it), divisor),
        })
    }

    /// Whether it can be seen never to be negative.
    fn is_natural(&self) -> bool {
        match self {
            Loop(_) | Quotient(..) | Remainder(..) => true,
            Constant(number) => *number >= 0,
            Sum(terms) => terms.iter().all(Self::is_natural),
            Multiple(it, factor) => *factor >= 0 && it.is_natural(),
        }
    }

    pub fn is_linear(&self) -> bool {
        match self {
            Loop(_) | Constant(_) => true,
            Sum(terms) => terms.iter().all(Self::is_linear),
            Multiple(it, _) => it.is_linear(),
            Quotient(..) | Remainder(..) => false,
        }
    }

    pub fn as_loop(&self) -> Option<usize> {
        match *self {
            Loop(i) => Some(i),
            _ => None,
        }
    }

    pub fn varies_with(&self, index: usize) -> bool {
        match self {
            Loop(i) => *i == index,
            Constant(_) => false,
            Sum(terms) => terms.iter().any(|it| it.varies_with(index)),
            Multiple(it, _) | Quotient(it, _) | Remainder(it, _) => it.varies_with(index),
        }
    }

    /// One more than the highest loop that it names.
    pub fn loop_count(&self) -> usize {
        match self {
            Loop(i) => i + 1,
            Constant(_) => 0,
            Sum(terms) => terms[0].loop_count().max(terms[1].loop_count()),
            Multiple(it, _) | Quotient(it, _) | Remainder(it, _) => it.loop_count(),
        }
    }

    /// Puts an expression in the place of each loop, unless a negative one might be divided.
    pub fn substitute(&self, loops: &[Self]) -> Option<Self> {
        match self {
            Loop(i) => Some(loops[*i].clone()),
            Constant(_) => Some(self.clone()),
            Sum(terms) => Some((terms[0].substitute(loops)?).plus(terms[1].substitute(loops)?)),
            Multiple(it, factor) => Some(it.substitute(loops)?.times(*factor)),
            Quotient(it, divisor) => it.substitute(loops)?.quotient(*divisor),
            Remainder(it, divisor) => it.substitute(loops)?.remainder(*divisor),
        }
    }

    fn read(raw: MlirAffineExpr) -> Option<Self> {
        if capi!(mlirAffineExprIsADim(raw)) {
            return Some(Loop(capi!(mlirAffineDimExprGetPosition(raw)) as usize));
        } else if capi!(mlirAffineExprIsAConstant(raw)) {
            return Some(Constant(capi!(mlirAffineConstantExprGetValue(raw))));
        } else if !capi!(mlirAffineExprIsABinary(raw)) {
            return None;
        }
        let lhs = Self::read(capi!(mlirAffineBinaryOpExprGetLHS(raw)))?;
        match Self::read(capi!(mlirAffineBinaryOpExprGetRHS(raw)))? {
            rhs if capi!(mlirAffineExprIsAAdd(raw)) => Some(lhs.plus(rhs)),
            Constant(by) if capi!(mlirAffineExprIsAMul(raw)) => Some(lhs.times(by)),
            Constant(by) if capi!(mlirAffineExprIsAFloorDiv(raw)) => lhs.quotient(by),
            Constant(by) if capi!(mlirAffineExprIsAMod(raw)) => lhs.remainder(by),
            Constant(by) if capi!(mlirAffineExprIsACeilDiv(raw)) => {
                lhs.plus(Constant(by.checked_sub(1)?)).quotient(by)
            }
            _ => None,
        }
    }
}

impl AffineMap<'_> {
    /// Its results, unless one has a symbol or might divide a negative number.
    pub fn subscripts(self) -> Option<Vec<Subscript>> {
        (0..capi!(mlirAffineMapGetNumResults(self.raw)))
            .map(|i| Subscript::read(capi!(mlirAffineMapGetResult(self.raw, i))))
            .collect()
    }
}
