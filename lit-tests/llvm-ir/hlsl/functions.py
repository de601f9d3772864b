# RUN: python3 %s
"""HLSL's functions of numbers and vectors, against their definitions."""

import math
import random
import struct

from dispatch import Buffer
from hlsl import alias, last_buffer, modules

CALLS = 32


def dot(x, y):
    return sum(p * q for p, q in zip(x, y))


def clamp(x, low, high):
    return min(max(x, low), high)


def smoothstep(low, high, x):
    t = clamp((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def refract(ray, normal, eta):
    along = dot(ray, normal)
    k = 1 - eta * eta * (1 - along * along)
    return 0 if k < 0 else eta * ray[1] - (eta * along + math.sqrt(k)) * normal[1]


def signed(x, bits=32):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def packed(x, cast):
    return [cast(x >> shift & 255) for shift in range(0, 32, 8)]


def half(x):
    return struct.unpack("<e", struct.pack("<e", x))[0]


# Each is a function of two 3-vectors, `u` and `v`.
FLOATS = {
    "saturate(u).y": lambda u, v: clamp(u[1], 0, 1),
    "rsqrt(u * u + 1).z": lambda u, v: (u[2] ** 2 + 1) ** -0.5,
    "frac(u).x": lambda u, v: u[0] % 1,
    "degrees(u).x": lambda u, v: math.degrees(u[0]),
    "radians(u).x": lambda u, v: math.radians(u[0]),
    "lerp(u, v, u.zzz).y": lambda u, v: u[1] + u[2] * (v[1] - u[1]),
    "clamp(u, -v * v, v * v).y": lambda u, v: clamp(u[1], -(v[1] ** 2), v[1] ** 2),
    "step(u, v).z": lambda u, v: v[2] >= u[2],
    "sign(u).y": lambda u, v: math.copysign(1, u[1]),
    "dot(u, v)": dot,
    "dot((half3)u, half3(0, 2, 0))": lambda u, v: 2 * half(u[1]),
    "cross(u, v).y": lambda u, v: u[2] * v[0] - u[0] * v[2],
    "normalize(u).z": lambda u, v: u[2] / math.hypot(*u),
    "__builtin_spirv_length(u)": lambda u, v: math.hypot(*u),
    "__builtin_spirv_distance(u, v)": math.dist,
    "__builtin_spirv_reflect(u, v).y": lambda u, v: u[1] - 2 * dot(u, v) * v[1],
    "__builtin_spirv_refract(u / 4, v / 4, 1.1f).y": lambda u, v: refract([x / 4 for x in u], [x / 4 for x in v], 1.1),
    "__builtin_spirv_faceforward(u, v, u).x": lambda u, v: u[0] if dot(u, v) < 0 else -u[0],
    "__builtin_spirv_smoothstep(v, v + 3, u).x": lambda u, v: smoothstep(v[0], v[0] + 3, u[0]),
    "all(u > 0) + 2 * any(v > 1)": lambda u, v: all(x > 0 for x in u) + 2 * any(x > 1 for x in v),
    "isnan(u).x + 2 * isinf(u).x": lambda u, v: 0,
    "__builtin_elementwise_pow(u * u, v).y": lambda u, v: (u[1] ** 2) ** v[1],
    "__builtin_elementwise_pow(u, (float3)5).y": lambda u, v: u[1] ** 5,
    "__builtin_elementwise_atan2(u, v).z": lambda u, v: math.atan2(u[2], v[2]),
}
INTEGERS = {
    "dot(u, v)": dot,
    "dot((uint3)u, (uint3)v)": dot,
    "clamp(u, (int3)-9999, (int3)70).x": lambda u, v: clamp(u[0], -9999, 70),
    "clamp((uint3)u, (uint3)5, (uint3)70000).x": lambda u, v: clamp(u[0] % 2**32, 5, 70000),
    "sign(u).x": lambda u, v: (u[0] > 0) - (u[0] < 0),
    "highest(u).x": lambda u, v: (~u[0] if u[0] < 0 else u[0]).bit_length() - 1,
    "highest((uint3)u).x": lambda u, v: (u[0] % 2**32).bit_length() - 1,
    "lowest((uint3)u).x": lambda u, v: (u[0] & -u[0]).bit_length() - 1,
    "dot_signed(u.x, v.x, v.y)": lambda u, v: dot(*(packed(x, lambda byte: signed(byte, 8)) for x in [u[0], v[0]])) + v[1],
    "dot_unsigned(u.x, v.x, v.y)": lambda u, v: dot(*(packed(x, int) for x in [u[0], v[0]])) + v[1],
    "(int)(1024 * from_half((uint)(u.x & ~0x4000 | 0x3c00)))": lambda u, v: (1024 + (u[0] & 1023)) * (-1 if u[0] & 0x8000 else 1),
}
ALIASES = "".join(
    [
        *(alias(f"hlsl_elementwise_{it}", f"float3 {it}(float3)") for it in ["saturate", "rsqrt", "frac", "degrees", "radians"]),
        *(alias(f"hlsl_elementwise_{it}", f"bool3 {it}(float3)") for it in ["isnan", "isinf"]),
        *(alias(f"hlsl_{it}", f"bool {it}(bool3)") for it in ["all", "any"]),
        alias("hlsl_lerp", "float3 lerp(float3, float3, float3)"),
        alias("hlsl_step", "float3 step(float3, float3)"),
        alias("hlsl_crossf32", "float3 cross(float3, float3)"),
        alias("hlsl_normalize", "float3 normalize(float3)"),
        alias("hlsl_elementwise_clamp", *(f"{ty}3 clamp({ty}3, {ty}3, {ty}3)" for ty in ["float", "int", "uint"])),
        alias("hlsl_dot", *(f"{ty} dot({ty}3, {ty}3)" for ty in ["float", "half", "int", "uint"])),
        alias("hlsl_elementwise_sign", "int3 sign(float3)", "int3 sign(int3)"),
        alias("hlsl_elementwise_firstbithigh", "uint3 highest(int3)", "uint3 highest(uint3)"),
        alias("hlsl_elementwise_firstbitlow", "uint3 lowest(uint3)"),
        alias("hlsl_dot4add_i8packed", "int dot_signed(uint, uint, int)"),
        alias("hlsl_dot4add_u8packed", "uint dot_unsigned(uint, uint, uint)"),
        alias("hlsl_elementwise_f16tof32", "float from_half(uint)"),
    ]
)


def check(ty, code, cases, inputs, agree):
    shader = f"""{ALIASES} StructuredBuffer<{ty}> inputs; RWStructuredBuffer<{ty}> result;
        [numthreads({CALLS}, 1, 1)] void main(uint i : SV_GroupIndex) {{
        {ty}3 u = {ty}3(inputs[6 * i], inputs[6 * i + 1], inputs[6 * i + 2]);
        {ty}3 v = {ty}3(inputs[6 * i + 3], inputs[6 * i + 4], inputs[6 * i + 5]);
        {"".join(f"result[{row * CALLS} + i] = ({ty})({case});" for row, case in enumerate(cases))} }}"""
    for level, module in modules(shader):
        results = iter(last_buffer(module, [Buffer(code, inputs), Buffer(code, [99] * CALLS * len(cases))]))
        for case, definition in cases.items():
            for i in range(0, len(inputs), 6):
                u, v, given = inputs[i : i + 3], inputs[i + 3 : i + 6], next(results)
                assert agree(given, definition(u, v)), f"{level}: {case} of {u} and {v} is {given}, not {definition(u, v)}"


draw = random.Random(0)
floats = [draw.randrange(-255, 256, 2) / 128 for _ in range(6 * CALLS)]
check("float", "f", FLOATS, floats, lambda x, y: math.isclose(x, y, rel_tol=1e-4, abs_tol=1e-5))
integers = [signed(draw.getrandbits(32)) >> draw.randrange(28) for _ in range(6 * CALLS)]
integers[0:24:6] = [0, -1, 1, -(2**31)]
check("int", "i", INTEGERS, integers, lambda x, y: x == signed(y))
