"""Calls each `define T @case.NAME(U %x, U %y)` of a module on Vulkan and under `lli`, and compares the bits."""

import math
import random
import re
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from dispatch import Buffer, dispatch, run

FLOATS = {"half": "e", "float": "f", "double": "d"}
SPECIAL_FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.5,
    7.0,
    0.3,
    -1000.25,
    math.inf,
    -math.inf,
    math.nan,
]
CALLS = 256
HANDLE = 'target("spirv.VulkanBuffer", [0 x i64], 12, 1)'


def width(ty: str) -> int:
    return 8 * struct.calcsize(FLOATS[ty]) if ty in FLOATS else int(ty[1:])


def usual_arguments(ty: str) -> list[int]:
    """The bits of CALLS pairs: every pair of the special values, and then random ones."""
    draw = random.Random(ty)
    if ty in FLOATS:
        values = SPECIAL_FLOATS + [draw.uniform(-50, 50) for _ in range(2 * CALLS)]
        bits = [int.from_bytes(struct.pack(f"<{FLOATS[ty]}", x), "little") for x in values]
    else:
        top = 1 << width(ty) - 1
        values = [0, 1, 2, 3, 7, 12, 37, -1, -2, -7, top, top - 1, top + 1]
        bits = [int(x) % (2 * top) for x in values + [draw.getrandbits(64) for _ in range(2 * CALLS)]]
    special, rest = bits[:13], bits[13:]
    return ([z for x in special for y in special for z in (x, y)] + rest)[: 2 * CALLS]


def convert(result: str, value: str, source: str, target: str) -> str:
    """Moves bits between i64 and another type."""
    middle = f"i{min(width(source), width(target))}"
    first, second = ("trunc", "bitcast") if source == "i64" else ("bitcast", "zext")
    if middle == "i64":
        first = second = "bitcast"
    return f"{result}.bits = {first} {source} {value} to {middle}\n{result} = {second} {middle} {result}.bits to {target}\n"


def caller(cases: list[tuple[str, str, str]], types: list[str], space: int) -> str:
    text = f"define void @call_all(ptr addrspace({space}) %in, ptr addrspace({space}) %out) {{\n"
    for i, ty in enumerate(types):
        for j, name in enumerate("xy"):
            text += f"%at.{name}{ty} = getelementptr i64, ptr addrspace({space}) %in, i32 {2 * CALLS * i + j}\n"
            text += f"%raw.{name}{ty} = load i64, ptr addrspace({space}) %at.{name}{ty}\n"
            text += convert(f"%{name}{ty}", f"%raw.{name}{ty}", "i64", ty)
    for i, (result, name, ty) in enumerate(cases):
        text += f"%r{i} = call {result} @{name}({ty} %x{ty}, {ty} %y{ty})\n"
        text += convert(f"%wide{i}", f"%r{i}", result, "i64")
        text += f"%to{i} = getelementptr i64, ptr addrspace({space}) %out, i32 {CALLS * i}\n"
        text += f"store i64 %wide{i}, ptr addrspace({space}) %to{i}\n"
    return text + "ret void\n}\n"


KERNEL = f"""
define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="16,1,1" {{
  %id = call i32 @llvm.spv.thread.id.i32(i32 0)
  %pair = shl i32 %id, 1
  %inputs = call {HANDLE} @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr null)
  %outputs = call {HANDLE} @llvm.spv.resource.handlefrombinding(i32 0, i32 1, i32 1, i32 0, ptr null)
  %in = call ptr addrspace(11) @llvm.spv.resource.getpointer({HANDLE} %inputs, i32 %pair)
  %out = call ptr addrspace(11) @llvm.spv.resource.getpointer({HANDLE} %outputs, i32 %id)
  call void @call_all(ptr addrspace(11) %in, ptr addrspace(11) %out)
  ret void
}}
"""


def on_cpu(module: str, inputs: list[int], count: int) -> list[int]:
    calls = "".join(
        f"call void @call_all(ptr getelementptr (i64, ptr @in, i32 {2 * i}), ptr getelementptr (i64, ptr @out, i32 {i}))\n"
        for i in range(CALLS)
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "cpu.ll")
        program.write_text(f"""{module}
            @in = constant [{len(inputs)} x i64] [{", ".join(f"i64 {x}" for x in inputs)}]
            @out = global [{count} x i64] zeroinitializer
            @format = constant [6 x i8] c"%llu \\00"
            declare i32 @printf(ptr, ...)
            define i32 @main() {{
            entry:
              {calls}
              br label %print
            print:
              %i = phi i32 [0, %entry], [%next, %print]
              %at = getelementptr i64, ptr @out, i32 %i
              %value = load i64, ptr %at
              call i32 (ptr, ...) @printf(ptr @format, i64 %value)
              %next = add i32 %i, 1
              %more = icmp ult i32 %next, {count}
              br i1 %more, label %print, label %done
            done:
              ret i32 0
            }}""")
        return [int(word) for word in run("lli", "-O0", program).split()]


def is_nan(ty: str, bits: int) -> bool:
    return ty in FLOATS and math.isnan(struct.unpack(f"<{FLOATS[ty]}", bits.to_bytes(width(ty) // 8, "little"))[0])


def compare(
    module: str,
    arguments: Callable[[str], list[int]] = usual_arguments,
    is_close: Callable[[str, int, int], bool] | None = None,
) -> None:
    cases = re.findall(r"define (\w+) @(case\.[\w.]+)\((\w+) %x, \w+ %y\)", module)
    assert cases and len(cases) == len(re.findall(r"define .*@case\.", module))
    types = sorted({ty for _, _, ty in cases})
    inputs, count = [bits for ty in types for bits in arguments(ty)], CALLS * len(cases)
    wanted = on_cpu(module + caller(cases, types, 0), inputs, count)
    assert len(wanted) == count
    buffers = [Buffer("Q", inputs), Buffer("Q", [0xBAD] * count)]
    wrong = {}
    for form, given in dispatch(module + caller(cases, types, 11) + KERNEL, buffers, str(CALLS // 16)).items():
        for i, (x, y) in enumerate(zip(map(int, given), wanted)):
            result, name, ty = cases[i // CALLS]
            if x != y and not (is_nan(result, x) and is_nan(result, y)) and not (is_close and is_close(result, x, y)):
                first, second = arguments(ty)[2 * (i % CALLS) :][:2]
                wrong[form, name] = f"{form}: @{name}({first:#x}, {second:#x}) is {x:#x}, not {y:#x}"
    assert not wrong, "\n".join(wrong.values())


if __name__ == "__main__":
    compare(Path(sys.argv[1]).read_text())
