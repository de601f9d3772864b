#!/usr/bin/env python3
"""Times what a call from Rust adds to its kernel, and the loading of a saved program.

It needs matrix-compile and an optimised matrix-launch on PATH.
"""

import re
import statistics
import tempfile
from pathlib import Path

from common import TYPES, kernel, print_header, print_row, run

ROUNDS = 7

NOTHING = "func.func @f(%a: memref<8x8xf32>, %b: memref<8x8xf32>, %c: memref<8x8xf32>) { return }"

SUM_AS_MEMREF = """!m = memref<2048x2048xf32>
func.func @f(%a: !m, %b: !m) {
  linalg.add ins(%a, %a : !m, !m) outs(%b : !m)
  return
}"""

SUM_AS_RESULT = """!t = tensor<2048x2048xf32>
func.func @f(%a: !t) -> !t {
  %b = arith.addf %a, %a : !t
  return %b : !t
}"""

CACHE = """!cache = tensor<3x4096x64xf32>
func.func @f(%cache: !cache {bufferization.writable = true}, %row: tensor<3x1x64xf32>, %at: index) -> !cache {
  %new = tensor.insert_slice %row into %cache[0, %at, 0] [3, 1, 64] [1, 1, 1] : tensor<3x1x64xf32> into !cache
  return %new : !cache
}"""

WORKS = {
    "Nothing, with three 8×8 arguments": NOTHING,
    "f32 8×8×8, static": kernel(TYPES["f32"], (8, 8, 8), False),
    "A 16 MB sum into a memref": SUM_AS_MEMREF,
    "The same as a tensor result": SUM_AS_RESULT,
    "A row into a writable 3 MB tensor": CACHE,
}


def main() -> None:
    print_header("Function", "A call, µs", "Loading, ms")
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch) / "f.mlir", Path(scratch) / "f.program"
        for name, text in WORKS.items():
            source.write_text(text)
            run("matrix-compile", source, "--target", "native", "--emit", "program", "-o", program)
            reports = "".join(run("matrix-launch", program, "--bench") for _ in range(ROUNDS))
            call, load = (
                statistics.median(map(float, re.findall(rf"{it} ([\d.]+) ms", reports))) for it in ("call", "loaded in")
            )
            print_row(name, f"{1e3 * call:.3f}" if call < 0.01 else f"{1e3 * call:.0f}", f"{load:.2f}")


if __name__ == "__main__":
    main()
