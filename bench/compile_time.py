"""Times matrix-compile beside iree-compile, and checks that it scales linearly and repeats itself.

Run it as: scripts/with-tools scripts/with-python iree-base-compiler python bench/compile_time.py
"""

import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import print_header, print_row

RUNS = 5
COUNTS = (100, 1000)
MOST_OF_IREE = 0.25
# How far above linear growth the larger module may be.
SLACK = 1.25
DEPTHS = (50, 500)
MOST_GROWTH_WITH_DEPTH = 12
WIDTH = 128
# What a splat weight of 256 MiB may add to the peak memory.
MOST_SPLAT_MEGABYTES = 32


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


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


def softmax(i: int, rows: str) -> str:
    t, sums = f"tensor<{rows}x{WIDTH}xf32>", f"tensor<{rows}xf32>"
    return f"""  %e{i} = linalg.exp ins(%x{i} : {t}) outs(%empty : {t}) -> {t}
  %z{i} = linalg.fill ins(%zero : f32) outs(%sums : {sums}) -> {sums}
  %s{i} = linalg.reduce {{arith.addf}} ins(%e{i} : {t}) outs(%z{i} : {sums}) dimensions = [1]
  %b{i} = linalg.broadcast ins(%s{i} : {sums}) outs(%empty : {t}) dimensions = [1]
  %x{i + 1} = linalg.div ins(%e{i}, %b{i} : {t}, {t}) outs(%empty : {t}) -> {t}
"""


def dense(i: int, rows: str) -> str:
    """A product with weights of its own, a bias and a ReLU. In f16, so that Vulkan has an instruction for it."""
    t, halves = (f"tensor<{rows}x{WIDTH}x{element}>" for element in ("f32", "f16"))
    w, bias, draw = f"tensor<{WIDTH}x{WIDTH}xf16>", f"tensor<{WIDTH}xf32>", random.Random(i).randbytes
    return f"""  %w{i} = arith.constant dense<"0x{draw(2 * WIDTH * WIDTH).hex()}"> : {w}
  %c{i} = arith.constant dense<"0x{draw(4 * WIDTH).hex()}"> : {bias}
  %h{i} = arith.truncf %x{i} : {t} to {halves}
  %b{i} = linalg.broadcast ins(%c{i} : {bias}) outs(%empty : {t}) dimensions = [0]
  %p{i} = linalg.matmul ins(%h{i}, %w{i} : {halves}, {w}) outs(%b{i} : {t}) -> {t}
  %z{i} = linalg.fill ins(%zero : f32) outs(%empty : {t}) -> {t}
  %x{i + 1} = linalg.max ins(%p{i}, %z{i} : {t}, {t}) outs(%empty : {t}) -> {t}
"""


def model(layer: Callable[[int, str], str], depth: int, rows: str) -> str:
    """One function with this many layers, as front ends flatten a model."""
    t, sizes = f"tensor<{rows}x{WIDTH}xf32>", "%rows" if rows == "?" else ""
    return f"""func.func @model(%x0: {t}) -> {t} {{
  %zero = arith.constant 0.0 : f32
  %first = arith.constant 0 : index
  %rows = tensor.dim %x0, %first : {t}
  %empty = tensor.empty({sizes}) : {t}
  %sums = tensor.empty({sizes}) : tensor<{rows}xf32>
{"".join(layer(i, rows) for i in range(depth))}  return %x{depth} : {t}
}}
"""


def splat(size: int) -> str:
    t, w = f"tensor<32x{size}xf32>", f"tensor<{size}x{size}xf32>"
    return f"""func.func @splat(%x: {t}, %y: {t}) -> {t} {{
  %w = arith.constant dense<0.5> : {w}
  %z = linalg.matmul ins(%x, %w : {t}, {w}) outs(%y : {t}) -> {t}
  return %z : {t}
}}
"""


def compile_text(folder: Path, text: str, target: str) -> Cost:
    source, form = folder / "model.mlir", "spirv" if target == "vulkan" else "obj"
    source.write_text(text)
    command = ["matrix-compile", source, "--target", target, "--emit", form, "-o", folder / "model.out"]
    # A busy machine only adds time, and one slow run would decide a ratio.
    return min((measure(*command) for _ in range(3)), key=lambda cost: cost.seconds)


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


def deep_models(folder: Path) -> dict[str, bool]:
    print_header("Layer", "Rows", "Target", *(f"{depth} layers" for depth in DEPTHS), "Ratio of times")
    ratios = []
    for layer, rows, target in itertools.product((softmax, dense), ("32", "?"), ("native", "vulkan")):
        few, many = costs = [compile_text(folder, model(layer, depth, rows), target) for depth in DEPTHS]
        ratios.append(many.seconds / few.seconds)
        print_row(layer.__name__, rows, target, *costs, f"{ratios[-1]:.1f}")
    claim = f"{DEPTHS[1]} layers take at most {MOST_GROWTH_WITH_DEPTH} times as long as {DEPTHS[0]}"
    return {claim: max(ratios) <= MOST_GROWTH_WITH_DEPTH}


def splat_weights(folder: Path) -> dict[str, bool]:
    sizes = (256, 8192)
    small, large = costs = [compile_text(folder, splat(size), "native") for size in sizes]
    print_header("Splat weight", *(f"{size} × {size}" for size in sizes))
    print_row("f32", *costs)
    return {"a splat weight takes next to no memory": large.megabytes <= small.megabytes + MOST_SPLAT_MEGABYTES}


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        sources = [Path(folder) / f"chain{count}.mlir" for count in (1, *COUNTS)]
        for source, count in zip(sources, (1, *COUNTS)):
            source.write_text(chain(count))
        claims = beside_iree(sources[0])
        print()
        claims |= scaling(sources)
        for table in (deep_models, splat_weights):
            print()
            claims |= table(Path(folder))
    print()
    for claim, holds in claims.items():
        print(f"{'holds' if holds else 'MISSED'}: {claim}")
    return 0 if all(claims.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
