"""Takes a small vision transformer from PyTorch to linalg, and compares each target with PyTorch."""

from pathlib import Path

import comparison
import numpy as np
import torch
from torch_mlir import fx


def export(linalg: Path) -> tuple[list[np.ndarray], np.ndarray]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 20, 3, stride=2, padding=1),
        torch.nn.BatchNorm2d(20),
        torch.nn.SiLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(2),
        torch.nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True),
        torch.nn.Linear(64, 10),
        torch.nn.LogSoftmax(-1),
    ).eval()
    images = torch.randn(2, 3, 32, 32)
    module = fx.export_and_import(model, images, output_type="linalg-on-tensors")
    linalg.write_text(module.operation.get_asm())
    return [images.numpy()], model(images).detach().numpy()


if __name__ == "__main__":
    comparison.main(export)
