# RUN: python3 %s
"""Structured buffers: their bindings, their lengths, and copies of their structs."""

import re

from dispatch import Buffer
from hlsl import disassembly, expect, expect_report, modules

IMPLICIT = """
cbuffer Idle { int idle; };
RWStructuredBuffer<int> unused : register(u4);
StructuredBuffer<int> first;
StructuredBuffer<int> fixed : register(t1);
RWStructuredBuffer<int> second;
[[vk::binding(0, 1)]] RWStructuredBuffer<int> result;
static int calls = 10;
int read(StructuredBuffer<int> from, uint i, inout int count) { count++; return from[i]; }
[numthreads(2, 1, 1)] void main(uint i : SV_GroupIndex) {
  StructuredBuffer<int> copy = first;
  int sum = 100 * read(copy, i, calls) + read(fixed, i, calls);
  result[i] = 100 * (sum + 10 * second[i]) + calls;
}
"""
expect(IMPLICIT, [Buffer("i", x) for x in [[1, 2], [3, 4], [5, 6], [0, 0]]], [35112, 46212])
for _, module in modules(IMPLICIT):
    assert sorted(set(re.findall(r"%buffer_(\d_\d)", disassembly(module)))) == ["0_1", "0_2", "0_3", "1_0"]

expect_report(
    """StructuredBuffer<int> x : register(t0); RWStructuredBuffer<int> y : register(u0);
    [numthreads(1, 1, 1)] void main() { y[0] = x[1]; }""",
    [Buffer("i", [1, 2])],
    "warning: 'x' and 'y' are one buffer",
)

LENGTHS = """
struct Triple { float x, y, z; };
StructuredBuffer<Triple> triples;
StructuredBuffer<half> halves;
StructuredBuffer<float> none;
RWStructuredBuffer<uint> result;
[numthreads(1, 1, 1)] void main() {
  uint count, stride;
  triples.GetDimensions(count, stride);
  result[0] = count;
  halves.GetDimensions(count, stride);
  result[1] = count;
  none.GetDimensions(count, stride);
  result[2] = count;
  result.GetDimensions(count, stride);
  result[3] = count;
}
"""
expect(LENGTHS, [Buffer("f", [0] * 21), Buffer("e", [0] * 3), Buffer("f", []), Buffer("I", [9] * 4)], [7, 3, 0, 4])

STRUCTS = """
struct Particle { int id; int2 cell; int history[3]; int4 bounds; };
struct Pair { int2 low, high; };
StructuredBuffer<Particle> before;
RWStructuredBuffer<Pair> pairs;
RWStructuredBuffer<Particle> after;
Pair swapped(Pair p) { Pair q = p; q.low = p.high; q.high.x = p.low.y; return q; }
[numthreads(2, 1, 1)] void main(uint i : SV_GroupIndex) {
  Particle other = before[1 - i];
  other.history[1 - i] += 100;
  Pair pair = pairs[i];
  if (i == 1) pair = swapped(pair);
  pairs[i] = pair;
  other.cell = pair.low;
  other.bounds.y = pair.high.x;
  after[i] = other;
}
"""
expect(
    STRUCTS,
    [Buffer("i", range(20)), Buffer("i", range(50, 58)), Buffer("i", [0] * 20)],
    [10, 50, 51, 13, 114, 15, 16, 52, 18, 19, 0, 56, 57, 103, 4, 5, 6, 55, 8, 9],
)
# Clang says `align 1` of every field, which must not make the accesses bytes.
for _, module in modules(STRUCTS):
    assert "Int8" not in disassembly(module)
