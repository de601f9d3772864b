# RUN: python3 %s
"""Wave intrinsics, on one subgroup of lavapipe's 8 invocations."""

from dispatch import Buffer
from hlsl import alias, last_buffer, modules, round_trip

LANES = range(8)
X = [5, -3, 8, 0, -7, 2, 8, 1]
odd = X[1::2]
CASES = {
    "sum(x)": [sum(X)] * 8,
    "sum((float)x)": [sum(X)] * 8,
    "sum((half)x)": [sum(X)] * 8,
    "sum(int2(x, 1)).y": [8] * 8,
    "most(x)": [8] * 8,
    "most((uint)x)": [-3] * 8,
    "most((float)x)": [8] * 8,
    "least(x)": [-7] * 8,
    "least((uint)x)": [0] * 8,
    "least((float)x)": [-7] * 8,
    "read(x, 7 - i)": X[::-1],
    "read(x > 0, 1)": [0] * 8,
    "all(x > -9) + 2 * all(x > 0)": [1] * 8,
    "any(x > 9) + 2 * any(x > 7)": [2] * 8,
    "count(x > 0)": [5] * 8,
    "ballot(x > 0).x": [0b11100101] * 8,
    "__builtin_hlsl_wave_is_first_lane()": [1] + [0] * 7,
    "__builtin_hlsl_wave_get_lane_index() + 10 * __builtin_hlsl_wave_get_lane_count()": [80 + i for i in LANES],
    "in_branch(x, i)": [sum(odd) if i % 2 else max(X[::2]) for i in LANES],
    "on_leaving(x, i)": [X[i & 6] + X[i | 1] for i in LANES],
    "on_returning(x, i)": [X[i & 6] + X[i | 1] for i in LANES],
    "after_loop(x, i)": [sum(x * (1 + j // 2) for j, x in enumerate(X))] * 8,
}
SHADER = (
    alias("hlsl_wave_active_sum", *(f"{ty} sum({ty})" for ty in ["int", "float", "half", "int2"]))
    + alias("hlsl_wave_active_max", *(f"{ty} most({ty})" for ty in ["int", "uint", "float"]))
    + alias("hlsl_wave_active_min", *(f"{ty} least({ty})" for ty in ["int", "uint", "float"]))
    + alias("hlsl_wave_read_lane_at", "int read(int, uint)", "bool read(bool, uint)")
    + alias("hlsl_wave_active_all_true", "bool all(bool)")
    + alias("hlsl_wave_active_any_true", "bool any(bool)")
    + alias("hlsl_wave_active_count_bits", "uint count(bool)")
    + alias("hlsl_wave_active_ballot", "uint4 ballot(bool)")
    + """
StructuredBuffer<int> xs;
RWStructuredBuffer<int> result;
int in_branch(int x, uint i) {
  if (i % 2) return sum(x);
  return most(x);
}
// Invocations that leave in different iterations don't meet in the call.
int on_leaving(int x, uint i) {
  for (uint turn = 0; turn < (uint)xs[2]; turn++) {
    if (turn == i / 2) {
      x = sum(x);
      break;
    }
  }
  return x;
}
int on_returning(int x, uint i) {
  for (uint outer = 0; outer < (uint)xs[2]; outer++)
    for (uint inner = 0; inner < (uint)xs[5]; inner++)
      if (2 * outer + inner == i / 2) return sum(x);
  return 0;
}
int after_loop(int x, uint i) {
  int total = 0;
  for (uint turn = 0; turn <= i / 2; turn++) total += x;
  return sum(total);
}
[numthreads(8, 1, 1)] void main(uint i : SV_GroupIndex) {
  int x = xs[i];
"""
    + "".join(f"  result[{8 * row} + i] = (int)({case});\n" for row, case in enumerate(CASES))
    + "}"
)

for level, module in modules(SHADER):
    for form in [module, round_trip(module)]:
        given = last_buffer(form, [Buffer("i", X), Buffer("i", [99] * 8 * len(CASES))])
        wrong = {case: given[8 * row :][:8] for row, (case, wanted) in enumerate(CASES.items()) if given[8 * row :][:8] != wanted}
        assert not wrong, f"{level}: {wrong}"
