#!/usr/bin/env python3
"""Reads each kernel's K loop in the assembly. Fails on a spill, a copy or an idle accumulator.

For Power10 it also fails unless llvm-mca's block throughput is two outer products a cycle.
"""

import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from common import TYPES, compile_kernel, kernel, print_header, print_row, run

PRODUCTS_PER_CYCLE = 2


@dataclass(frozen=True)
class Syntax:
    product: str
    """Matches an outer product, and captures its accumulator."""
    waste: str
    """Matches a store, a use of the stack, or a copy of a vector or an accumulator."""


ARM = Syntax(r"mopa\s+(za\d)", r"\bst[r1p]|\b(sp|x29)\b|\bmova?\s+[{z]")
POWER = Syntax(r"ger\w*\s+(\d)", r"\bp?st|\((1|31)\)|\b(xxlor|vmr|xxm[tf]acc)\b")


def k_loop(assembly: str, syntax: Syntax) -> list[str]:
    """The instructions of the one-block loop that has the most outer products."""
    loops = re.findall(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?\s+b\S*\s.*\1)$", assembly, re.MULTILINE)
    body: str = max((body for _, body in loops), key=lambda body: len(re.findall(syntax.product, body)))
    return [line.strip() for line in body.splitlines() if re.match(r"\s+[a-z]", line)]


def products_per_cycle(folder: Path, loop: list[str], products: int) -> float:
    (folder / "loop.s").write_text("\n".join(loop) + "\n")
    report = run("llvm-mca", "-mtriple=powerpc64le", "-mcpu=pwr10", folder / "loop.s")
    return products / float(re.findall(r"Block RThroughput: ([\d.]+)", report)[0])


def main() -> int:
    print_header("Target, types", "Instructions", "Outer products", "Accumulators", "Spills and copies", "Products a cycle")
    faults = 0
    for target, syntax in [("arm-sme", ARM), ("arm-sme2", ARM), ("ppc-mma", POWER)]:
        for name, types in TYPES.items():
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                loop = k_loop(compile_kernel(folder, kernel(types), target, "asm").read_text(), syntax)
                used = re.findall(syntax.product, "\n".join(loop))
                rate = products_per_cycle(folder, loop, len(used)) if syntax == POWER else None
            wasted = [line for line in loop if re.search(syntax.waste, line)]
            available = 4 if syntax == ARM and name != "f64" else 8
            print_row(f"`{target}` {name}", len(loop), len(used), len(set(used)), len(wasted), rate or "")
            faults += len(wasted) + (len(set(used)) != available) + (rate not in (None, PRODUCTS_PER_CYCLE))
    print(f"\n{faults} faults")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
