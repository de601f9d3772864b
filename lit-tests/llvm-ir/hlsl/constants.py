# RUN: python3 %s
"""Constant buffers and push constants."""

import struct

from dispatch import Buffer
from hlsl import expect, expect_report, last_buffer, modules, round_trip


def words(layout, *values):
    data = struct.pack("<" + layout, *values)
    return Buffer("I", struct.unpack(f"<{len(data) // 4}I", data))


MEMBERS = """
struct Range { int low, high; };
cbuffer Settings : register(b0) { float3 offset; int count; float skipped; double scale; float weights[3]; Range range; };
cbuffer Placed : register(b1) { float late : packoffset(c1.y); float early : packoffset(c0.x); };
cbuffer Narrow : register(b2) { half first; half2 rest; half last; };
RWStructuredBuffer<float> result : register(u3);
float loose;
[numthreads(3, 1, 1)] void main(uint i : SV_GroupIndex) {
  result[i] = offset[i];
  result[3 + i] = weights[i] * (float)scale;
  result[6 + i] = i == 0 ? count : i == 1 ? range.low : range.high;
  result[9 + i] = i == 0 ? early : i == 1 ? late : loose;
  result[12 + i] = i == 0 ? first : i == 1 ? rest.y : last;
}
"""
settings = words("3fi f4xd f12x f12x f12x 2i", 1, 2, 3, -4, 0, 0.5, 10, 20, 30, 7, 8)
members = [settings, Buffer("f", [11, 0, 0, 0, 0, 12]), Buffer("e", [21, 0, 22, 23, 24, 0]), Buffer("f", [0] * 15)]
for _, module in modules(MEMBERS.replace("float loose;", "static const float loose = 13;")):
    for form in [module, round_trip(module)]:
        assert last_buffer(form, members) == [1, 2, 3, 5, 10, 15, -4, 7, 8, 11, 12, 13, 21, 23, 24]

RESULT = "RWStructuredBuffer<float> result : register(u1);\n"
MAIN = "[numthreads(1, 1, 1)] void main(uint i : SV_GroupIndex) { result[0] = %s; }"
result = Buffer("f", [0])
LOOSE = RESULT + "float x, y;" + MAIN % "x - y"
expect(LOOSE, [Buffer("f", [5, 3]), result], [2])
expect_report(LOOSE, [Buffer("f", [5]), result], "argument 0 has 4 bytes, and its constant buffer has 8")
expect_report(RESULT + "cbuffer C : register(b1) { float x; };" + MAIN % "x", [result], "both have set 0 and binding 1")
expect_report(RESULT + "cbuffer C { float3 rows[2]; float x; };" + MAIN % "x", [result], "@x is or follows an array of 3-vectors")
expect_report(RESULT + "struct S { float x; float2 y; }; S s;" + MAIN % "s.y.x", [result], "@s holds a struct with gaps")

PUSHED = """
struct Pushed { uint count; int shift; half gain; short bias; double scale; float table[2]; };
[[vk::push_constant]] Pushed pushed;
RWStructuredBuffer<double> result;
[numthreads(2, 1, 1)] void main(uint i : SV_GroupIndex) {
  result[i] = i == 0 ? (double)pushed.count : (double)pushed.shift;
  result[2 + i] = i == 0 ? (double)pushed.gain : (double)pushed.bias;
  result[4 + i] = pushed.scale * (i == 0 ? pushed.table[1] : pushed.table[0]);
}
"""
doubles = [Buffer("d", [0] * 6)]
expect(PUSHED, doubles, [4e9, -7, -1.5, -300, 0.4, 0.2], "--push-constants=4000000000,-7,-1.5,-300,0.1,2,4")
expect_report(PUSHED, doubles, "are [i32, i32, f16, i16, f64, f32, f32], but --push-constants gives 0")
expect_report(PUSHED, doubles, "'70000' is not a number of type i16", "--push-constants=1,2,3,70000,5,6,7")
