#!/usr/bin/env python3
"""Counts the guest instructions of a dynamically shaped C += A·B under QEMU, packing included.

Fails if a count is over its budget. These are counts, not times.
"""

import argparse
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import HERE, TYPES, Shape, compile_kernel, debian_openblas, kernel, print_header, print_row, run

SQUARE: Shape = (256, 256, 256)
RAGGED: Shape = (249, 251, 253)

# For the square size and the ragged one, each within 3% of its count.
BUDGETS = {
    ("arm-sme2", "f32"): (135_000, 139_000),
    ("arm-sme", "f32"): (194_000, 200_000),
    ("arm-sme", "bf16"): (114_000, 118_000),
    ("arm-sme", "i8"): (72_200, 71_800),
    ("arm-sme", "f64"): (613_000, 609_000),
    ("ppc-mma", "f32"): (1_740_000, 1_750_000),
    ("ppc-mma", "f64"): (3_780_000, 3_760_000),
    ("ppc-mma", "bf16"): (933_000, 968_000),
    ("ppc-mma", "i8"): (582_000, 626_000),
}


@dataclass(frozen=True)
class Guest:
    triple: str
    emulator: str
    cpu: str

    def count(self, folder: Path, flags: list[object], shapes: list[Shape], driver: Path = HERE / "repeat.c") -> list[int]:
        """For each shape, what a second call adds to a run of the driver."""
        major = int(re.findall(r"version (\d+)", run(self.emulator, "--version"))[0])
        plugin, program = folder / "counter.so", folder / "repeat"
        run("clang", "-O2", "-shared", "-fPIC", f"-DINTERFACE_VERSION={1 + (major > 8)}", HERE / "counter.c", "-o", plugin)
        run("clang", f"--target={self.triple}", "-fuse-ld=lld", "-static", "-O2", driver, *flags, "-lm", "-o", program)

        def total(shape: Shape, calls: int) -> int:
            return int(run(self.emulator, "-cpu", self.cpu, "-plugin", plugin, program, *shape, calls))

        return [total(shape, 2) - total(shape, 1) for shape in shapes]


ARM = Guest("aarch64-linux-gnu", "qemu-execve-aarch64", "max,sme_fa64=off,sme-default-vector-length=64")
POWER = Guest("powerpc64le-linux-gnu", "qemu-ppc64le", "power10")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="count Debian's OpenBLAS too")
    parser.add_argument("--only", default="", help="a regular expression over 'target types'")
    arguments = parser.parse_args()
    # With any setting of this, OpenBLAS passes over its Power10 kernels.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    print_header("Target, types", "256³", "Budget", "249×251×253", "Budget", "OpenBLAS, 256³")
    over = 0
    for (target, name), budgets in BUDGETS.items():
        if not re.search(arguments.only, f"{target} {name}"):
            continue
        types, guest = TYPES[name], POWER if target == "ppc-mma" else ARM
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            flags: list[object] = [*types.c_flags, compile_kernel(folder, kernel(types), target, "obj")]
            square, ragged = guest.count(folder, [*flags, "-DCALL=call_ours"], [SQUARE, RAGGED])
            peer = ""
            if arguments.peers and guest == POWER and types.blas_prefix:
                flags += [*types.blas_flags(), "-DCALL=call_blas", debian_openblas("ppc64el")]
                peer = f"{guest.count(folder, flags, [SQUARE])[0]:,}"
        print_row(f"`{target}` {name}", f"{square:,}", f"{budgets[0]:,}", f"{ragged:,}", f"{budgets[1]:,}", peer)
        over += (square > budgets[0]) + (ragged > budgets[1])
    print(f"\n{over} over budget")
    return int(over > 0)


if __name__ == "__main__":
    sys.exit(main())
