//! Subscripts as IR: computed from loop indices, or written as an affine map.

use crate::{AffineMap, Builder, Index, Subscript, Subscript::*};
use mlir_sys::*;

impl Subscript {
    /// Its value, given the index of each loop.
    pub fn at<'c>(&self, b: Builder<'c>, index: &impl Fn(usize) -> Index<'c>) -> Index<'c> {
        match self {
            Loop(i) => index(*i),
            Constant(number) => b.index(*number),
            Sum(terms) => terms[0].at(b, index) + terms[1].at(b, index),
            Multiple(it, factor) => it.at(b, index) * *factor,
            Quotient(it, divisor) => it.at(b, index) / *divisor,
            Remainder(it, divisor) => it.at(b, index) % *divisor,
        }
    }

    fn write(&self, context: MlirContext) -> MlirAffineExpr {
        let constant = |number: &i64| capi!(mlirAffineConstantExprGet(context, *number));
        let write = |it: &Self| it.write(context);
        match self {
            Loop(i) => capi!(mlirAffineDimExprGet(context, *i as isize)),
            Constant(number) => constant(number),
            Sum(terms) => capi!(mlirAffineAddExprGet(write(&terms[0]), write(&terms[1]))),
            Multiple(it, by) => capi!(mlirAffineMulExprGet(write(it), constant(by))),
            Quotient(it, by) => capi!(mlirAffineFloorDivExprGet(write(it), constant(by))),
            Remainder(it, by) => capi!(mlirAffineModExprGet(write(it), constant(by))),
        }
    }
}

impl<'c> Builder<'c> {
    /// The map from `loops` indices to these subscripts.
    pub fn affine_map(self, loops: usize, subscripts: &[Subscript]) -> AffineMap<'c> {
        let mut results: Vec<_> = (subscripts.iter().map(|it| it.write(self.context()))).collect();
        AffineMap::new(capi!(mlirAffineMapGet(
            self.context(),
            loops as isize,
            0,
            results.len() as isize,
            results.as_mut_ptr()
        )))
    }
}
