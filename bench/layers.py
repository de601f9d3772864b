#!/usr/bin/env python3
"""Counts the guest instructions of whole layers under QEMU, as front ends spell them on tensors.

Fails if a count is over its budget. These are counts, not times.
"""

import sys
import tempfile
from pathlib import Path

from common import HERE, TYPES, print_header, print_row, run
from counts import ARM, POWER

EACH, ROW, COLUMN = (f"affine_map<(r, c) -> ({it})>" for it in ("r, c", "r", "c"))


def function(source: str, result: str, body: str) -> str:
    return f"!x = tensor<{source}>\n!y = tensor<{result}>\nfunc.func @f(%x: !x) -> !y {{\n{body}\nreturn %y : !y\n}}\n"


def filled(name: str, tensor: str, element: str = "f32") -> str:
    return f"""%{name}_zero = arith.constant {"0" if element == "i32" else "0.0"} : {element}
        %{name}_empty = tensor.empty() : {tensor}
        %{name} = linalg.fill ins(%{name}_zero : {element}) outs(%{name}_empty : {tensor}) -> {tensor}\n"""


def by_rows(name: str, operands: dict[str, str], body: str) -> str:
    """A generic on !x and !row, whose last operand is its output. The body sees %a, %b and so on, and gives %s."""
    names, maps = list(operands), list(operands.values())
    types = [{EACH: "!x", ROW: "tensor<128xf32>", COLUMN: "tensor<768xf32>"}[it] for it in maps]
    inner = "parallel" if maps[-1] == EACH else "reduction"
    return f"""%{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = ["parallel", "{inner}"]}}
        ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}) {{
        ^bb0({", ".join(f"%{it}: f32" for it in "abcdef"[: len(names)])}):
        {body}
        linalg.yield %s : f32
        }} -> {types[-1]}\n"""


def softmax() -> str:
    return function(
        "512x512xf32",
        "512x512xf32",
        "%e = tensor.empty() : !y\n%y = linalg.softmax dimension(1) ins(%x : !x) outs(%e : !y) -> !y",
    )


def layer_norm() -> str:
    numbers = [0.5 + it / 1024 for it in range(768)]
    body = f"""%n = arith.constant 768.0 : f32  %small = arith.constant 1.0e-5 : f32  %out = tensor.empty() : !x
        %gain = arith.constant dense<{numbers}> : tensor<768xf32>
        %bias = arith.constant dense<{numbers[::-1]}> : tensor<768xf32>\n"""
    body += filled("zeros", "tensor<128xf32>") + by_rows("sum", {"%x": EACH, "%zeros": ROW}, "%s = arith.addf %a, %b : f32")
    centre = "%m = arith.divf %b, %n : f32  %s = arith.subf %a, %m : f32"
    body += by_rows("centred", {"%x": EACH, "%sum": ROW, "%out": EACH}, centre)
    body += by_rows("squares", {"%centred": EACH, "%zeros": ROW}, "%p = arith.mulf %a, %a : f32  %s = arith.addf %b, %p : f32")
    scale = """%v = arith.divf %b, %n : f32  %w = arith.addf %v, %small : f32  %r = math.rsqrt %w : f32
        %p = arith.mulf %a, %r : f32  %q = arith.mulf %p, %c : f32  %s = arith.addf %q, %d : f32"""
    body += by_rows("y", {"%centred": EACH, "%squares": ROW, "%gain": COLUMN, "%bias": COLUMN, "%out": EACH}, scale)
    return function("128x768xf32", "128x768xf32", body)


def depthwise() -> str:
    padded = "tensor<1x96x58x58xf32>"
    weights = [[[float(c - i * j) for j in range(3)] for i in range(3)] for c in range(96)]
    body = f"""{filled("zeros", "!y")}
        %w = arith.constant dense<{weights}> : tensor<96x3x3xf32>
        %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {{
        ^bb0(%a: index, %b: index, %c: index, %d: index):
          tensor.yield %zeros_zero : f32
        }} : !x to {padded}
        %s = linalg.depthwise_conv_2d_nchw_chw ins(%p, %w : {padded}, tensor<96x3x3xf32>) outs(%zeros : !y) -> !y
        %floor = arith.constant dense<0.0> : !y
        %y = arith.maximumf %s, %floor : !y"""
    return function("1x96x56x56xf32", "1x96x56x56xf32", body)


def dense(name: str, rows: int) -> str:
    factor, total = TYPES[name].factor, TYPES[name].total
    weights = f"tensor<1024x1024x{factor}>"
    body = f"""{filled("zeros", "!y", total)}
        %w = arith.constant dense<{"3" if total == "i32" else "3.0"}> : {weights}
        %y = linalg.matmul ins(%x, %w : !x, {weights}) outs(%zeros : !y) -> !y"""
    return function(f"{rows}x1024x{factor}", f"{rows}x1024x{total}", body)


NEON = "arm-neon --cpu neoverse-v1"

LAYERS = {
    "Softmax, 512×512": (softmax(), {"arm-sme2": 2_200_000, "ppc-mma": 2_650_000}),
    "Layer norm, 128×768": (layer_norm(), {"arm-sme2": 400_000, "ppc-mma": 400_000}),
    "Depthwise 3×3 and ReLU, 96×56×56": (depthwise(), {"arm-sme2": 2_200_000, "ppc-mma": 2_450_000}),
    "f32 128×1024×1024": (dense("f32", 128), {NEON: 41_000_000}),
    "bf16 128×1024×1024": (dense("bf16", 128), {NEON: 11_900_000}),
    "i8 128×1024×1024": (dense("i8", 128), {NEON: 5_930_000}),
    "i8 1×1024×1024": (dense("i8", 1), {NEON: 146_000}),
}


def main() -> int:
    print_header("Layer", "Target", "Count", "Budget")
    over = 0
    for name, (source, budgets) in LAYERS.items():
        for target, budget in budgets.items():
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "f.mlir").write_text(source)
                run("matrix-compile", folder / "f.mlir", "--target", *target.split(), "--emit", "obj", "-o", folder / "f.o")
                guest = POWER if target == "ppc-mma" else ARM
                (count,) = guest.count(folder, [folder / "f.o"], [(0, 0, 0)], HERE / "layer.c")
            print_row(name, f"`{target}`", f"{count:,}", f"{budget:,}")
            over += count > budget
    print(f"\n{over} over budget")
    return int(over > 0)


if __name__ == "__main__":
    sys.exit(main())
