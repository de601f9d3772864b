"""Takes a decoder layer from JAX to linalg, and compares each target with JAX."""

import subprocess
from pathlib import Path
from typing import Any

import comparison
import jax
import jax.numpy as jnp
import numpy as np
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

TOKENS, HEADS, DEPTH = 24, 4, 16


def rotate(x: Any) -> Any:
    angles = jnp.arange(TOKENS)[:, None, None] * 10000.0 ** (-jnp.arange(0, DEPTH, 2) / DEPTH)
    first, second = jnp.split(x, 2, axis=-1)
    sine, cosine = jnp.sin(angles), jnp.cos(angles)
    return jnp.concatenate([first * cosine - second * sine, first * sine + second * cosine], axis=-1)


def layer(tokens: Any, embeddings: Any, projections: Any, dense: Any) -> Any:
    x = embeddings[tokens]
    queries, keys, values = jnp.einsum("te,pehd->pthd", jax.nn.standardize(x), projections)
    mixed = jax.nn.dot_product_attention(rotate(queries), rotate(keys), values, is_causal=True)
    return x + jax.nn.gelu(mixed.reshape(x.shape) @ dense)


def export(linalg: Path) -> tuple[list[np.ndarray], np.ndarray]:
    rng, width = np.random.default_rng(0), HEADS * DEPTH
    shapes = [(100, width), (3, width, HEADS, DEPTH), (width, width)]
    inputs: list[np.ndarray] = [rng.integers(0, 100, TOKENS, np.int32)]
    inputs += [rng.standard_normal(shape, np.float32) / 8 for shape in shapes]
    module: Any = jax.jit(layer).lower(*inputs).compiler_ir()
    stablehlo.register_stablehlo_passes()
    PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))", module.context).run(module.operation)
    subprocess.run(["torch-mlir-opt", "--stablehlo-legalize-to-linalg", "-o", linalg], input=str(module), text=True, check=True)
    return inputs, np.asarray(layer(*inputs))


if __name__ == "__main__":
    comparison.main(export)
