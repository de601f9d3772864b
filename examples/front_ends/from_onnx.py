"""Takes MiniLM from ONNX to linalg, and compares each target with ONNX Runtime."""

import subprocess
from pathlib import Path

import comparison
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download


def export(linalg: Path) -> tuple[list[np.ndarray], np.ndarray]:
    model, imported = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), linalg.with_name("torch.mlir")
    flags = ["--opset-version", "17", "--temp-dir", str(linalg.parent)]
    subprocess.run(["torch-mlir-import-onnx", model, *flags, "-o", imported], check=True)
    passes = ["--torch-onnx-to-torch-backend-pipeline", "--torch-backend-to-linalg-on-tensors-backend-pipeline"]
    subprocess.run(["torch-mlir-opt", imported, *passes, "-o", linalg], check=True)

    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 11))
    mask = (np.arange(11) < np.array([[11], [7]])).astype(np.int64)
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    return list(inputs.values()), onnxruntime.InferenceSession(model).run(None, inputs)[0]


if __name__ == "__main__":
    comparison.main(export)
