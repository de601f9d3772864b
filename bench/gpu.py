"""Tunes and times Vulkan GEMMs on this machine's GPU, beside cuBLAS and IREE, and prints the tables.

It needs matrix-compile and matrix-launch on PATH. docs/vulkan.md says how to run it.
"""

import argparse
import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import Shape, print_header, print_row, run


@dataclass(frozen=True)
class Work:
    name: str
    shape: Shape
    factor: str = "f16"
    is_dynamic: bool = False
    is_fused: bool = False

    def rate(self, milliseconds: float) -> float:
        """In 10¹² operations a second."""
        m, n, k = self.shape
        return 2e-9 * m * n * k / milliseconds

    def source(self) -> str:
        m, n, k = ("?", "?", "?") if self.is_dynamic else self.shape
        t, zero = ("f32", "0.0") if self.factor == "f16" else ("i32", "0")
        a, b, c = f"tensor<{m}x{k}x{self.factor}>", f"tensor<{k}x{n}x{self.factor}>", f"tensor<{m}x{n}x{t}>"
        bias = f"tensor<{n}x{t}>"
        sizes = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : {a}
  %n = tensor.dim %b, %c1 : {b}"""
        epilogue = f"""%d = linalg.generic {{indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}} ins(%bias : {bias}) outs(%c : {c}) {{
  ^bb0(%shift: {t}, %sum: {t}):
    %biased = arith.addf %sum, %shift : {t}
    %relu = arith.maximumf %biased, %zero : {t}
    linalg.yield %relu : {t}
  }} -> {c}"""
        return f"""func.func @gemm(%a: {a}, %b: {b}{f", %bias: {bias}" * self.is_fused}) -> {c} {{
  {sizes * self.is_dynamic}
  %zero = arith.constant {zero} : {t}
  %empty = tensor.empty({"%m, %n" * self.is_dynamic}) : {c}
  %zeros = linalg.fill ins(%zero : {t}) outs(%empty : {c}) -> {c}
  %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
  {epilogue * self.is_fused}
  return {"%d" if self.is_fused else "%c"} : {c}
}}
"""


@dataclass(frozen=True)
class Rates:
    untuned: float
    tuned: float
    tiling: str


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def number_before(unit: str, text: str) -> float:
    return float(re.findall(rf"([\d.]+(?:e[-+]?\d+)?) {unit}", text)[-1])


def ours(work: Work, folder: Path, profile: Path, tunes: bool) -> Rates:
    """matrix-launch checks each plan against a plain shader before it times it."""
    source, plan, size = folder / "gemm.mlir", folder / "gemm.json", ["--size", str(work.shape[0])]
    compile_to = ["matrix-compile", str(source), "--target", "vulkan", "--require-engine", "--device", str(profile)]
    run(*compile_to, "--emit", "spirv", "-o", plan.with_suffix(".spv"))
    untuned = work.rate(number_before(r"ms \(median", run("matrix-launch", plan, "--bench", *size)))
    if not tunes:
        return Rates(untuned, untuned, "not tuned")
    candidates = folder / "candidates"
    subprocess.run([*compile_to, "--emit", "candidates", "-o", candidates], check=True)
    tune = ["matrix-launch", "--tune", str(candidates), *size, "--write-profile", str(folder / "tuned.json")]
    with subprocess.Popen(tune, stdout=subprocess.PIPE, text=True) as tuner, (folder / "tuning.txt").open("w") as record:
        for line in tuner.stdout or []:
            log(line.rstrip())
            record.write(line)
    if tuner.returncode:
        sys.exit(f"tuning {work.name} failed")
    # The winner is timed again, since the least of many times is too low.
    tiling = line.split(": ")[1]
    timing = run("matrix-launch", candidates / f"{tiling}.json", "--bench", *size)
    return Rates(untuned, work.rate(number_before(r"ms \(median", timing)), tiling)


def cublas(work: Work) -> float | None:
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        return None
    torch, testing = map(importlib.import_module, ("torch", "triton.testing"))
    m, n, k = work.shape
    a, b = (torch.empty(shape, device="cuda", dtype=torch.float16).uniform_(-1, 1) for shape in ((m, k), (k, n)))
    return work.rate(testing.do_bench(lambda: torch.mm(a, b, out_dtype=torch.float32), return_mode="median"))


def iree(work: Work, folder: Path, target: str) -> float | None:
    if not all(map(shutil.which, ("iree-compile", "iree-benchmark-module"))):
        return None
    (m, n, k), module, repeats = work.shape, folder / "gemm.vmfb", 20
    flags = [f"--iree-vulkan-target={target}", f"--iree-hal-benchmark-dispatch-repeat-count={repeats}"]
    run("iree-compile", folder / "gemm.mlir", "--iree-hal-target-device=vulkan", *flags, "-o", module)
    flags = [f"--input={m}x{k}xf16=0.3", f"--input={k}x{n}xf16=0.7", f"--batch_size={repeats}", "--time_unit=ms"]
    report = folder / "iree.json"
    run("iree-benchmark-module", "--device=vulkan", f"--module={module}", "--function=gemm", *flags, f"--benchmark_out={report}")
    return work.rate(json.loads(report.read_text())["benchmarks"][0]["real_time"])


def figure(number: float | None) -> str:
    return "not measured" if number is None else f"{number:.3g}"


def measure(args: argparse.Namespace, root: Path) -> None:
    side, profile = args.side, root / "device.json"
    cube = (side, side, side)
    plain, large = Work(f"{side}³", cube), Work(f"{2 * side}³", (2 * side, 2 * side, 2 * side))
    dynamic = Work(f"{side}³, dynamic sizes", cube, is_dynamic=True)
    fused = Work(f"{side}³, bias and ReLU", cube, is_fused=True)
    ragged, thin = (
        Work("×".join(map(str, shape)), shape) for shape in ((side - 8, side + 8, side - 24), (side // 32, side, side))
    )
    integer = Work(f"{side}³, s8→s32", cube, factor="i8")
    works = [plain, large, dynamic, fused, ragged, thin, integer]

    run("matrix-launch", "--write-profile", profile)
    rates, cublas_rates, iree_rates = {}, {}, {}
    for number, work in enumerate(works, 1):
        log(f"bench: {work.name} ({number} of {len(works)})")
        folder = root / str(number)
        folder.mkdir()
        (folder / "gemm.mlir").write_text(work.source())
        cublas_rates[work] = cublas(work) if work in (plain, large, thin) else None
        iree_rates[work] = iree(work, folder, args.iree_target) if work in (plain, large) else None
        rates[work] = ours(work, folder, profile, not args.no_tuning)
    shaders = max((number_before("TFLOP/s", run(*shlex.split(command))) for command in args.peer), default=None)

    print(f"Device: {json.loads(profile.read_text())['name']}")
    if shutil.which("nvidia-smi"):
        print("Driver:", run("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader").strip())
    print()
    print_header("Work", "Untuned, TFLOP/s", "Tuned, TFLOP/s", "Tiling")
    for work, rate in rates.items():
        print_row(work.name, figure(rate.untuned), figure(rate.tuned), rate.tiling)
    print()
    print_header("Work", "Compared with", "Its TFLOP/s", "Goal", "Tuned ratio")
    own = (plain.name, rates[plain].tuned)
    goals = [
        *((work, "cuBLAS", cublas_rates[work], 0.6) for work in (plain, large, thin)),
        *((work, "IREE", iree_rates[work], 1.5) for work in (plain, large)),
        (plain, "the best --peer", shaders, 1),
        (dynamic, *own, 0.95),
        (fused, *own, 0.95),
        (ragged, *own, 0.85),
        (integer, *own, 1.5),
    ]
    for work, name, theirs, goal in goals:
        print_row(work.name, name, figure(theirs), goal, figure(theirs and rates[work].tuned / theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096, help="scales every size; 64 suits a trial without a GPU")
    parser.add_argument("--no-tuning", action="store_true", help="time only the device's default tilings")
    parser.add_argument("--iree-target", default="ampere", help="IREE's name for the GPU")
    parser.add_argument(
        "--peer", action="append", default=[], metavar="COMMAND", help="times another SIDE³ kernel, and prints 'N TFLOP/s'"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the candidates, times and tuned profiles")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.keep:
            args.keep.mkdir(parents=True)
        measure(args, args.keep or Path(scratch))


if __name__ == "__main__":
    main()
