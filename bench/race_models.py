"""Times public models, as torch-mlir exports them, on the native target beside ONNX Runtime, both on one thread.

It also gives the cost of compiling each, and the speed-up of two threads over one. Exports are kept in target/bench-models.
"""

import re
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import HERE, print_header, print_row, run
from compile_time import Cost, measure
from onnx_race import COLUMNS, chosen_names, race

EXPORTS = HERE.parent / "target" / "bench-models"
THREADED_ROUNDS = 7


@dataclass(frozen=True)
class Model:
    entry: str
    tries_threads: bool = False


MODELS = {
    "minilm": Model("torch_jit", tries_threads=True),
    "minilm-short": Model("torch_jit"),
    "resnet18": Model("main", tries_threads=True),
    "llm-step": Model("main"),
    "mobilenet-v2": Model("main"),
    "efficientnet-b0": Model("main"),
    "convnext-atto": Model("main"),
    "autoencoder": Model("main"),
}


def export(name: str) -> None:
    print(f"bench: exporting {name}", file=sys.stderr)
    # The folder gets its name last, so that an interrupted export isn't taken for a whole one.
    unfinished = EXPORTS / f"{name}.unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    run(sys.executable, HERE / "export_model.py", name, unfinished)
    unfinished.rename(EXPORTS / name)


def input_files(name: str) -> list[Path]:
    return sorted((EXPORTS / name).glob("input*.npy"))


def compile_command(name: str) -> list[object]:
    weights = [f"--weights={it}" for it in (EXPORTS / name).glob("*.safetensors")]
    return ["matrix-compile", EXPORTS / name / "model.mlir", "--target", "native", *weights]


def compile_library(name: str, library: Path) -> Cost:
    """The cost is that of the object, without linking."""
    cost = measure(*compile_command(name), "--emit", "obj", "-o", library.with_suffix(".o"))
    run("clang", "-shared", "-fuse-ld=lld", library.with_suffix(".o"), "-lm", "-o", library)
    return cost


def milliseconds(name: str, program: Path) -> float:
    report = run("matrix-launch", program, "--bench", *(f"--input={it}" for it in input_files(name)))
    return float(re.findall(r"call ([\d.]+) ms", report)[0])


def two_threads_speed_up(name: str, scratch: Path) -> float:
    """By wall time. A saved program brings its pool of threads, which a shared library lacks."""
    programs = {threads: scratch / f"{threads}.program" for threads in (1, 2)}
    for threads, program in programs.items():
        run(*compile_command(name), "--threads", threads, "--emit", "program", "-o", program)
    rounds = [[milliseconds(name, program) for program in programs.values()] for _ in range(THREADED_ROUNDS)]
    one, two = map(statistics.median, zip(*rounds, strict=True))
    return float(one / two)


def main() -> None:
    names = chosen_names(MODELS, __doc__)
    for name in names:
        if not (EXPORTS / name).exists():
            export(name)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # A child's peak memory starts from this process's, so everything is compiled before any model is loaded.
        costs = {name: compile_library(name, scratch / f"{name}.so") for name in names}
        print_header("Model", *COLUMNS, "Compile time, s", "Compiler's peak memory, MB", "Speed-up on two threads")
        for name, cost in costs.items():
            model, inputs = MODELS[name], [np.load(it) for it in input_files(name)]
            times = race(scratch / f"{name}.so", model.entry, EXPORTS / name / "model.onnx", inputs)
            speed_up = f"{two_threads_speed_up(name, scratch):.2f}" if model.tries_threads else ""
            print_row(name, *times.cells(), f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}", speed_up)


if __name__ == "__main__":
    main()
