//! HLSL's wave intrinsics, as operations of a subgroup's active invocations.

use super::values::{Lanes, unsupported};
use crate::spirv::{
    emit::{Emit, Lowered},
    integer::Int,
};
use matrix_dialects::{Builder, NewOp, OpName, Type, Value, attr, spirv};

/// Each reduction with its instructions for floats and for integers, and whether those are signed.
const REDUCTIONS: &[(&str, OpName, OpName, bool)] = &[
    (
        "reduce.sum",
        spirv::GROUP_NON_UNIFORM_F_ADD,
        spirv::GROUP_NON_UNIFORM_I_ADD,
        false,
    ),
    (
        "reduce.max",
        spirv::GROUP_NON_UNIFORM_F_MAX,
        spirv::GROUP_NON_UNIFORM_S_MAX,
        true,
    ),
    (
        "reduce.min",
        spirv::GROUP_NON_UNIFORM_F_MIN,
        spirv::GROUP_NON_UNIFORM_S_MIN,
        true,
    ),
    (
        "reduce.umax",
        spirv::GROUP_NON_UNIFORM_F_MAX,
        spirv::GROUP_NON_UNIFORM_U_MAX,
        false,
    ),
    (
        "reduce.umin",
        spirv::GROUP_NON_UNIFORM_F_MIN,
        spirv::GROUP_NON_UNIFORM_U_MIN,
        false,
    ),
];

/// The result of `llvm.spv.wave.NAME`. `lane` is the LLVM type of the result's lanes.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    lane: Type<'c>,
    operands: &[Lanes<'c>],
) -> Lowered<Lanes<'c>> {
    let bits = lane.bits().filter(|&bits| bits <= 64 && !lane.is_bf16());
    let bits = bits.ok_or_else(unsupported)?;
    let op = |name: OpName<'c>, operands: &[Value<'c>]| {
        (b.op(name).operands(operands)).attribute(
            attr::EXECUTION_SCOPE,
            b.dialect_attr("#spirv.scope<Subgroup>"),
        )
    };
    let total = |op: NewOp<'c>, ty| {
        (op.attribute(
            attr::GROUP_OPERATION,
            b.dialect_attr("#spirv.group_operation<Reduce>"),
        ))
        .value(ty)
    };
    let ballot = |condition| {
        op(spirv::GROUP_NON_UNIFORM_BALLOT, condition).value(b.int_type(32).vector(&[4]))
    };
    // Booleans and odd widths cross the subgroup in a container.
    let each = |values: &Lanes<'c>, is_signed, exchange: &dyn Fn(Value<'c>) -> Value<'c>| {
        let exchanged = |&value: &Value<'c>| match lane.is_float() {
            true => exchange(value),
            false => {
                let int = Int::new(b, value, bits);
                let container = if is_signed {
                    int.signed()
                } else {
                    int.unsigned()
                };
                Int::wrap(b, exchange(container), bits).lane()
            }
        };
        values.iter().map(exchanged).collect()
    };
    Ok(match (name, operands) {
        ("is.first.lane", []) => vec![op(spirv::GROUP_NON_UNIFORM_ELECT, &[]).value(lane)],
        ("all", [condition]) => vec![op(spirv::GROUP_NON_UNIFORM_ALL, condition).value(lane)],
        ("any", [condition]) => vec![op(spirv::GROUP_NON_UNIFORM_ANY, condition).value(lane)],
        ("ballot", [condition]) => {
            let words = ballot(condition);
            (0..4).map(|i| b.component(words, i)).collect()
        }
        ("active.countbits", [condition]) => {
            vec![total(
                op(
                    spirv::GROUP_NON_UNIFORM_BALLOT_BIT_COUNT,
                    &[ballot(condition)],
                ),
                lane,
            )]
        }
        ("readlane", [values, from]) => each(values, false, &|x| {
            op(spirv::GROUP_NON_UNIFORM_SHUFFLE, &[x, from[0]]).value(x.ty())
        }),
        (_, [values])
            if let Some(&(_, float, integer, is_signed)) =
                REDUCTIONS.iter().find(|it| it.0 == name) =>
        {
            let name = if lane.is_float() { float } else { integer };
            each(values, is_signed, &|x| total(op(name, &[x]), x.ty()))
        }
        _ => return Err(unsupported()),
    })
}
