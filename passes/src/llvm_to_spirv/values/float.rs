//! Floating-point instructions and intrinsics.

use super::{integer::Int, number_attribute, unsupported};
use crate::fast_math::may_be_rewritten;
use crate::llvm_to_spirv::{Lowered, emit::Emit};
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

pub(super) fn unfused<'c>(
    b: Builder<'c>,
    instruction: OpName<'c>,
    operands: &[Value<'c>],
) -> Value<'c> {
    (b.op(instruction).operands(operands))
        .attribute("no_contraction", b.unit_attr())
        .value(operands[0].ty())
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

fn less<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    b.test(spirv::F_ORD_LESS_THAN, &[x, y])
}

fn magnitude<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    b.apply(spirv::GL_F_ABS, &[x])
}

pub(super) fn constant<'c>(b: Builder<'c>, like: Value<'c>, number: f64) -> Value<'c> {
    b.literal(b.float_attr(like.ty(), number), like.ty())
}

pub(super) fn width(x: Value) -> u32 {
    x.ty().bits().expect("a float has a width")
}

pub(super) fn fraction_bits(x: Value) -> u32 {
    match width(x) {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

pub(super) fn bits<'c>(b: Builder<'c>, x: Value<'c>) -> Int<'c> {
    Int::bits_of(b, x, width(x))
}

pub(super) fn copy_sign<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    let (sign, x_bits) = (1 << (width(x) - 1), bits(b, x));
    ((x_bits & x_bits.like(!sign)) | (bits(b, y) & x_bits.like(sign))).read_as(x.ty())
}

/// GLSL's `Round` may send a half either way.
pub(super) fn round_half_away<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    let size = magnitude(b, x);
    let down = b.apply(spirv::GL_FLOOR, &[size]);
    let up = unfused(b, spirv::F_ADD, &[down, constant(b, x, 1.0)]);
    let fraction = unfused(b, spirv::F_SUB, &[size, down]);
    copy_sign(
        b,
        b.pick(less(b, fraction, constant(b, x, 0.5)), down, up),
        x,
    )
}

/// Without AVX-512, lavapipe's `RoundEven` of a double is wrong at halves and above 2²⁴.
pub(crate) fn round_half_even<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    if !x.ty().is_f64() {
        return b.apply(spirv::GL_ROUND_EVEN, &[x]);
    }
    let (size, half) = (magnitude(b, x), constant(b, x, 0.5));
    let down = b.apply(spirv::GL_FLOOR, &[size]);
    let up = unfused(b, spirv::F_ADD, &[down, constant(b, x, 1.0)]);
    let fraction = unfused(b, spirv::F_SUB, &[size, down]);
    let pairs = unfused(b, spirv::F_MUL, &[down, half]);
    let is_odd = less(b, b.apply(spirv::GL_FLOOR, &[pairs]), pairs);
    let is_tie = b.test(spirv::F_ORD_EQUAL, &[fraction, half]);
    let goes_up = b.pick(is_tie, is_odd, less(b, half, fraction));
    copy_sign(b, b.pick(goes_up, up, down), x)
}

/// `x` if `low` is below `high`, counting -0 below +0, or else `y`.
/// GLSL's `FMin` and `FMax` are undefined for NaN.
pub(super) fn extremum<'c>(
    b: Builder<'c>,
    nan_wins: bool,
    [x, y]: [Value<'c>; 2],
    [low, high]: [Value<'c>; 2],
) -> Value<'c> {
    let tie = [
        b.test(spirv::F_ORD_EQUAL, &[x, y]),
        bits(b, low).is_negative(),
    ];
    let is_lower = b.test(
        spirv::LOGICAL_OR,
        &[less(b, low, high), b.test(spirv::LOGICAL_AND, &tie)],
    );
    let nan = b.test(spirv::IS_NAN, &[if nan_wins { x } else { y }]);
    b.pick(b.test(spirv::LOGICAL_OR, &[is_lower, nan]), x, y)
}

/// C's `fmod`, by long division. Vulkan's `OpFRem` is only as good as `x - y * trunc(x / y)`.
pub(crate) fn remainder<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    let (dividend, divisor) = (magnitude(b, x), magnitude(b, y));
    let scaled = |step, by| unfused(b, spirv::F_MUL, &[step, constant(b, x, by)]);
    let both = |first, second| b.test(spirv::LOGICAL_AND, &[first, second]);
    let is_defined = both(
        less(b, dividend, constant(b, x, f64::INFINITY)),
        less(b, constant(b, x, 0.0), divisor),
    );
    let [largest] = b.repeat([divisor], |[step]| {
        let twice = scaled(step, 2.0);
        let fits = both(
            is_defined,
            b.test(spirv::F_ORD_LESS_THAN_EQUAL, &[twice, dividend]),
        );
        (
            both(fits, less(b, step, twice)),
            [b.pick(fits, twice, step)],
        )
    });
    let [rest, _] = b.repeat([dividend, largest], |[rest, step]| {
        let reduced = unfused(b, spirv::F_SUB, &[rest, step]);
        let rest = b.pick(less(b, rest, step), rest, reduced);
        (less(b, divisor, step), [rest, scaled(step, 0.5)])
    });
    b.pick(is_defined, copy_sign(b, rest, x), constant(b, x, f64::NAN))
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
