"""Times matrix-compile beside iree-compile, and checks that it scales linearly and repeats itself.

Run it as: scripts/with-tools scripts/with-python iree-base-compiler python bench/compile_time.py
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from common import print_header, print_row

RUNS = 5
COUNTS = (100, 1000)
MOST_OF_IREE = 0.25
# How far above linear growth the larger module may be.
SLACK = 1.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def measure(*command: object) -> Cost:
    """The wall time and the peak resident memory of a command."""
    words, start = [str(word) for word in command], time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(words[0], words, os.environ), 0)
    if status:
        sys.exit(f"{' '.join(words)} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def chain(count: int) -> str:
    """One function with this many dynamic f32 GEMMs, each of the last one's result."""
    t = "tensor<?x?xf32>"
    steps = [f"  %x{i + 1} = linalg.matmul ins(%x{i}, %b : {t}, {t}) outs(%c : {t}) -> {t}\n" for i in range(count)]
    return f"func.func @chain(%x0: {t}, %b: {t}, %c: {t}) -> {t} {{\n{''.join(steps)}  return %x{count} : {t}\n}}\n"


def compile_native(source: Path) -> tuple[Cost, bytes]:
    output = source.with_suffix(".o")
    return measure("matrix-compile", source, "--target", "native", "--emit", "obj", "-o", output), output.read_bytes()


def beside_iree(source: Path) -> dict[str, bool]:
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ]
    pairs = [
        (compile_native(source), measure("iree-compile", source, *flags, "-o", source.with_suffix(".vmfb"))) for _ in range(RUNS)
    ]
    ours = statistics.median(cost.seconds for (cost, _), _ in pairs)
    theirs = statistics.median(cost.seconds for _, cost in pairs)
    print_header("One dynamic f32 GEMM", "matrix-compile", "iree-compile", "Ratio")
    print_row(f"Median of {RUNS}", f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.2f}")
    return {
        f"at most {MOST_OF_IREE} of iree-compile's time": ours <= MOST_OF_IREE * theirs,
        "the same bytes on every run": len({code for (_, code), _ in pairs}) == 1,
    }


def scaling(sources: list[Path]) -> dict[str, bool]:
    (_, one), (few, _), (many, code) = results = [compile_native(source) for source in sources]
    print_header("Contractions", "Time", "Peak memory", "Object")
    for count, (cost, output) in zip((1, *COUNTS), results):
        print_row(count, f"{cost.seconds:.2f} s", f"{cost.megabytes:.0f} MB", f"{len(output):,} bytes")
    most = SLACK * COUNTS[1] / COUNTS[0]
    return {
        "time grows linearly": many.seconds <= most * few.seconds,
        "memory grows linearly": many.megabytes <= most * few.megabytes,
        "identical contractions share their code": len(code) < COUNTS[1] * len(one) / 5,
    }


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder) / f"chain{count}.mlir" for count in (1, *COUNTS)]
        for source, count in zip(sources, (1, *COUNTS)):
            source.write_text(chain(count))
        claims = beside_iree(sources[0])
        print()
        claims |= scaling(sources)
    print()
    for claim, holds in claims.items():
        print(f"{'holds' if holds else 'MISSED'}: {claim}")
    return 0 if all(claims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
