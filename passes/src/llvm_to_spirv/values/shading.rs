//! The `llvm.spv.*` intrinsics behind HLSL's functions of numbers and of short vectors.

use super::{Lanes, real::Real, unsupported};
use crate::spirv::{
    emit::{Emit, Lowered},
    float::extremum,
    integer::Int,
};
use matrix_dialects::{Builder, Type, Value, attr, spirv};
use std::f64::consts::PI;

/// The result of `llvm.spv.NAME`. `lane` is the LLVM type of the first operand's lanes.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    lane: Type<'c>,
    operands: &[Lanes<'c>],
) -> Lowered<Lanes<'c>> {
    let bits = lane.bits().filter(|_| !lane.is_bf16());
    let bits = bits.ok_or_else(unsupported)?;
    let results = if lane.is_float() {
        let real = |&value: &Value<'c>| Real { b, value };
        let operands: Vec<Vec<_>> = operands
            .iter()
            .map(|it| it.iter().map(real).collect())
            .collect();
        of_float_vectors(name, &operands)
            .map(|results| results.into_iter().map(|it| it.value).collect())
            .or_else(|| truth_of_all(b, name, operands[0].iter().map(|x| x.is(0.0))))
            .or_else(|| by_lane(&operands, |lanes| of_floats(name, lanes)))
    } else {
        let int = |&value: &Value<'c>| Int::new(b, value, bits);
        let operands: Vec<Vec<_>> = operands
            .iter()
            .map(|it| it.iter().map(int).collect())
            .collect();
        of_integer_vectors(b, name, &operands)
            .or_else(|| truth_of_all(b, name, operands[0].iter().map(|x| x.equals(x.like(0)))))
            .or_else(|| by_lane(&operands, |lanes| of_integers(b, name, bits, lanes)))
    };
    results.ok_or_else(unsupported)
}

fn by_lane<'c, T: Copy>(
    operands: &[Vec<T>],
    compute: impl Fn(&[T]) -> Option<Value<'c>>,
) -> Option<Lanes<'c>> {
    let lanes = |i| (operands.iter().map(|it| it.get(i).copied())).collect::<Option<Vec<_>>>();
    (0..operands[0].len())
        .map(|i| compute(&lanes(i)?))
        .collect()
}

/// `all` and `any`, given whether each lane is zero.
fn truth_of_all<'c>(
    b: Builder<'c>,
    name: &str,
    is_zero: impl Iterator<Item = Value<'c>>,
) -> Option<Lanes<'c>> {
    let combine = match name {
        "all" => spirv::LOGICAL_OR,
        "any" => spirv::LOGICAL_AND,
        _ => return None,
    };
    let is_false = is_zero.reduce(|x, y| b.test(combine, &[x, y]))?;
    Some(vec![b.test(spirv::LOGICAL_NOT, &[is_false])])
}

fn of_floats<'c>(name: &str, operands: &[Real<'c>]) -> Option<Value<'c>> {
    let b = operands[0].b;
    let result = match (name, operands) {
        ("isnan", &[x]) => return Some(x.is_nan()),
        ("isinf", &[x]) => return Some(x.abs().is(f64::INFINITY)),
        ("sign", &[x]) => {
            let bit = |holds| Int::new(b, holds, 1).resize(32, false);
            return Some((bit(x.like(0.0).is_below(x)) - bit(x.is_below(x.like(0.0)))).lane());
        }
        ("degrees", &[x]) => x * x.like(180.0 / PI),
        ("radians", &[x]) => x * x.like(PI / 180.0),
        ("frac", &[x]) => x.apply(spirv::GL_FRACT),
        ("rsqrt", &[x]) => x.apply(spirv::GL_INVERSE_SQRT),
        ("saturate", &[x]) => saturate(x),
        ("step", &[edge, x]) if edge.value.ty() == x.value.ty() => {
            x.like(1.0).unless(x.is_below(edge), x.like(0.0))
        }
        ("lerp", &[x, y, share]) => x + share * (y - x),
        ("nclamp", &[x, low, high]) => {
            let [x, low, high] = [x, low, high].map(|it| it.value);
            let raised = extremum(b, false, [x, low], [low, x]);
            return Some(extremum(b, false, [raised, high], [raised, high]));
        }
        ("smoothstep", &[low, high, x]) => {
            let t = saturate((x - low) / (high - low));
            t * t * (t.like(3.0) - t.like(2.0) * t)
        }
        _ => return None,
    };
    Some(result.value)
}

/// NaN becomes 0.
fn saturate(x: Real) -> Real {
    let [zero, one] = [0.0, 1.0].map(|it| x.like(it));
    zero.unless(zero.is_below(x), one.unless(x.is_below(one), x))
}

