"""export_model.py NAME FOLDER: takes a public model through torch-mlir, for race_models.py.

The folder gets model.mlir, model.onnx and input0.npy onwards. The language model also gets weights.safetensors.
"""

import re
import shutil
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from common import run
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from torch_mlir import fx
from transformers import AutoModelForCausalLM, DynamicCache

PAST_TOKENS = 127


def minilm(folder: Path, tokens: int) -> list[np.ndarray]:
    """By the ONNX route, so its sizes are dynamic."""
    model = shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    imported = folder / "torch.mlir"
    run("torch-mlir-import-onnx", model, "--opset-version", 17, "-o", imported)
    passes = ["--torch-onnx-to-torch-backend-pipeline", "--torch-backend-to-linalg-on-tensors-backend-pipeline"]
    run("torch-mlir-opt", imported, *passes, "-o", folder / "model.mlir")
    imported.unlink()
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    return [ids, np.ones_like(ids), np.zeros_like(ids)]


def from_torch(folder: Path, model: torch.nn.Module, *inputs: torch.Tensor) -> list[np.ndarray]:
    module = fx.export_and_import(model.eval(), *inputs, output_type="linalg-on-tensors")
    (folder / "model.mlir").write_text(module.operation.get_asm())
    torch.onnx.export(model, inputs, folder / "model.onnx", dynamo=False, opset_version=17)
    return [it.numpy() for it in inputs]


def resnet18(folder: Path) -> list[np.ndarray]:
    return from_torch(folder, timm.create_model("resnet18.a1_in1k", pretrained=True), torch.randn(1, 3, 224, 224))


def untrained(folder: Path, model: torch.nn.Module, side: int) -> list[np.ndarray]:
    """A network on one image. Its batch norms are drawn, since a new one is the identity."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in layer.state_dict().values():
                if values.is_floating_point():
                    values.uniform_(0.5, 1.5)
    return from_torch(folder, model, torch.randn(1, 3, side, side))


def autoencoder() -> torch.nn.Module:
    """Three convolutions halve the image, and three transposed ones double it."""
    nn, widths = torch.nn, list(pairwise([3, 32, 64, 128]))
    down = [nn.Conv2d(old, new, 4, 2, 1) for old, new in widths]
    up = [nn.ConvTranspose2d(new, old, 4, 2, 1) for old, new in reversed(widths)]
    return nn.Sequential(*(nn.Sequential(it, nn.BatchNorm2d(it.out_channels), nn.SiLU()) for it in [*down, *up]))


class DecodingStep(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """SmolLM2 on one token. The keys and the values of all layers come in as two tensors, and go out a token longer."""

    def __init__(self) -> None:
        super().__init__()
        self.llm = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
        # torch-mlir can't import a buffer that the state dict leaves out.
        rotary = self.llm.model.rotary_emb
        for name, buffer in list(rotary.named_buffers(remove_duplicate=False)):
            rotary.register_buffer(name, buffer, persistent=True)

    def decode(self, tokens: torch.Tensor, positions: torch.Tensor, cache: Any) -> tuple[torch.Tensor, ...]:
        logits = self.llm(tokens, position_ids=positions, past_key_values=cache).logits
        return logits, torch.stack([it.keys for it in cache.layers]), torch.stack([it.values for it in cache.layers])

    def forward(
        self, token: torch.Tensor, position: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = DynamicCache()
        for layer in range(self.llm.config.num_hidden_layers):
            cache.update(keys[layer], values[layer], layer)
        return self.decode(token, position, cache)


def split_off_weights(source: Path) -> None:
    """Moves the resources' data to a file for --weights, since as text it is a gigabyte. The ops stay as they are."""
    ops, _, resources = source.read_text().partition("{-#")
    sizes = dict(re.findall(r"dense_resource<(\S+)> : tensor<(\S+)xf32>", ops))
    # A blob starts with four bytes that give its alignment.
    blobs = re.finditer(r'(\S+): "0x\w{8}([^"]*)"', resources)
    weights = {it[1]: np.frombuffer(bytes.fromhex(it[2]), np.float32).reshape(*map(int, sizes[it[1]].split("x"))) for it in blobs}
    save_file(weights, source.with_name("weights.safetensors"))
    source.write_text(ops)


def llm_step(folder: Path) -> list[np.ndarray]:
    step = DecodingStep()
    tokens, positions = torch.randint(step.llm.config.vocab_size, (1, PAST_TOKENS + 1)), torch.arange(PAST_TOKENS + 1)[None]
    _, keys, values = step.decode(tokens[:, :-1], positions[:, :-1], DynamicCache())
    inputs = from_torch(folder, step, tokens[:, -1:].clone(), positions[:, -1:].clone(), keys, values)
    split_off_weights(folder / "model.mlir")
    return inputs


EXPORTS: dict[str, Callable[[Path], list[np.ndarray]]] = {
    "minilm": lambda folder: minilm(folder, 128),
    "minilm-short": lambda folder: minilm(folder, 16),
    "resnet18": resnet18,
    "llm-step": llm_step,
    "mobilenet-v2": lambda folder: untrained(folder, timm.create_model("mobilenetv2_100"), 224),
    "efficientnet-b0": lambda folder: untrained(folder, timm.create_model("efficientnet_b0"), 224),
    "convnext-atto": lambda folder: untrained(folder, timm.create_model("convnext_atto"), 224),
    "autoencoder": lambda folder: untrained(folder, autoencoder(), 128),
}


def main() -> None:
    name, folder = sys.argv[1], Path(sys.argv[2])
    torch.manual_seed(0)
    with torch.no_grad():
        inputs = EXPORTS[name](folder)
    for i, array in enumerate(inputs):
        np.save(folder / f"input{i}.npy", array)


if __name__ == "__main__":
    main()
