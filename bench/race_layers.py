"""Times single layers on the native target beside ONNX Runtime's own ops for them, both on one thread."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import layers
import numpy as np
import onnx
from common import print_header, print_row, run
from onnx_race import COLUMNS, Times, chosen_names, race


@dataclass(frozen=True)
class Layer:
    mlir: str
    input_shape: tuple[int, ...]
    # In ONNX's text syntax, from x to y.
    nodes: str
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def onnx_model(self) -> onnx.ModelProto:
        signature = f"(float{list(self.input_shape)} x) => (float[] y)"
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> layer {signature} {{ {self.nodes} }}')
        for name, array in self.constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
        return model


def drawn(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def conv_and_relu(attribute: str) -> str:
    return f"sums = Conv<pads = [1, 1, 1, 1], {attribute}>(x, w)  y = Relu(sums)"


def convolution(channels: int, side: int, stride: int) -> Layer:
    weights = drawn(channels, channels, 3, 3)  # With a splat, the check would pass a weight in the wrong place.
    mlir = layers.convolution(channels, side, stride, f'"0x{weights.tobytes().hex()}"')
    return Layer(mlir, (1, channels, side, side), conv_and_relu(f"strides = [{stride}, {stride}]"), {"w": weights})


LAYERS = {
    "softmax": Layer(layers.softmax(), (512, 512), "y = Softmax(x)"),
    "layer-norm": Layer(
        layers.layer_norm(),
        (128, 768),
        "y = LayerNormalization(x, gains, biases)",
        {"gains": np.array(layers.GAINS), "biases": np.array(layers.BIASES)},
    ),
    "depthwise": Layer(
        layers.depthwise(), (1, 96, 56, 56), conv_and_relu("group = 96"), {"w": np.array(layers.DEPTHWISE_WEIGHTS)[:, None]}
    ),
    # ONNX wants a batch as well. Our function doesn't read the sizes that its type fixes.
    "attention": Layer(layers.attention(), (1, 4, 512, 64), "y = Attention<is_causal = 1>(x, x, x)"),
    "conv": convolution(64, 56, 1),
    "conv-stride2": convolution(128, 28, 2),
}


def race_layer(name: str) -> Times:
    layer = LAYERS[name]
    with tempfile.TemporaryDirectory() as scratch:
        source, library, model = (Path(scratch) / f"{name}.{suffix}" for suffix in ("mlir", "so", "onnx"))
        source.write_text(layer.mlir)
        run("matrix-compile", source, "--target", "native", "--emit", "shared", "-o", library)
        onnx.save(layer.onnx_model(), model)
        return race(library, "f", model, [drawn(*layer.input_shape)])


def main() -> None:
    names = chosen_names(LAYERS, __doc__)
    print_header("Layer", "Input", *COLUMNS)
    for name in names:
        print_row(name, "×".join(map(str, LAYERS[name].input_shape)), *race_layer(name).cells())


if __name__ == "__main__":
    main()
