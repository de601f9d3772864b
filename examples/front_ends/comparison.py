"""Runs a lowered model, and compares its result with the framework's own."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

LARGEST_ERROR = 1e-4

Export = Callable[[Path], tuple[list[np.ndarray], np.ndarray]]
"""Writes linalg to a path, and gives some inputs and the framework's result for them."""


def main(export: Export) -> None:
    parser = argparse.ArgumentParser(description=sys.modules[export.__module__].__doc__)
    parser.add_argument("targets", nargs="*", default=["native"])
    targets = parser.parse_args().targets
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs, expected = export(folder / "model.mlir")
        command = ["matrix-run", "model.mlir", "--output-dir", "out"]
        for i, array in enumerate(inputs):
            np.save(folder / f"in{i}.npy", array)
            command += ["--input", f"in{i}.npy"]
        for target in targets:
            done = subprocess.run([*command, "--target", target], cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(done.stderr)
            error = np.abs(np.load(folder / "out/result0.npy") - expected).max() / np.abs(expected).max()
            print(f"{target}: the largest error is {error:.1e} of the largest value")
            if not error <= LARGEST_ERROR:
                sys.exit(f"that is more than {LARGEST_ERROR}")
