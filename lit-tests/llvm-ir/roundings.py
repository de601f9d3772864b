# RUN: python3 %s
"""Every rounding, at halves of every magnitude and at the floats next to them."""

import struct

from versus_cpu import CALLS, FLOATS, compare, width

FRACTION_BITS = {"half": 10, "float": 23, "double": 52}
ROUNDINGS = ["floor", "ceil", "trunc", "round", "roundeven", "rint", "nearbyint"]


def halves(ty):
    """Pairs of a half and its negative."""
    points = [2.0**exponent + offset for exponent in range(FRACTION_BITS[ty] + 3) for offset in (-0.5, 0.5, 1.5, 2.5)]
    bits = [int.from_bytes(struct.pack(f"<{FLOATS[ty]}", x), "little") for x in points]
    assert len(bits) <= CALLS
    return [bits[i % len(bits)] | sign << width(ty) - 1 for i in range(CALLS) for sign in (0, 1)]


def case(ty, rounding, argument, step):
    bits = f"i{width(ty)}"
    return f"""define {ty} @case.{rounding}.{argument}.{str(step).replace("-", "minus")}.{ty}({ty} %x, {ty} %y) {{
      %bits = bitcast {ty} %{argument} to {bits}
      %stepped = add {bits} %bits, {step}
      %near = bitcast {bits} %stepped to {ty}
      %r = call {ty} @llvm.{rounding}({ty} %near)
      ret {ty} %r
    }}
    """


cases = [case(ty, op, argument, step) for ty in FLOATS for op in ROUNDINGS for argument in "xy" for step in (-1, 0, 1)]
compare("".join(cases), halves)