fn of_float_vectors<'c>(name: &str, operands: &[Vec<Real<'c>>]) -> Option<Vec<Real<'c>>> {
    let dot = |x: &[Real<'c>], y: &[Real<'c>]| {
        (x.iter().zip(y).map(|(&x, &y)| x * y)).reduce(|sum, product| sum + product)
    };
    // The square of a half overflows from 256 on.
    let length = |x: &[Real<'c>]| {
        let x: Vec<_> = x.iter().map(|it| it.widened()).collect();
        Some(dot(&x, &x)?.apply(spirv::GL_SQRT))
    };
    let ty = operands[0].first()?.value.ty();
    Some(match (name, operands) {
        ("fdot", [x, y]) => vec![dot(x, y)?],
        ("length", [x]) => vec![length(x)?.converted(ty)],
        ("distance", [x, y]) => {
            let difference: Vec<_> = x.iter().zip(y).map(|(&x, &y)| x - y).collect();
            vec![length(&difference)?.converted(ty)]
        }
        ("normalize", [x]) => {
            let length = length(x)?;
            x.iter()
                .map(|x| (x.widened() / length).converted(ty))
                .collect()
        }
        ("cross", [x, y]) if x.len() == 3 => [(1, 2), (2, 0), (0, 1)]
            .map(|(i, j)| x[i] * y[j] - x[j] * y[i])
            .into(),
        ("reflect", [ray, normal]) => {
            let along = dot(ray, normal)?;
            ray.iter()
                .zip(normal)
                .map(|(&ray, &n)| ray - (along + along) * n)
                .collect()
        }
        ("refract", [ray, normal, eta]) if eta.len() == 1 => {
            let (along, eta) = (dot(ray, normal)?, eta[0].converted(ty));
            let [zero, one] = [0.0, 1.0].map(|it| eta.like(it));
            let k = one - eta * eta * (one - along * along);
            let bend = eta * along + k.apply(spirv::GL_SQRT);
            let refracted = |(&ray, &n): (&Real<'c>, &Real<'c>)| {
                (eta * ray - bend * n).unless(k.is_below(zero), zero)
            };
            ray.iter().zip(normal).map(refracted).collect()
        }
        ("faceforward", [normal, ray, reference]) => {
            let along = dot(reference, ray)?;
            let faces = along.is_below(along.like(0.0));
            normal
                .iter()
                .map(|&n| n.apply(spirv::F_NEGATE).unless(faces, n))
                .collect()
        }
        _ => return None,
    })
}

fn of_integer_vectors<'c>(
    b: Builder<'c>,
    name: &str,
    operands: &[Vec<Int<'c>>],
) -> Option<Lanes<'c>> {
    let packed_dot = |op, x: Int<'c>, y: Int<'c>| {
        let format = b.dialect_attr("#spirv.packed_vector_format<PackedVectorFormat4x8Bit>");
        let dot = b
            .op(op)
            .operands(&[x.lane(), y.lane()])
            .attribute(attr::FORMAT, format);
        Int::new(b, dot.value(b.int_type(32)), 32)
    };
    let sum = match (name, operands) {
        ("sdot" | "udot", [x, y]) => {
            (x.iter().zip(y).map(|(&x, &y)| x * y)).reduce(|sum, product| sum + product)?
        }
        ("dot4add.i8packed", [sum, x, y]) => packed_dot(spirv::S_DOT, x[0], y[0]) + sum[0],
        ("dot4add.u8packed", [sum, x, y]) => packed_dot(spirv::U_DOT, x[0], y[0]) + sum[0],
        ("unpackhalf2x16", [word]) => {
            let pair = b.spirv(
                spirv::GL_UNPACK_HALF2X16,
                &[word[0].lane()],
                b.f32_type().vector(&[2]),
            );
            return Some([0, 1].map(|i| b.component(pair, i)).into());
        }
        _ => return None,
    };
    Some(vec![sum.lane()])
}

fn of_integers<'c>(
    b: Builder<'c>,
    name: &str,
    bits: u32,
    operands: &[Int<'c>],
) -> Option<Value<'c>> {
    let word = |number| Int::constant(b, 32, number);
    let highest_one = |x: Int<'c>| word(i64::from(bits) - 1) - x.leading_zeros().resize(32, false);
    let result = match (name, operands) {
        ("sign", &[x]) => {
            let positive = word(0).or_else(x.equals(x.like(0)), word(1));
            word(-1).or_else(x.is_negative(), positive)
        }
        ("sclamp" | "uclamp", &[x, low, high]) => {
            let raised = low.or_else(x.is_below(low, name == "sclamp"), x);
            high.or_else(high.is_below(raised, name == "sclamp"), raised)
        }
        ("firstbituhigh", &[x]) => highest_one(x),
        ("firstbitshigh", &[x]) => highest_one((x ^ x.like(-1)).or_else(x.is_negative(), x)),
        ("firstbitlow", &[x]) => {
            word(-1).or_else(x.equals(x.like(0)), x.trailing_zeros().resize(32, false))
        }
        ("expect", &[x, _]) | ("resource.nonuniformindex", &[x]) => x,
        _ => return None,
    };
    Some(result.lane())
}
