use crate::{Op, Type, Value};
use mlir_sys::*;
use std::iter::successors;

handle! {
    /// A list of ops with arguments.
    Block, MlirBlock, mlirBlockPrint
}

impl<'c> Block<'c> {
    pub fn parent(self) -> Op<'c> {
        Op::new(capi!(mlirBlockGetParentOperation(self.raw)))
    }

    pub(crate) fn next(self) -> Option<Self> {
        Self::or_none(capi!(mlirBlockGetNextInRegion(self.raw)))
    }

    pub fn first_op(self) -> Option<Op<'c>> {
        Op::or_none(capi!(mlirBlockGetFirstOperation(self.raw)))
    }

    pub fn ops(self) -> Vec<Op<'c>> {
        successors(self.first_op(), |op| op.next()).collect()
    }

    pub fn terminator(self) -> Option<Op<'c>> {
        self.first_op()?;
        Op::or_none(capi!(mlirBlockGetTerminator(self.raw)))
    }

    /// The operands of its terminator.
    pub fn yielded(self) -> Vec<Value<'c>> {
        self.terminator().map(Op::operands).unwrap_or_default()
    }

    pub fn arguments(self) -> Vec<Value<'c>> {
        (0..capi!(mlirBlockGetNumArguments(self.raw)))
            .map(|i| Value::new(capi!(mlirBlockGetArgument(self.raw, i))))
            .collect()
    }

    pub fn add_argument(self, ty: Type<'c>) -> Value<'c> {
        let location = self.parent().location();
        Value::new(capi!(mlirBlockAddArgument(self.raw, ty.raw, location.raw)))
    }
}
