//! The operations on floats that Vulkan lacks, or defines more loosely than IEEE 754 does.

use super::{emit::Emit, integer::Int};
use matrix_dialects::{Builder, OpName, Value, spirv};

pub fn unfused<'c>(b: Builder<'c>, instruction: OpName<'c>, operands: &[Value<'c>]) -> Value<'c> {
    (b.op(instruction).operands(operands))
        .attribute("no_contraction", b.unit_attr())
        .value(operands[0].ty())
}

fn less<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    b.test(spirv::F_ORD_LESS_THAN, &[x, y])
}

pub fn magnitude<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    b.apply(spirv::GL_F_ABS, &[x])
}

pub fn constant<'c>(b: Builder<'c>, like: Value<'c>, number: f64) -> Value<'c> {
    b.literal(b.float_attr(like.ty(), number), like.ty())
}

pub fn width(x: Value) -> u32 {
    x.ty().bits().expect("a float has a width")
}

pub fn fraction_bits(x: Value) -> u32 {
    match width(x) {
        16 => 10,
        32 => 23,
        _ => 52,
    }
}

pub fn bits<'c>(b: Builder<'c>, x: Value<'c>) -> Int<'c> {
    Int::bits_of(b, x, width(x))
}

pub fn copy_sign<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
    let (sign, x_bits) = (1 << (width(x) - 1), bits(b, x));
    ((x_bits & x_bits.like(!sign)) | (bits(b, y) & x_bits.like(sign))).read_as(x.ty())
}

/// GLSL's `Round` may send a half either way.
pub fn round_half_away<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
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
pub fn round_half_even<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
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
pub fn extremum<'c>(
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
pub fn remainder<'c>(b: Builder<'c>, x: Value<'c>, y: Value<'c>) -> Value<'c> {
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
