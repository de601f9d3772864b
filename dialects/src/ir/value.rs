use crate::{Attribute, Block, Op, OpName, Type, arith, attr};
use mlir_sys::*;

handle! {
    /// An op's result or a block's argument.
    Value, MlirValue, mlirValuePrint
}

/// One place where a value is an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use<'c> {
    pub op: Op<'c>,
    pub operand: usize,
}

impl<'c> Value<'c> {
    pub fn ty(self) -> Type<'c> {
        Type::new(capi!(mlirValueGetType(self.raw)))
    }

    pub fn set_type(self, ty: Type<'c>) {
        capi!(mlirValueSetType(self.raw, ty.raw));
    }

    /// Changes its type, and gives its present users what `convert` then makes of it.
    pub fn retype(self, ty: Type<'c>, convert: impl FnOnce() -> Self) {
        let uses = self.uses();
        self.set_type(ty);
        let converted = convert();
        uses.iter()
            .for_each(|it| it.op.set_operand(it.operand, converted));
    }

    /// Whether it is a constant zero of either sign, or a splat of one.
    pub fn is_zero(self) -> bool {
        let element = self.constant().map(|it| it.splat().unwrap_or(it));
        element.is_some_and(|it| it.integer() == Some(0) || it.float() == Some(0.0))
    }

    /// The op whose result it is.
    pub fn definition(self) -> Option<Op<'c>> {
        capi!(mlirValueIsAOpResult(self.raw))
            .then(|| Op::new(capi!(mlirOpResultGetOwner(self.raw))))
    }

    /// The op whose result it is, if that has this name.
    pub fn defined_by(self, name: OpName) -> Option<Op<'c>> {
        self.definition().filter(|op| op.is(name))
    }

    /// The block in which it is defined.
    pub fn block(self) -> Block<'c> {
        match self.definition() {
            Some(op) => op.block().expect("the value's op is not erased"),
            None => Block::new(capi!(mlirBlockArgumentGetOwner(self.raw))),
        }
    }

    /// Its place among its op's results or its block's arguments.
    pub fn position(self) -> usize {
        (match self.definition() {
            Some(_) => capi!(mlirOpResultGetResultNumber(self.raw)),
            None => capi!(mlirBlockArgumentGetArgNumber(self.raw)),
        }) as usize
    }

    pub fn is_defined_inside(self, op: Op<'c>) -> bool {
        op.contains(self.block().parent())
    }

    /// The value of the `arith.constant` that defines it.
    pub fn constant(self) -> Option<Attribute<'c>> {
        self.defined_by(arith::CONSTANT)?.attribute(attr::VALUE)
    }

    pub fn uses(self) -> Vec<Use<'c>> {
        let mut uses = Vec::new();
        let mut next = capi!(mlirValueGetFirstUse(self.raw));
        while !capi!(mlirOpOperandIsNull(next)) {
            uses.push(Use {
                op: Op::new(capi!(mlirOpOperandGetOwner(next))),
                operand: capi!(mlirOpOperandGetOperandNumber(next)) as usize,
            });
            next = capi!(mlirOpOperandGetNextUse(next));
        }
        uses
    }

    pub fn is_used(self) -> bool {
        let first = capi!(mlirValueGetFirstUse(self.raw));
        !capi!(mlirOpOperandIsNull(first))
    }

    /// Its use, if it has exactly one.
    pub fn only_use(self) -> Option<Use<'c>> {
        match self.uses()[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn replace_uses_with(self, other: Self) {
        if self != other {
            capi!(mlirValueReplaceAllUsesOfWith(self.raw, other.raw));
        }
    }
}
