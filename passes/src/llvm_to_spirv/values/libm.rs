//! LLVM's intrinsics for C's math functions that Vulkan lacks, or defines for fewer arguments.

use super::{Lanes, real::Real};
use crate::spirv::{
    emit::Emit,
    float::{bits, fraction_bits, round_half_away, round_half_even, unfused, width},
    integer::Int,
};
use matrix_dialects::{Builder, Op, Value, spirv};
use std::f64::consts::{FRAC_PI_2, LOG2_10, LOG10_2, PI};

/// From here on `tanh` rounds to 1. Vulkan's is a quotient of exponentials, which may overflow to NaN.
const TANH_IS_ONE: f64 = 10.0;

/// One lane of each result, or `None` for an instruction of another kind.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    operands: &[Value<'c>],
) -> Option<Lanes<'c>> {
    let x = Real {
        b,
        value: operands[0],
    };
    let (ty, wide) = (x.value.ty(), x.widened());
    let result_bits = || op.result().ty().element().bits();
    let integer = |n| Some(Int::new(b, n, op.operand(1).ty().element().bits()?));
    let to_integer = |whole, to| {
        Int::wrap(
            b,
            b.spirv(spirv::CONVERT_F_TO_S, &[whole], Int::ty(b, to)),
            to,
        )
        .lane()
    };
    let results = match (name, operands) {
        ("lround" | "llround", _) => {
            return Some(vec![to_integer(
                round_half_away(b, x.value),
                result_bits()?,
            )]);
        }
        ("lrint" | "llrint", _) => {
            return Some(vec![to_integer(
                round_half_even(b, x.value),
                result_bits()?,
            )]);
        }
        ("fptosi.sat" | "fptoui.sat", _) => {
            return Some(vec![
                saturated(wide, result_bits()?, name == "fptosi.sat").lane(),
            ]);
        }
        ("frexp", _) => return split_exponent(x, op),
        ("modf", _) => {
            let whole = wide.abs().apply(spirv::GL_FLOOR);
            let fraction = (wide.abs() - whole).unless(whole.is(f64::INFINITY), wide.like(0.0));
            [fraction, whole].map(|it| it.with_sign_of(wide)).into()
        }
        ("ldexp", &[_, n]) => vec![scaled(wide, integer(n)?)],
        ("powi", &[_, n]) => vec![integer_power(wide, integer(n)?)],
        // Vulkan has none of the functions below for doubles.
        _ if ty.is_f64() => return None,
        ("log10", _) => vec![wide.apply(spirv::GL_LOG2) * wide.like(LOG10_2)],
        ("exp10", _) => vec![(wide * wide.like(LOG2_10)).apply(spirv::GL_EXP2)],
        ("sinh", _) => vec![wide.apply(spirv::GL_SINH)],
        ("cosh", _) => vec![wide.apply(spirv::GL_COSH)],
        ("tanh", _) => {
            let is_far = wide.like(TANH_IS_ONE).is_below(wide.abs());
            vec![
                wide.apply(spirv::GL_TANH)
                    .unless(is_far, wide.like(1.0).with_sign_of(wide)),
            ]
        }
        ("sincos", _) => vec![wide.apply(spirv::GL_SIN), wide.apply(spirv::GL_COS)],
        ("sincospi", _) => {
            let half_turns =
                wide - (wide * wide.like(0.5)).apply(spirv::GL_ROUND_EVEN) * wide.like(2.0);
            [spirv::GL_SIN, spirv::GL_COS]
                .map(|it| (half_turns * wide.like(PI)).apply(it))
                .into()
        }
        ("pow", &[_, y]) => vec![power(wide, x.with(y).widened())],
        ("atan2", &[_, across]) => vec![angle(wide, x.with(across).widened())],
        _ => return None,
    };
    Some(
        results
            .into_iter()
            .map(|it| it.converted(ty).value)
            .collect(),
    )
}

