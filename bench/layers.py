#!/usr/bin/env python3
"""Counts the guest instructions of whole layers under QEMU, as front ends spell them on tensors.

Fails if a count is over its budget. These are counts, not times.
"""

import random
import sys
import tempfile
from pathlib import Path

from common import HERE, TYPES, print_header, print_row, run
from counts import ARM, POWER

EACH, ROW, COLUMN = (f"affine_map<(r, c) -> ({it})>" for it in ("r, c", "r", "c"))

GAINS = [0.5 + it / 1024 for it in range(768)]
BIASES = GAINS[::-1]
DEPTHWISE_WEIGHTS = [[[float(c - i * j) for j in range(3)] for i in range(3)] for c in range(96)]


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
    body = f"""%n = arith.constant 768.0 : f32  %small = arith.constant 1.0e-5 : f32  %out = tensor.empty() : !x
        %gain = arith.constant dense<{GAINS}> : tensor<768xf32>
        %bias = arith.constant dense<{BIASES}> : tensor<768xf32>\n"""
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
    body = f"""{filled("zeros", "!y")}
        %w = arith.constant dense<{DEPTHWISE_WEIGHTS}> : tensor<96x3x3xf32>
        %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {{
        ^bb0(%a: index, %b: index, %c: index, %d: index):
          tensor.yield %zeros_zero : f32
        }} : !x to {padded}
        %s = linalg.depthwise_conv_2d_nchw_chw ins(%p, %w : {padded}, tensor<96x3x3xf32>) outs(%zeros : !y) -> !y
        %floor = arith.constant dense<0.0> : !y
        %y = arith.maximumf %s, %floor : !y"""
    return function("1x96x56x56xf32", "1x96x56x56xf32", body)


def drawn(tensor: str, size: int, mask: int = 0xFF) -> str:
    """A constant of so many bytes that is no splat."""
    data = bytes(it & mask for it in random.Random(0).randbytes(size))
    return f'arith.constant dense<"0x{data.hex()}"> : {tensor}'


def dense(name: str, rows: int) -> str:
    factor, total = TYPES[name].factor, TYPES[name].total
    weights = f"tensor<1024x1024x{factor}>"
    body = f"""{filled("zeros", "!y", total)}
        %w = arith.constant dense<{"100" if total == "i32" else "3.0"}> : {weights}
        %y = linalg.matmul ins(%x, %w : !x, {weights}) outs(%zeros : !y) -> !y"""
    return function(f"{rows}x1024x{factor}", f"{rows}x1024x{total}", body)


def einsum(name: str, subscripts: str, inputs: dict[str, str], output: str, body: str) -> str:
    """A generic whose output starts as zeros if it is summed. The body sees %a, %b and so on, then %old, and gives %s."""
    *sources, result = subscripts.replace("->", ",").split(",")
    loops = list(dict.fromkeys(result + "".join(sources)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(it)})>" for it in [*sources, result])
    kinds = ", ".join('"parallel"' if it in result else '"reduction"' for it in loops)
    *elements, element = (it.rsplit("x", 1)[1] for it in [*inputs.values(), output])
    tensor = f"tensor<{output}>"
    start = (
        filled(f"{name}_start", tensor, element) if len(loops) > len(result) else f"%{name}_start = tensor.empty() : {tensor}\n"
    )
    return f"""{start}%{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        ins({", ".join(inputs)} : {", ".join(f"tensor<{it}>" for it in inputs.values())}) outs(%{name}_start : {tensor}) {{
        ^bb0({"".join(f"%{a}: {it}, " for a, it in zip("abc", elements))}%old: {element}):
        {body}
        linalg.yield %s : {element}
        }} -> {tensor}\n"""


def four_bits(rows: int, rounds_rows: bool) -> str:
    """GGUF's Q4_0 weights. The rows stay floats, or are rounded to 8 bits with a scale for each 32."""
    weights, scales, x, groups, y = "1024x32x32xi8", "1024x32xf16", f"{rows}x32x32xf32", f"{rows}x32xf32", f"{rows}x1024xf32"
    body = f"""%bytes = {drawn("tensor<1024x32x16xi8>", 1 << 19)}
        %scales = {drawn(f"tensor<{scales}>", 1 << 16, 0x2F)}
        %four = arith.constant 4 : i8  %eight = arith.constant 8 : i8  %mask = arith.constant 15 : i8
        %most = arith.constant 127.0 : f32\n"""
    unpack = """%h = linalg.index 2 : index  %i = arith.index_cast %h : index to i8  %by = arith.muli %i, %four : i8
        %low = arith.shrui %a, %by : i8  %nibble = arith.andi %low, %mask : i8  %s = arith.subi %nibble, %eight : i8"""
    body += einsum("halves", "ngj->nghj", {"%bytes": "1024x32x16xi8"}, "1024x32x2x16xi8", unpack)
    body += f"%w = tensor.collapse_shape %halves [[0], [1], [2, 3]] : tensor<1024x32x2x16xi8> into tensor<{weights}>\n"
    if not rounds_rows:
        decode = "%q = arith.sitofp %a : i8 to f32  %d = arith.extf %b : f16 to f32  %s = arith.mulf %q, %d : f32"
        body += einsum("floats", "ngk,ng->ngk", {"%w": weights, "%scales": scales}, "1024x32x32xf32", decode)
        product = "%p = arith.mulf %a, %b : f32  %s = arith.addf %old, %p : f32"
        return function(x, y, body + einsum("y", "mgk,ngk->mn", {"%x": x, "%floats": "1024x32x32xf32"}, y, product))
    rounded, sums = f"{rows}x32x32xi8", f"{rows}x1024x32xi32"
    body += einsum("top", "mgk->mg", {"%x": x}, groups, "%size = math.absf %a : f32  %s = arith.maximumf %old, %size : f32")
    body += einsum("step", "mg->mg", {"%top": groups}, groups, "%s = arith.divf %a, %most : f32")
    rounding = "%q = arith.divf %a, %b : f32  %r = math.roundeven %q : f32  %s = arith.fptosi %r : f32 to i8"
    body += einsum("rounded", "mgk,mg->mgk", {"%x": x, "%step": groups}, rounded, rounding)
    product = """%u = arith.extsi %a : i8 to i32  %v = arith.extsi %b : i8 to i32
        %p = arith.muli %u, %v : i32  %s = arith.addi %old, %p : i32"""
    body += einsum("sums", "mgk,ngk->mng", {"%rounded": rounded, "%w": weights}, sums, product)
    term = """%u = arith.sitofp %a : i32 to f32  %d = arith.extf %c : f16 to f32
        %both = arith.mulf %b, %d : f32  %p = arith.mulf %u, %both : f32  %s = arith.addf %old, %p : f32"""
    return function(x, y, body + einsum("y", "mng,mg,ng->mn", {"%sums": sums, "%step": groups, "%scales": scales}, y, term))


