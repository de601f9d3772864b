# RUN: python3 %s
"""The functions whose results Vulkan gives only approximately, with infinities, NaN and both zeros."""

import math
import struct

from dispatch import Buffer, dispatch
from versus_cpu import FLOATS, compare

UNARY = ["exp10", "log10", "asin", "acos", "atan", "sinh", "cosh", "tanh"]
# What Vulkan's precision for `atan` and `pow` allows, and a half's rounding.
TOLERANCES = {"half": 2e-3, "float": 5e-4}


def cases(ty):
    # Vulkan defines its functions only inside their domains.
    inside = "%small = fmul T %x, 0.015625\n %size = call T @llvm.fabs(T %small)\n %fits = fcmp olt T %size, 1.0\n"
    inside += "%z = select i1 %fits, T %small, T 0.5\n %positive = fadd T %z, 1.0\n"
    found = [(op, f"{inside} %r = call T @llvm.{op}(T {'%positive' if op == 'log10' else '%z'})") for op in UNARY]
    found += [("tanh.far", "%r = call T @llvm.tanh(T %x)")]
    found += [("atan2", "%r = call T @llvm.atan2(T %x, T %y)")]
    found += [("pow", "%z = fmul T %y, 0.0625\n %r = call T @llvm.pow(T %x, T %z)")]
    found += [("pow.whole", "%z = fmul T %y, 0.25\n %n = call T @llvm.floor(T %z)\n %r = call T @llvm.pow(T %x, T %n)")]
    found += [(f"powi{abs(n)}", f"%r = call T @llvm.powi(T %x, i32 {n})") for n in [0, -2, 3]]
    found += [
        (f"sincos{i}", f"{inside} %both = call {{T, T}} @llvm.sincos(T %z)\n %r = extractvalue {{T, T}} %both, {i}")
        for i in [0, 1]
    ]
    return "".join(f"define T @case.{name}.T(T %x, T %y) {{\n{body}\n ret T %r\n}}\n" for name, body in found).replace("T", ty)


def is_close(ty, *both):
    code = FLOATS[ty]
    x, y = (struct.unpack(f"<{code}", bits.to_bytes(struct.calcsize(code), "little"))[0] for bits in both)
    return math.isclose(x, y, rel_tol=TOLERANCES[ty], abs_tol=TOLERANCES[ty] / 8)


compare("".join(cases(ty) for ty in TOLERANCES), is_close=is_close)

# The C library has no `sincospi` to compare with.
SINCOSPI = """
%Pairs = type target("spirv.VulkanBuffer", [0 x {float, float}], 12, 1)
define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="4,1,1" {
  %id = call i32 @llvm.spv.thread.id.i32(i32 0)
  %pairs = call %Pairs @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr null)
  %at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Pairs %pairs, i32 %id)
  %x = load float, ptr addrspace(11) %at
  %both = call {float, float} @llvm.sincospi(float %x)
  store {float, float} %both, ptr addrspace(11) %at
  ret void
}"""
angles = [0.25, -1.5, 3.125, 100000.75]
wanted = [function(math.pi * x) for x in angles for function in [math.sin, math.cos]]
for given in dispatch(SINCOSPI, [Buffer("f", [x for x in angles for _ in range(2)])]).values():
    assert all(math.isclose(x, y, abs_tol=TOLERANCES["float"]) for x, y in zip(given, wanted)), given
