# RUN: python3 %s %S/../../examples/staged-gemm.ll
"""The example of docs/llvm-ir-kernels.md."""

import sys
from pathlib import Path

from dispatch import Buffer, expect, numbers, product

for m, n, k in [(16, 16, 16), (32, 48, 80)]:
    a, b = numbers(m * k, -8, 8, seed=1), numbers(k * n, -8, 8, seed=2)
    buffers = [
        Buffer("e", a, k),
        Buffer("e", b, n),
        Buffer("i", [n, k]),
        Buffer("f", [99] * (m * n), n),
    ]
    expect(
        Path(sys.argv[1]).read_text(),
        buffers,
        product(a, b, k),
        grid=f"{n // 16},{m // 16}",
    )
