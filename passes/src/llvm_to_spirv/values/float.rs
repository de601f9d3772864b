//! Floating-point instructions and intrinsics.

use super::{number_attribute, unsupported};
use crate::{
    fast_math::may_be_rewritten,
    spirv::{
        emit::{Emit, Lowered},
        float::{
            bits, copy_sign, extremum, fraction_bits, magnitude, remainder, round_half_away,
            round_half_even, unfused, width,
        },
    },
};
use matrix_dialects::{Builder, Op, OpName, Value, attr, llvm::FCmpPredicate, spirv};

/// What is one SPIR-V instruction, which a driver may fuse with its neighbours unless told not to.
const ARITHMETIC: &[(&str, OpName)] = &[
    ("fadd", spirv::F_ADD),
    ("fsub", spirv::F_SUB),
    ("fmul", spirv::F_MUL),
    ("fdiv", spirv::F_DIV),
    ("fma", spirv::GL_FMA),
];

/// Functions of GLSL.std.450, each with the widest type that it takes.
const FUNCTIONS: &[(&str, OpName, u32)] = &[
    ("fabs", spirv::GL_F_ABS, 64),
    ("floor", spirv::GL_FLOOR, 64),
    ("ceil", spirv::GL_CEIL, 64),
    ("sqrt", spirv::GL_SQRT, 64),
    ("fmuladd", spirv::GL_FMA, 64),
    ("exp", spirv::GL_EXP, 32),
    ("exp2", spirv::GL_EXP2, 32),
    ("log", spirv::GL_LOG, 32),
    ("log2", spirv::GL_LOG2, 32),
    ("sin", spirv::GL_SIN, 32),
    ("cos", spirv::GL_COS, 32),
    ("tan", spirv::GL_TAN, 32),
    ("asin", spirv::GL_ASIN, 32),
    ("acos", spirv::GL_ACOS, 32),
    ("atan", spirv::GL_ATAN, 32),
];

/// One lane of a floating-point instruction or intrinsic.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    operands: &[Value<'c>],
) -> Lowered<Value<'c>> {
    let ty = operands[0].ty();
    if operands.iter().any(|operand| operand.ty() != ty) {
        return Err(unsupported());
    }
    if ty.is_bf16() {
        return Err("Vulkan has no bfloat arithmetic; extend to float first".into());
    }
    if let Some(&(_, instruction)) = ARITHMETIC.iter().find(|(llvm, _)| *llvm == name) {
        return Ok(match may_be_rewritten(op) {
            true => b.op(instruction).operands(operands).value(ty),
            false => unfused(b, instruction, operands),
        });
    }
    let takes =
        |&&(llvm, _, widest): &&(&str, OpName, u32)| llvm == name && ty.bits() <= Some(widest);
    if let Some(&(_, function, _)) = FUNCTIONS.iter().find(takes) {
        return Ok(b.apply(function, operands));
    }
    Ok(match (name, operands) {
        ("fneg", &[x]) => b.apply(spirv::F_NEGATE, &[x]),
        ("canonicalize" | "arithmetic.fence", &[x]) => x,
        ("fcmp", &[x, y]) => compare(b, FCmpPredicate::of(op).ok_or_else(unsupported)?, x, y),
        ("frem", &[x, y]) => remainder(b, x, y),
        ("copysign", &[x, y]) => copy_sign(b, x, y),
        ("trunc", &[x]) => copy_sign(b, b.apply(spirv::GL_FLOOR, &[magnitude(b, x)]), x),
        ("round", &[x]) => round_half_away(b, x),
        ("roundeven" | "rint" | "nearbyint", &[x]) => round_half_even(b, x),
        ("minnum" | "minimumnum" | "minimum", &[x, y]) => {
            extremum(b, name == "minimum", [x, y], [x, y])
        }
        ("maxnum" | "maximumnum" | "maximum", &[x, y]) => {
            extremum(b, name == "maximum", [x, y], [y, x])
        }
        ("is.fpclass", &[x]) => is_in_class(b, x, number_attribute(op, attr::BIT)),
        _ => return Err(unsupported()),
    })
}

fn compare<'c>(b: Builder<'c>, predicate: FCmpPredicate, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    use FCmpPredicate::*;
    let unordered = || {
        b.test(
            spirv::LOGICAL_OR,
            &[x, y].map(|side| b.test(spirv::IS_NAN, &[side])),
        )
    };
    let relation = match predicate {
        False | True => return b.number(b.int_type(1), (predicate == True).into()),
        Ord => return b.test(spirv::LOGICAL_NOT, &[unordered()]),
        Uno => return unordered(),
        Oeq => spirv::F_ORD_EQUAL,
        Ogt => spirv::F_ORD_GREATER_THAN,
        Oge => spirv::F_ORD_GREATER_THAN_EQUAL,
        Olt => spirv::F_ORD_LESS_THAN,
        Ole => spirv::F_ORD_LESS_THAN_EQUAL,
        One => spirv::F_ORD_NOT_EQUAL,
        Ueq => spirv::F_UNORD_EQUAL,
        Ugt => spirv::F_UNORD_GREATER_THAN,
        Uge => spirv::F_UNORD_GREATER_THAN_EQUAL,
        Ult => spirv::F_UNORD_LESS_THAN,
        Ule => spirv::F_UNORD_LESS_THAN_EQUAL,
        Une => spirv::F_UNORD_NOT_EQUAL,
    };
    b.test(relation, &[x, y])
}

/// Each bit of the mask stands for a range of the float's bits.
fn is_in_class<'c>(b: Builder<'c>, x: Value<'c>, mask: i64) -> Value<'c> {
    let (sign, normal) = (1u64 << (width(x) - 1), 1u64 << fraction_bits(x));
    let (infinity, quiet) = (sign - normal, sign - normal / 2);
    let numbers = [0..1, 1..normal, normal..infinity, infinity..infinity + 1];
    let nans = [infinity + 1..quiet, quiet..sign].into_iter().enumerate();
    let classes = (nans.flat_map(|(bit, range)| [(bit, 0, range.clone()), (bit, sign, range)]))
        .chain((0..4).map(|i| (5 - i, sign, numbers[i].clone())))
        .chain((0..4).map(|i| (6 + i, 0, numbers[i].clone())));
    let (x, none) = (bits(b, x), b.number(b.int_type(1), 0));
    (classes.filter(|(bit, ..)| mask >> bit & 1 == 1)).fold(none, |any, (_, sign, range)| {
        let past_start = x - x.like((sign + range.start) as i64);
        let inside = past_start.is_below(x.like((range.end - range.start) as i64), false);
        b.test(spirv::LOGICAL_OR, &[any, inside])
    })
}
