use crate::Attribute;
use mlir_sys::*;

handle! {
    /// A map from loop indices to subscripts.
    AffineMap, MlirAffineMap, mlirAffineMapPrint
}

/// `constant + Σ coefficients[i] · input[i]`, where a map's inputs are its dimensions, then its symbols.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinearForm {
    pub coefficients: Vec<i64>,
    pub constant: i64,
}

impl LinearForm {
    /// The form that is just one of `count` inputs.
    pub fn input(input: usize, count: usize) -> Self {
        Self {
            coefficients: (0..count).map(|i| (i == input).into()).collect(),
            constant: 0,
        }
    }

    /// The input that the form equals, if it is exactly one.
    pub fn as_input(&self) -> Option<usize> {
        let mut used = self.inputs();
        let first = used.next()?;
        (used.next().is_none() && self.coefficients[first] == 1 && self.constant == 0)
            .then_some(first)
    }

    /// The inputs on which it depends.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.coefficients.len()).filter(|&i| self.coefficients[i] != 0)
    }
}

impl<'c> AffineMap<'c> {
    pub fn input_count(self) -> usize {
        capi!(mlirAffineMapGetNumInputs(self.raw)) as usize
    }

    /// Each result as a map of its own.
    pub fn results(self) -> Vec<Self> {
        (0..capi!(mlirAffineMapGetNumResults(self.raw)))
            .map(|mut i| Self::new(capi!(mlirAffineMapGetSubMap(self.raw, 1, &raw mut i))))
            .collect()
    }

    /// Each result as a linear form, or `None` if one divides or takes a remainder.
    pub fn linear_forms(self) -> Option<Vec<LinearForm>> {
        (0..capi!(mlirAffineMapGetNumResults(self.raw)))
            .map(|i| {
                let mut form = LinearForm {
                    coefficients: vec![0; self.input_count()],
                    constant: 0,
                };
                self.add_term(&mut form, capi!(mlirAffineMapGetResult(self.raw, i)), 1)?;
                Some(form)
            })
            .collect()
    }

    fn add_term(self, form: &mut LinearForm, term: MlirAffineExpr, factor: i64) -> Option<()> {
        let constant = |term| {
            capi!(mlirAffineExprIsAConstant(term))
                .then(|| factor.checked_mul(capi!(mlirAffineConstantExprGetValue(term))))?
        };
        let lhs = || capi!(mlirAffineBinaryOpExprGetLHS(term));
        let rhs = || capi!(mlirAffineBinaryOpExprGetRHS(term));
        if capi!(mlirAffineExprIsADim(term)) {
            form.coefficients[capi!(mlirAffineDimExprGetPosition(term)) as usize] += factor;
        } else if capi!(mlirAffineExprIsASymbol(term)) {
            let symbol = capi!(mlirAffineSymbolExprGetPosition(term));
            let input = capi!(mlirAffineMapGetNumDims(self.raw)) + symbol;
            form.coefficients[input as usize] += factor;
        } else if capi!(mlirAffineExprIsAAdd(term)) {
            self.add_term(form, lhs(), factor)?;
            self.add_term(form, rhs(), factor)?;
        } else if capi!(mlirAffineExprIsAMul(term)) {
            self.add_term(form, lhs(), constant(rhs())?)?;
        } else {
            form.constant += constant(term)?;
        }
        Some(())
    }

    pub fn to_attribute(self) -> Attribute<'c> {
        Attribute::new(capi!(mlirAffineMapAttrGet(self.raw)))
    }
}
