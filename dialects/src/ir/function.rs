//! Questions about functions and calls that hold for the `func` and `llvm` dialects alike.

use crate::{Op, Type, attr, func, llvm};
use mlir_sys::*;
use std::borrow::Cow;

impl<'c> Op<'c> {
    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(name).is_some()
    }

    pub fn is_function(self) -> bool {
        self.is(func::FUNC) || self.is(llvm::FUNC)
    }

    /// This op if it is a function, or else the functions inside it.
    pub fn functions(self) -> Vec<Self> {
        if self.is_function() {
            return vec![self];
        }
        let inside = self
            .regions()
            .into_iter()
            .flatten()
            .flat_map(|block| block.ops());
        inside.flat_map(Self::functions).collect()
    }

    pub fn enclosing_function(self) -> Option<Self> {
        self.ancestors().find(|op| op.is_function())
    }

    /// The types of a function's arguments and results.
    pub fn signature_types(self) -> Vec<Type<'c>> {
        let Some(ty) = self.attribute(attr::FUNCTION_TYPE).and_then(|it| it.ty()) else {
            return Vec::new();
        };
        if let Some((inputs, results)) = ty.signature() {
            return [inputs, results].concat();
        }
        assert!(self.is(llvm::FUNC));
        let inputs = (0..capi!(mlirLLVMFunctionTypeGetNumInputs(ty.raw)))
            .map(|i| capi!(mlirLLVMFunctionTypeGetInput(ty.raw, i)));
        inputs
            .chain([capi!(mlirLLVMFunctionTypeGetReturnType(ty.raw))])
            .map(Type::new)
            .collect()
    }

    /// The name of the LLVM intrinsic that it calls, or else its own name.
    pub fn instruction_name(self) -> Cow<'c, str> {
        let callee = match self.name() {
            llvm::CALL_INTRINSIC => self.attribute(attr::INTRIN),
            llvm::CALL | func::CALL => self.attribute(attr::CALLEE),
            _ => None,
        };
        let intrinsic = callee
            .and_then(|it| it.string())
            .filter(|name| name.starts_with("llvm."));
        intrinsic.map_or(self.name().as_str().into(), Cow::Owned)
    }
}
