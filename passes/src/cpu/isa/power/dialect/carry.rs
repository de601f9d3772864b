//! Upstream's conversions know only LLVM's types for accumulators and pairs, so those carry them
//! through loops and branches.

use super::{CAST, Register, convert_register, erase_unused_casts, slot_type};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, Type, Value, arith,
    ppc_mma::{OpInfo, Slot},
    ub,
};

pub static CARRY_IN_VECTORS: Pass = Pass {
    name: "ppc-mma-carry-in-vectors",
    summary: "Give accumulators and pairs LLVM's types everywhere but at ppc_mma ops",
    options: &[],
    body: PassBody::Rewrite(carry),
};

pub(super) const NOT_IN_SIGNATURES: &str = "an accumulator or a pair can't be passed to or from a function; pass its rows, or inline the function";

fn carry<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let is_register = |(_, slot): &(usize, &Slot)| matches!(slot, Slot::Acc | Slot::Pair);
    for op in hold_in_vectors(b, root)? {
        let info = OpInfo::named(op.name()).expect("the op is of the dialect");
        b.move_before(op);
        for (index, slot) in info.operands.iter().enumerate().filter(is_register) {
            op.set_operand(
                index,
                convert_register(b, op.operand(index), slot_type(b, *slot)),
            );
        }
        b.move_to(Point::after(op));
        if let Some((_, slot)) = info.results.iter().enumerate().find(is_register) {
            let (result, vector) = (op.result(), op.result().ty());
            result.retype(slot_type(b, *slot), || b.cast(CAST, result, vector));
        }
    }
    erase_unused_casts(b, root);
    Ok(())
}

/// Gives every accumulator and pair LLVM's type, and returns the `ppc_mma` ops, which that leaves invalid.
pub(super) fn hold_in_vectors<'c>(b: Builder<'c>, root: Op<'c>) -> Result<Vec<Op<'c>>, Failed> {
    let registers = Register::both(b);
    let register_of = |ty: Type<'c>| registers.into_iter().find(|register| register.ty == ty);
    for op in root.walk() {
        if op.is_function()
            && op
                .signature_types()
                .into_iter()
                .any(|ty| register_of(ty).is_some())
        {
            return Err(op.error(NOT_IN_SIGNATURES));
        }
        if matches!(op.name(), arith::SELECT | ub::POISON)
            && let Some(register) = register_of(op.result().ty())
        {
            b.move_before(op);
            let value = match op.operands()[..] {
                [condition, then, otherwise] => register.select(condition, then, otherwise),
                _ => register.zero(),
            };
            b.replace(op, &[value]);
        }
    }
    let ops = root.walk();
    for value in ops.iter().flat_map(|op| op.defined_values()) {
        if let Some(register) = register_of(value.ty()) {
            value.set_type(register.llvm_type);
        }
    }
    let types = |values: Vec<Value<'c>>| values.into_iter().map(Value::ty);
    for &cast in ops
        .iter()
        .filter(|op| op.is(CAST) && types(op.operands()).eq(types(op.results())))
    {
        b.replace(cast, &cast.operands());
    }
    Ok(ops
        .into_iter()
        .filter(|op| op.dialect() == "ppc_mma")
        .collect())
}