def convolution(channels: int, side: int, stride: int, elements: str = "3.0") -> str:
    out = (side - 1) // stride + 1
    padded, weights = f"tensor<1x{channels}x{side + 2}x{side + 2}xf32>", f"tensor<{channels}x{channels}x3x3xf32>"
    body = f"""{filled("zeros", "!y")}
        %w = arith.constant dense<{elements}> : {weights}
        %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {{
        ^bb0(%a: index, %b: index, %c: index, %d: index):
          tensor.yield %zeros_zero : f32
        }} : !x to {padded}
        %s = linalg.conv_2d_nchw_fchw {{strides = dense<{stride}> : vector<2xi64>}}
            ins(%p, %w : {padded}, {weights}) outs(%zeros : !y) -> !y
        %floor = arith.constant dense<0.0> : !y
        %y = arith.maximumf %s, %floor : !y"""
    return function(f"1x{channels}x{side}x{side}xf32", f"1x{channels}x{out}x{out}xf32", body)


def attention() -> str:
    """Causal, with one tensor for Q, K and V."""
    x, scores = "4x512x64xf32", "4x512x512xf32"
    product = "%p = arith.mulf %a, %b : f32  %s = arith.addf %old, %p : f32"
    body = "%never = arith.constant 0xFF800000 : f32  %scale = arith.constant 0.125 : f32\n%keys = tensor.cast %x : !x to !x\n"
    body += einsum("products", "hqd,hkd->hqk", {"%x": x, "%keys": x}, scores, product)
    mask = """%q = linalg.index 1 : index  %k = linalg.index 2 : index  %seen = arith.cmpi ule, %k, %q : index
        %p = arith.mulf %a, %scale : f32  %s = arith.select %seen, %p, %never : f32"""
    body += einsum("scores", "hqk->hqk", {"%products": scores}, scores, mask)
    body += f"%weights = linalg.softmax dimension(2) ins(%scores : tensor<{scores}>) outs(%scores : tensor<{scores}>) -> tensor<{scores}>\n"
    return function(x, x, body + einsum("y", "hqk,hkd->hqd", {"%weights": scores, "%x": x}, x, product))


SME2, MMA, NEON = "arm-sme2", "ppc-mma", "arm-neon --cpu neoverse-v1"

LAYERS = {
    "Softmax, 512×512": (softmax(), {SME2: 1_850_000, MMA: 1_850_000}),
    "Layer norm, 128×768": (layer_norm(), {SME2: 372_000, MMA: 394_000}),
    "Depthwise 3×3 and ReLU, 96×56×56": (depthwise(), {SME2: 1_800_000, MMA: 1_900_000}),
    "Convolution 3×3 and ReLU, 64×56×56": (convolution(64, 56, 1), {SME2: 1_080_000, MMA: 12_000_000}),
    "The same with stride 2, 128×28×28": (convolution(128, 28, 2), {SME2: 376_000, MMA: 3_040_000}),
    "Causal attention, 4 heads of 512×64": (attention(), {SME2: 6_860_000, MMA: 15_100_000}),
    "f32, 128 rows": (dense("f32", 128), {SME2: 890_000, MMA: 12_500_000, NEON: 40_200_000}),
    "f32, 1 row": (dense("f32", 1), {SME2: 42_000, MMA: 457_000, NEON: 740_000}),
    "bf16, 128 rows": (dense("bf16", 128), {SME2: 435_000, MMA: 6_260_000, NEON: 11_500_000}),
    "i8, 128 rows": (dense("i8", 128), {SME2: 231_000, MMA: 3_260_000, NEON: 5_810_000}),
    "i8, 1 row": (dense("i8", 1), {SME2: 11_500, MMA: 116_000, NEON: 145_000}),
    "4 bits by f32, 128 rows": (four_bits(128, False), {SME2: 1_020_000, MMA: 14_000_000, NEON: 41_400_000}),
    "4 bits by f32, 1 row": (four_bits(1, False), {SME2: 62_600, MMA: 1_250_000, NEON: 1_200_000}),
    "4 bits by 8, 128 rows": (four_bits(128, True), {SME2: 2_200_000, MMA: 11_400_000, NEON: 14_300_000}),
    "4 bits by 8, 1 row": (four_bits(1, True), {SME2: 36_800, MMA: 268_000, NEON: 262_000}),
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
