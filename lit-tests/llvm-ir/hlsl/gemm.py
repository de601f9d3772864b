# RUN: python3 %s %S/../../../examples/hlsl
"""The example of docs/hlsl.md: sizes in push constants, and matrices in a linked helper."""

import sys
from pathlib import Path

from dispatch import Buffer, numbers, product
from hlsl import LEVELS, last_buffer, round_trip, through, to_llvm

folder = Path(sys.argv[1])
m, n, k = 16, 24, 40
a, b = numbers(m * k, -8, 8, seed=1), numbers(k * n, -8, 8, seed=2)
buffers = [Buffer("e", a, k), Buffer("e", b, n), Buffer("f", [99] * (m * n), n)]
wanted = [max(-0.5 * x, 0) for x in product(a, b, k)]

for level in LEVELS:
    linked = through(to_llvm((folder / "gemm.hlsl").read_text(), level), f"llvm-link -S - {folder}/tile.ll")
    returned = round_trip(linked)
    assert returned.count('"convergencectrl"') == linked.count('"convergencectrl"') > 0
    for module in [linked, returned]:
        assert last_buffer(module, buffers, "--grid=3,2", f"--push-constants={n},{k},-0.5") == wanted
