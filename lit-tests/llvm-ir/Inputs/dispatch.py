"""Runs a kernel with matrix-run, both as written and after `opt -O2`."""

import math
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Numbers = Sequence[float]

DTYPES = dict(zip("bBHiIQefd", ["|i1", "|u1", "<u2", "<i4", "<u4", "<u8", "<f2", "<f4", "<f8"]))


@dataclass
class Buffer:
    code: str  # As the `struct` module names the element type.
    values: Numbers
    columns: int | None = None

    def shape(self) -> tuple[int, ...]:
        count = len(self.values)
        return (count // self.columns, self.columns) if self.columns else (count,)

    def save(self, path: Path) -> None:
        fields = {
            "descr": DTYPES[self.code],
            "fortran_order": False,
            "shape": self.shape(),
        }
        header = repr(fields).ljust(117).encode() + b"\n"
        data = struct.pack(f"<{len(self.values)}{self.code}", *self.values)
        path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data)

    def load(self, path: Path) -> list[float]:
        data, layout = path.read_bytes(), f"<{len(self.values)}{self.code}"
        start = len(data) - struct.calcsize(layout)
        header, body = data[:start], data[start:]
        shape = header.split(b"(")[1].split(b")")[0].replace(b",", b" ").split()
        assert tuple(map(int, shape)) == self.shape(), header
        return list(struct.unpack(layout, body))


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout


def dispatch(kernel: str, buffers: Sequence[Buffer], grid: str = "1") -> dict[str, list[float]]:
    """The last buffer after each of the two runs."""
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "written.ll").write_text(kernel)
        run("opt", "-O2", "-S", folder / "written.ll", "-o", folder / "optimised.ll")
        inputs = []
        for i, buffer in enumerate(buffers):
            buffer.save(folder / f"{i}.npy")
            inputs.append(f"--input={folder}/{i}.npy")
        for form in ["written", "optimised"]:
            source, binary = folder / f"{form}.ll", folder / f"{form}.spv"
            run("matrix-translate", "--llvmir-to-spirv", source, "-o", binary)
            run("spirv-val", "--target-env", "vulkan1.3", binary)
            run(
                "matrix-run",
                source,
                "--target=vulkan",
                f"--grid={grid}",
                *inputs,
                "--output-dir",
                folder / form,
            )
            results[form] = buffers[-1].load(folder / form / f"arg{len(buffers) - 1}.npy")
    return results


def expect(kernel: str, buffers: Sequence[Buffer], wanted: Numbers, grid: str = "1") -> None:
    for form, given in dispatch(kernel, buffers, grid).items():
        assert len(given) == len(wanted)
        wrong = [(i, x, y) for i, (x, y) in enumerate(zip(given, wanted)) if x != y]
        assert not wrong, f"{form}: {len(wrong)} wrong; (index, given, wanted): {wrong[:8]}"


def numbers(count: int, low: int, high: int, seed: int) -> list[int]:
    """Whole numbers from `low` to `high`, with no period that a tile's size shares."""
    return [low + (i * i * 31 + i * 7919 + seed * 104729) % 10007 % (high - low + 1) for i in range(count)]


def product(a: Numbers, b: Numbers, depth: int) -> list[float]:
    """The product of two row-major matrices."""
    rows, columns = len(a) // depth, len(b) // depth
    return [math.fsum(a[i * depth + k] * b[k * columns + j] for k in range(depth)) for i in range(rows) for j in range(columns)]


def transposed(matrix: Numbers, columns: int) -> list[float]:
    return [x for j in range(columns) for x in matrix[j::columns]]
