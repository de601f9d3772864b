"""The functions that gpu.py runs, each with NumPy's answer for some rows of its result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from common import Shape
from numpy.typing import NDArray

Array = NDArray[Any]
ARRAY_TYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8}
GROUP = 32


@dataclass(frozen=True)
class Work:
    name: str
    source: str
    # Draws the arguments, and gives them with the rows to compare and those rows' values.
    draw: Callable[[np.random.Generator], tuple[list[Array], Any, Array]]
    # As a fraction of the largest value.
    tolerance: float
    # Its operations or bytes, in units of 10¹².
    amount: float
    unit: str = "TFLOP/s"


def uniform(rng: np.random.Generator, element: str, *shape: int) -> Array:
    if element == "i8":
        return rng.integers(-128, 128, shape, np.int8)
    return (rng.random(shape, np.float32) * 2 - 1).astype(ARRAY_TYPES[element])


def some_rows(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, 9).astype(int))


def tensor(element: str, *shape: object) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def generic(name: str, subscripts: str, inputs: dict[str, str], result: str, body: str, start: str = "") -> str:
    """A linalg.generic by an einsum's subscripts. Its body sees %a, %b and %out, and gives %r."""
    *operands, output = subscripts.replace("->", ",").split(",")
    loops = list(dict.fromkeys(output + "".join(operands)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(it)})>" for it in (*operands, output))
    kinds = ", ".join('"parallel"' if loop in output else '"reduction"' for loop in loops)
    *elements, element = (it.rsplit("x", 1)[1][:-1] for it in (*inputs.values(), result))
    arguments = "".join(f"%{letter}: {it}, " for letter, it in zip("ab", elements, strict=False))
    fill = f"{name}_start = linalg.fill ins({start} : {element}) outs({name}_empty : {result}) -> {result}"
    return f"""{name}_empty = tensor.empty() : {result}
  {fill if start else ""}
  {name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({", ".join(inputs)} : {", ".join(inputs.values())}) outs({name}_{"start" if start else "empty"} : {result}) {{
  ^bb0({arguments}%out: {element}):
    {body}
    linalg.yield %r : {element}
  }} -> {result}"""


def gemm(name: str, shape: Shape, factor: str = "f16", is_dynamic: bool = False, is_fused: bool = False) -> Work:
    m, n, k = ("?", "?", "?") if is_dynamic else shape
    t, zero = ("i32", "0") if factor == "i8" else ("f32", "0.0")
    a, b, c, bias = tensor(factor, m, k), tensor(factor, k, n), tensor(t, m, n), tensor(t, n)
    sizes = f"""%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %lhs, %c0 : {a}
  %n = tensor.dim %rhs, %c1 : {b}"""
    relu = f"%biased = arith.addf %a, %b : {t}\n    %r = arith.maximumf %biased, %zero : {t}"
    source = f"""func.func @gemm(%lhs: {a}, %rhs: {b}{f", %bias: {bias}" * is_fused}) -> {c} {{
  {sizes * is_dynamic}
  %zero = arith.constant {zero} : {t}
  %empty = tensor.empty({"%m, %n" * is_dynamic}) : {c}
  %zeros = linalg.fill ins(%zero : {t}) outs(%empty : {c}) -> {c}
  %c = linalg.matmul ins(%lhs, %rhs : {a}, {b}) outs(%zeros : {c}) -> {c}
  {generic("%d", "mn,n->mn", {"%c": c, "%bias": bias}, c, relu) * is_fused}
  return {"%d" if is_fused else "%c"} : {c}
}}
"""

    def draw(rng: np.random.Generator) -> tuple[list[Array], Any, Array]:
        m, n, k = shape
        lhs, rhs, shift, rows = uniform(rng, factor, m, k), uniform(rng, factor, k, n), uniform(rng, "f32", n), some_rows(m)
        sums = lhs[rows].astype(np.float64) @ rhs.astype(np.float64)
        return ([lhs, rhs, shift], rows, np.maximum(sums + shift, 0)) if is_fused else ([lhs, rhs], rows, sums)

    return Work(name, source, draw, 0 if factor == "i8" else 1e-4, 2e-12 * np.prod(shape, dtype=float))


