"""Checks, tunes and times Vulkan kernels on a GPU beside PyTorch and IREE, and prints the tables.

`compile` fills a folder on any machine. `run` needs only that folder, NumPy and matrix-launch.
docs/vulkan.md says how to use it.
"""

import argparse
import importlib.util
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from common import Shape, print_header, print_row, run
from gpu_work import Array, Work, attention, four_bit_row, gemm

IREE_REPEATS = 20


@dataclass(frozen=True)
class Sizes:
    side: int

    def cube(self, times: int = 1) -> Shape:
        return (times * self.side,) * 3

    def thin(self) -> Shape:
        return (max(self.side // 32, 2), self.side, self.side)

    def heads(self) -> int:
        return max(self.side // 128, 1)

    def works(self) -> dict[str, Work]:
        side, ragged = self.side, (self.side - 8, self.side + 8, self.side - 24)
        return {
            "f16": gemm(f"{side}³", self.cube()),
            "large": gemm(f"{2 * side}³", self.cube(2)),
            "dynamic": gemm(f"{side}³, dynamic sizes", self.cube(), is_dynamic=True),
            "fused": gemm(f"{side}³, bias and ReLU", self.cube(), is_fused=True),
            "ragged": gemm("×".join(map(str, ragged)), ragged),
            "thin": gemm("×".join(map(str, self.thin())), self.thin()),
            "i8": gemm(f"{side}³, s8→s32", self.cube(), "i8"),
            "f32": gemm(f"{side}³, f32", self.cube(), "f32"),
            "row": four_bit_row(f"4-bit 1×{2 * side}×{2 * side}", 2 * side, 2 * side),
            # The first fits in a large GPU's second cache, and this one doesn't.
            "long-row": four_bit_row(f"4-bit 1×{8 * side}×{2 * side}", 8 * side, 2 * side),
            **{f"attention{d}": attention(f"Attention, {self.heads()}×{side}×{d}", self.heads(), side, d) for d in (64, 128)},
        }


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def compile_all(args: argparse.Namespace) -> None:
    folder: Path = args.folder
    folder.mkdir(parents=True)
    (folder / "side").write_text(str(args.side))

    def compile_to(source: Path, form: str, output: Path) -> None:
        log(f"bench: compiling {output}")
        run("matrix-compile", source, "--target", "vulkan", "--device", args.device, "--emit", form, "-o", output)

    for key, work in Sizes(args.side).works().items():
        source = folder / f"{key}.mlir"
        source.write_text(work.source)
        compile_to(source, "spirv", source.with_suffix(".spv"))
        if key in args.tune:
            compile_to(source, "candidates", folder / key)
        if key in ("f16", "large") and shutil.which("iree-compile"):
            flags = [f"--iree-vulkan-target={args.iree_target}", f"--iree-hal-benchmark-dispatch-repeat-count={IREE_REPEATS}"]
            run("iree-compile", source, "--iree-hal-target-device=vulkan", *flags, "-o", source.with_suffix(".vmfb"))
    for model in args.model:
        copy = folder / "models" / model.name
        copy.mkdir(parents=True)
        compile_to(model / "model.mlir", "spirv", copy / "model.spv")
        for array in model.glob("*.npy"):
            shutil.copy(array, copy)


def launch(plan: Path, inputs: list[Path], scratch: Path) -> tuple[list[float], Array]:
    """The milliseconds of a call on the device and by the wall clock, and its first result."""
    printed = run("matrix-launch", plan, "--bench", *(f"--input={it}" for it in inputs), "--output-dir", scratch / "out")
    times = [re.findall(pattern, printed)[-1] for pattern in (r"([\d.]+) ms \(median", r"of a call ([\d.]+) ms")]
    return list(map(float, times)), np.load(scratch / "out" / "result0.npy")


def ours(work: Work, plan: Path, scratch: Path) -> tuple[float, str]:
    """The rate as compiled, and the best candidate's with its name. A wrong result ends the run."""
    arguments, rows, expected = work.draw(np.random.default_rng(0))
    inputs = [scratch / f"in{i}.npy" for i in range(len(arguments))]
    for path, argument in zip(inputs, arguments, strict=True):
        np.save(path, argument)

    def rate(plan: Path) -> float:
        (milliseconds, _), result = launch(plan, inputs, scratch)
        error = np.abs(result[rows] - expected).max() / np.abs(expected).max()
        if not error <= work.tolerance:
            sys.exit(f"{plan} is wrong by {error:.1e} of the largest value")
        return 1e3 * work.amount / milliseconds

    compiled, candidates = rate(plan), plan.with_suffix("")
    if not candidates.is_dir():
        return compiled, "not tuned"
    flags = ["--write-profile", plan.with_suffix(".tuned.json"), *(f"--input={it}" for it in inputs)]
    times = run("matrix-launch", "--tune", candidates, *flags)
    plan.with_suffix(".tuning.txt").write_text(times)
    # The winner is timed again, since the least of many times is too low.
    tiling = times.splitlines()[-1].split(": ")[1]
    return compiled, f"{rate(candidates / f'{tiling}.json'):.3g} ({tiling})"


def torch_rates(sizes: Sizes, works: dict[str, Work]) -> dict[str, float]:
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        return {}
    torch, testing = map(importlib.import_module, ("torch", "triton.testing"))
    if not torch.cuda.is_available():
        return {}

    def rate(amount: float, call: Callable[..., object], *shapes: tuple[int, ...], element: Any = torch.half) -> float:
        arguments = [torch.empty(shape, device="cuda", dtype=element).uniform_(-1, 1) for shape in shapes]
        return float(1e3 * amount / testing.do_bench(lambda: call(*arguments), return_mode="median"))

    rates = {"copy": rate(2e-12 * 2**30, lambda a, b: a.copy_(b), (2**29,), (2**29,))}
    for key, (m, n, k) in {"f16": sizes.cube(), "large": sizes.cube(2), "thin": sizes.thin()}.items():
        rates[key] = rate(works[key].amount, lambda a, b: torch.mm(a, b, out_dtype=torch.float32), (m, k), (k, n))
    rates["f32"] = rate(works["f32"].amount, torch.mm, *[(sizes.side,) * 2] * 2, element=torch.float32)
    for depth in (64, 128):
        key, shapes = f"attention{depth}", [(1, sizes.heads(), sizes.side, depth)] * 3
        rates[key] = rate(works[key].amount, torch.nn.functional.scaled_dot_product_attention, *shapes)
    return rates


def iree_rate(work: Work, module: Path, side: int, scratch: Path) -> float | None:
    if not (module.exists() and shutil.which("iree-benchmark-module")):
        return None
    flags = [f"--input={side}x{side}xf16={value}" for value in (0.3, 0.7)] + [f"--batch_size={IREE_REPEATS}", "--time_unit=ms"]
    report = scratch / "iree.json"
    run("iree-benchmark-module", "--device=vulkan", f"--module={module}", "--function=gemm", *flags, f"--benchmark_out={report}")
    return float(1e3 * work.amount / json.loads(report.read_text())["benchmarks"][0]["real_time"])


def figure(number: float | None) -> str:
    return "not measured" if number is None else f"{number:.3g}"


def run_models(folder: Path, scratch: Path) -> None:
    print_header("Model", "Largest error, of the largest value", "Cosine", "Device, ms", "Wall, ms")
    for model in sorted(folder.iterdir()):
        times, result = launch(model / "model.json", sorted(model.glob("in*.npy")), scratch)
        expected = np.load(model / "expected.npy")
        cosine = np.vdot(result, expected) / np.linalg.norm(result) / np.linalg.norm(expected)
        print_row(model.name, f"{np.abs(result - expected).max() / np.abs(expected).max():.1e}", f"{cosine:.6f}", *times)


def run_all(args: argparse.Namespace, scratch: Path) -> None:
    folder: Path = args.folder
    sizes = Sizes(int((folder / "side").read_text()))
    works, rates = sizes.works(), {}
    run("matrix-launch", "--write-profile", folder / "device.json")
    print(f"Device: {json.loads((folder / 'device.json').read_text())['name']}")
    if shutil.which("nvidia-smi"):
        print("Driver:", run("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader").strip())
    print()
    print_header("Work", "As compiled", "Tuned")
    for key, work in works.items():
        rates[key], tuned = ours(work, folder / f"{key}.json", scratch)
        print_row(work.name, f"{figure(rates[key])} {work.unit}", tuned)
    print()
    if (folder / "models").is_dir():
        run_models(folder / "models", scratch)
        print()
    peers = torch_rates(sizes, works)
    iree = {key: iree_rate(works[key], folder / f"{key}.vmfb", n * sizes.side, scratch) for key, n in (("f16", 1), ("large", 2))}
    shaders = [float(re.findall(r"([\d.]+) TFLOP/s", run("sh", "-c", command))[-1]) for command in args.peer]
    own = (works["f16"].name, rates["f16"])
    goals: list[tuple[str, str, float | None, float | str]] = [
        *((key, "cuBLAS", peers.get(key), 0.6) for key in ("f16", "large", "thin")),
        *((key, "IREE", rate, 1.5) for key, rate in iree.items()),
        ("f16", "the best --peer", max(shaders, default=None), 1),
        ("dynamic", *own, 0.95),
        ("fused", *own, 0.95),
        ("ragged", *own, 0.85),
        ("i8", *own, 1.5),
        ("f32", "cuBLAS", peers.get("f32"), "none"),
        *((key, "a copy", peers.get("copy"), 0.7) for key in ("row", "long-row")),
        *((key, "PyTorch", peers.get(key), 0.5) for key in ("attention64", "attention128")),
    ]
    print_header("Work", "Compared with", "Its rate", "Goal", "Ratio as compiled")
    for key, name, theirs, goal in goals:
        print_row(works[key].name, name, figure(theirs), goal, figure(theirs and rates[key] / theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    first = commands.add_parser("compile", help="write the plans into a new folder")
    first.add_argument("--device", default="nvidia", help="the GPU's profile")
    first.add_argument("--side", type=int, default=4096, help="scales every size; 64 suits a trial without a GPU")
    tunable = ["f16", "large", "dynamic", "fused", "ragged", "thin", "i8", "f32"]
    first.add_argument("--tune", nargs="*", choices=tunable, default=["f16", "thin", "i8", "f32"], help="what to tune")
    first.add_argument("--iree-target", default="ampere", help="IREE's name for the GPU")
    first.add_argument("--model", type=Path, action="append", default=[], help="has model.mlir, inN.npy and expected.npy")
    second = commands.add_parser("run", help="check and time them, and leave the tuned profiles beside them")
    second.add_argument("--peer", action="append", default=[], help="a command that times SIDE³, and prints 'N TFLOP/s'")
    for command in (first, second):
        command.add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.command == "compile":
        return compile_all(args)
    with tempfile.TemporaryDirectory() as scratch:
        return run_all(args, Path(scratch))


if __name__ == "__main__":
    main()