fn saturated(x: Real<'_>, bits: u32, is_signed: bool) -> Int<'_> {
    let (b, span) = (x.b, 2f64.powi(bits as i32));
    let (op, low, least) = match is_signed {
        true => (spirv::CONVERT_F_TO_S, -span / 2.0, 1 << (bits - 1)),
        false => (spirv::CONVERT_F_TO_U, 0.0, 0),
    };
    let plain = Int::wrap(b, b.spirv(op, &[x.value], Int::ty(b, bits)), bits);
    let capped = plain.or_else(x.is_below(x.like(low + span)), plain.like(!least));
    let bounded = capped.or_else(x.like(low).is_below(x), plain.like(least));
    plain.like(0).or_else(x.is_nan(), bounded)
}

/// The exponent of 1.0, as it is stored.
fn bias(x: Real) -> i64 {
    (1 << (width(x.value) - fraction_bits(x.value) - 2)) - 1
}

/// `frexp`, on the bits, so that it is right for subnormals too.
fn split_exponent<'c>(x: Real<'c>, op: Op<'c>) -> Option<Lanes<'c>> {
    let exponent_type = crate::llvm_to_spirv::types::lanes_of(op.result().ty())
        .ok()?
        .pop()?;
    let (all, places) = (bits(x.b, x.value), fraction_bits(x.value));
    let sign = all & all.like(1 << (width(x.value) - 1));
    let size = all ^ sign;
    let stored = size.shifted_down(places);
    let is_subnormal = stored.equals(all.like(0));
    let shift = size.leading_zeros() - all.like((width(x.value) - places - 1).into());
    let shift = shift.or_else(is_subnormal, all.like(0));
    let exponent = all.like(1).or_else(is_subnormal, stored) - shift - all.like(bias(x) - 1);
    let fraction = (size << shift) & all.like((1 << places) - 1);
    let fraction = sign | all.like((bias(x) - 1) << places) | fraction;
    let is_ordinary =
        (size - all.like(1)).is_below(all.like(((2 * bias(x) + 1) << places) - 1), false);
    let exponent = exponent.or_else(is_ordinary, all.like(0));
    Some(vec![
        fraction.or_else(is_ordinary, all).read_as(x.value.ty()),
        exponent.resize(exponent_type.bits()?, true).lane(),
    ])
}

/// `ldexp`. The power comes in three parts, each of which is a normal number.
fn scaled<'c>(x: Real<'c>, n: Int<'c>) -> Real<'c> {
    let (most, own) = (3 * (bias(x) - 1), width(x.value));
    let n = n.resize(n.bits().max(32), true);
    let n = n.like(most).or_else(n.like(most).is_below(n, true), n);
    let n = (n.like(-most).or_else(n.is_below(n.like(-most), true), n)).resize(32, true);
    let third = n.signed_quotient(n.like(3));
    let half_of_rest = (n - third).signed_quotient(n.like(2));
    [third, half_of_rest, n - third - half_of_rest]
        .into_iter()
        .fold(x, |x, part| {
            let stored = (part + part.like(bias(x))).resize(own, false);
            let power = stored
                .shifted_up(fraction_bits(x.value))
                .read_as(x.value.ty());
            x.with(unfused(x.b, spirv::F_MUL, &[x.value, power]))
        })
}

/// By repeated squaring.
fn integer_power<'c>(x: Real<'c>, n: Int<'c>) -> Real<'c> {
    let (b, one) = (x.b, x.like(1.0));
    let count = (n.like(0) - n).or_else(n.is_negative(), n);
    let [product, ..] = b.repeat(
        [one.value, x.value, count.lane()],
        |[product, square, count]| {
            let (product, square, count) = (
                x.with(product),
                x.with(square),
                Int::new(b, count, n.bits()),
            );
            let product = product.unless(count.resize(1, false).lane(), product * square);
            let rest = count.shifted_down(1);
            let has_more = rest.like(0).is_below(rest, false);
            (
                has_more,
                [product.value, (square * square).value, rest.lane()],
            )
        },
    );
    x.with(product)
        .unless(n.is_negative(), one / x.with(product))
}

/// C's `pow`. Vulkan's is defined only for a positive, finite base.
fn power<'c>(x: Real<'c>, y: Real<'c>) -> Real<'c> {
    let b = x.b;
    let either = |first, second| b.test(spirv::LOGICAL_OR, &[first, second]);
    let is_whole = |it: Real<'c>| it.apply(spirv::GL_FLOOR).equals(it);
    let [zero, one, infinity, nan] = [0.0, 1.0, f64::INFINITY, f64::NAN].map(|it| x.like(it));
    let size = x.abs();
    let is_extreme = either(size.is(0.0), size.equals(infinity));
    let vanishes = b.test(
        spirv::LOGICAL_NOT_EQUAL,
        &[size.is_below(one), y.is_below(zero)],
    );
    let unsigned = (x.with(b.apply(spirv::GL_POW, &[size.value, y.value])))
        .unless(
            either(is_extreme, y.abs().equals(infinity)),
            infinity.unless(vanishes, zero),
        )
        .unless(size.is(1.0), one);
    let of_whole = unsigned
        .with_sign_of(x)
        .unless(is_whole(y * x.like(0.5)), unsigned);
    let of_fraction = unsigned
        .unless(x.is_below(zero), nan)
        .unless(is_extreme, unsigned);
    (of_fraction.unless(is_whole(y), of_whole))
        .unless(either(x.is_nan(), y.is_nan()), nan)
        .unless(either(x.is(1.0), y.is(0.0)), one)
}

/// `atan2`, from the angle within the first octant.
fn angle<'c>(y: Real<'c>, x: Real<'c>) -> Real<'c> {
    let (b, rise, run) = (x.b, y.abs(), x.abs());
    let is_steep = run.is_below(rise);
    let (less, more) = (rise.unless(is_steep, run), run.unless(is_steep, rise));
    let slope = (less / more)
        .unless(less.equals(more), x.like(1.0))
        .unless(more.is(0.0), x.like(0.0));
    let octant = slope.apply(spirv::GL_ATAN);
    let quadrant = octant.unless(is_steep, x.like(FRAC_PI_2) - octant);
    let half = quadrant.unless(bits(b, x.value).is_negative(), x.like(PI) - quadrant);
    let is_nan = b.test(spirv::LOGICAL_OR, &[x.is_nan(), y.is_nan()]);
    half.with_sign_of(y).unless(is_nan, x.like(f64::NAN))
}