def four_bit_row(name: str, n: int, k: int) -> Work:
    """Byte j of a group holds weights j and j + 16, each with 8 added, and the group has an f16 scale."""
    groups, half = k // GROUP, GROUP // 2
    x, packed, scales = tensor("f32", 1, k), tensor("i8", n, groups, half), tensor("f16", n, groups)
    nibbles, weights = (tensor(element, n, groups, 2, half) for element in ("i8", "f32"))
    matrix, y = tensor("f32", n, k), tensor("f32", 1, n)
    unpack = """%half = linalg.index 2 : index
    %byte = arith.index_cast %half : index to i8
    %shift = arith.muli %byte, %four : i8
    %low = arith.shrui %a, %shift : i8
    %nibble = arith.andi %low, %fifteen : i8
    %r = arith.subi %nibble, %eight : i8"""
    scale = "%w = arith.sitofp %a : i8 to f32\n    %s = arith.extf %b : f16 to f32\n    %r = arith.mulf %w, %s : f32"
    product = "%p = arith.mulf %a, %b : f32\n    %r = arith.addf %out, %p : f32"
    source = f"""func.func @row(%x: {x}, %packed: {packed}, %scales: {scales}) -> {y} {{
  %zero = arith.constant 0.0 : f32
  %four = arith.constant 4 : i8
  %eight = arith.constant 8 : i8
  %fifteen = arith.constant 15 : i8
  {generic("%nibbles", "ngj->nghj", {"%packed": packed}, nibbles, unpack)}
  {generic("%weights", "nghj,ng->nghj", {"%nibbles": nibbles, "%scales": scales}, weights, scale)}
  %matrix = tensor.collapse_shape %weights [[0], [1, 2, 3]] : {weights} into {matrix}
  {generic("%y", "mk,nk->mn", {"%x": x, "%matrix": matrix}, y, product, "%zero")}
  return %y : {y}
}}
"""

    def draw(rng: np.random.Generator) -> tuple[list[Array], Any, Array]:
        row, bits, steps = uniform(rng, "f32", 1, k), uniform(rng, "i8", n, groups, half), uniform(rng, "f16", n, groups)
        some = some_rows(n)
        whole = np.concatenate([bits[some] & 15, bits[some] >> 4 & 15], -1) - 8.0
        return [row, bits, steps], (0, some), (whole * steps[some, :, None]).reshape(-1, k) @ row[0]

    return Work(name, source, draw, 1e-4, 1e-12 * n * groups * (half + 2), "TB/s")


def attention(name: str, heads: int, length: int, depth: int) -> Work:
    factor, scores = tensor("f16", heads, length, depth), tensor("f32", heads, length, length)
    weights, sums = tensor("f16", heads, length, length), tensor("f32", heads, length, depth)
    product = """%x = arith.extf %a : f16 to f32
    %y = arith.extf %b : f16 to f32
    %p = arith.mulf %x, %y : f32
    %r = arith.addf %out, %p : f32"""
    narrow = "%r = arith.truncf %a : f32 to f16"
    source = f"""func.func @attention(%q: {factor}, %k: {factor}, %v: {factor}) -> {factor} {{
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant {depth**-0.5:.9e} : f32
  {generic("%products", "hqd,hkd->hqk", {"%q": factor, "%k": factor}, scores, product, "%zero")}
  {generic("%scores", "hqk->hqk", {"%products": scores}, scores, "%r = arith.mulf %a, %scale : f32")}
  %softmax = linalg.softmax dimension(2) ins(%scores : {scores}) outs(%scores_empty : {scores}) -> {scores}
  {generic("%weights", "hqk->hqk", {"%softmax": scores}, weights, narrow)}
  {generic("%sums", "hqk,hkd->hqd", {"%weights": weights, "%v": factor}, sums, product, "%zero")}
  {generic("%result", "hqd->hqd", {"%sums": sums}, factor, narrow)}
  return %result : {factor}
}}
"""

    def draw(rng: np.random.Generator) -> tuple[list[Array], Any, Array]:
        q, k, v = (rng.standard_normal((heads, length, depth), np.float32).astype(np.float16) for _ in range(3))
        rows = some_rows(length)
        powers = np.exp(q[-1, rows].astype(np.float64) @ k[-1].T * depth**-0.5)
        return [q, k, v], (-1, rows), powers / powers.sum(1, keepdims=True) @ v[-1]

    return Work(name, source, draw, 3e-3, 4e-12 * heads * length * length * depth)
