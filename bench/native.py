#!/usr/bin/env python3
"""Times the native target beside Debian's OpenBLAS, both on one thread, and then on two threads beside one."""

import argparse
import os
import re
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import HERE, TYPES, Shape, compile_kernel, debian_openblas, kernel, print_header, print_row, run


@dataclass(frozen=True)
class Work:
    types: str
    shape: Shape
    static: bool = False
    dense: bool = False

    def __str__(self) -> str:
        notes = [", static"] * self.static + [", bias and ReLU"] * self.dense
        return f"{self.types} {'×'.join(map(str, self.shape))}{''.join(notes)}"

    def source(self) -> str:
        m, n, k = (size if self.static or size == 1 else "?" for size in self.shape)
        return kernel(TYPES[self.types], (m, n, k), self.dense)


WORKS = [
    *(Work(types, (side, side, side)) for side in (512, 2048) for types in ("f32", "f64")),
    Work("f32", (501, 503, 499)),
    *(Work(types, (side, side, side), static=True) for side in (8, 16, 32, 50, 64) for types in ("f32", "f64")),
    Work("f32", (128, 1536, 384), static=True, dense=True),
    *(Work("f32", shape) for side in (256, 1024, 4096) for shape in ((side, 1, side), (1, side, side))),
    Work("f64", (1024, 1, 1024)),
    Work("f64", (1, 1024, 1024)),
    *(Work("f32", (rows, 2048, 2048)) for rows in (4, 16, 128)),
]

THREADED = Work("f32", (2048, 2048, 2048))
THREADED_ROUNDS = 7


def choose_openblas_kernels() -> None:
    """OpenBLAS 0.3.21 doesn't know newer CPUs by name, and would use SSE on them."""
    flags = Path("/proc/cpuinfo").read_text().split()
    for flag, core in [("avx512bw", "SkylakeX"), ("avx2", "Haswell")]:
        if flag in flags:
            os.environ["OPENBLAS_CORETYPE"] = core
            print(f"OpenBLAS uses its {core} kernels.\n")
            return


def race(work: Work, openblas: Path) -> list[float]:
    types = TYPES[work.types]
    flags = [*types.c_flags, *types.blas_flags(), *["-DDENSE"] * work.dense]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ours = compile_kernel(folder, work.source(), "native", "obj")
        run(
            "clang", "-O3", "-march=native", "-fuse-ld=lld", *flags, HERE / "race.c", ours, openblas, "-lm", "-o", folder / "race"
        )
        return [float(line) for line in run(folder / "race", *work.shape).split()]


def milliseconds(work: Work, threads: int) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as source:
        print(work.source(), file=source, flush=True)
        report = run("matrix-run", source.name, "--target", "native", "--size", work.shape[0], "--bench", "--threads", threads)
    return float(re.findall(r"([\d.]+) ms", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the first column, or 'threads'")
    only = parser.parse_args().only
    openblas = debian_openblas(run("dpkg", "--print-architecture").strip())
    choose_openblas_kernels()
    print_header("M×N×K", "Ours, GFLOP/s", "OpenBLAS, GFLOP/s", "Ratio")
    for work in WORKS:
        if re.search(only, str(work)):
            m, n, k = work.shape
            ours, theirs = (2e-9 * m * n * k / seconds for seconds in race(work, openblas))
            print_row(work, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
    if re.search(only, "threads"):
        print()
        print_header("M×N×K", "One thread, ms", "Two threads, ms", "Speed-up")
        rounds = [[milliseconds(THREADED, threads) for threads in (1, 2)] for _ in range(THREADED_ROUNDS)]
        one, two = map(statistics.median, zip(*rounds, strict=True))
        print_row(THREADED, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    main()
