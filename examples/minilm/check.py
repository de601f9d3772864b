"""Compares the example's embeddings with ONNX Runtime's, and checks that every matmul is on the engine."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LEAST_COSINE = 0.999
MATMULS = 6 * 8


class Reference:
    """The same model under ONNX Runtime, on one thread."""

    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(ONNX_REPOSITORY, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(hf_hub_download(ONNX_REPOSITORY, "onnx/model.onnx"), options)

    def inputs(self, sentence: str) -> dict[str, np.ndarray]:
        tokens = np.array([self.tokenizer.encode(sentence).ids], dtype=np.int64)
        return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}

    def embed(self, sentence: str) -> np.ndarray:
        mean = self.session.run(None, self.inputs(sentence))[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean))

    def bench(self, sentence: str) -> str:
        inputs, times = self.inputs(sentence), []
        for _ in range(50):
            start = time.perf_counter()
            self.session.run(None, inputs)
            times.append(1e3 * (time.perf_counter() - start))
        return f"{inputs['input_ids'].size} tokens: {statistics.median(times):.4f} ms (fastest {min(times):.4f} ms)"


def model_folder() -> Path:
    paths = [hf_hub_download(REPOSITORY, name) for name in ("config.json", "tokenizer.json", "model.safetensors")]
    return Path(paths[0]).parent


def passes(target: str, model: Path, sentences: list[str], expected: np.ndarray, bench: bool) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "embeddings.npy"
        command = ["minilm", "--target", target, "--model", str(model), "--embeddings", str(saved)]
        command += [*["--bench"] * bench, "--", *sentences]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        cosine = float((np.load(saved) * expected).sum(axis=1).min())
    rows = [
        line[24:].split(maxsplit=1) for line in printed.splitlines() if line.startswith(("attention", "intermediate", "output"))
    ]
    on_engine = sum(int(count) for count, instruction in rows if not instruction.startswith("none"))
    print(f"{printed}\n{target}: {on_engine} of {MATMULS} matmuls on the engine, cosine with ONNX Runtime {cosine:.7f}\n")
    return on_engine == MATMULS and cosine >= LEAST_COSINE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=["Cats nap."])
    parser.add_argument("--target", action="append", help="default: native, vulkan, arm-sme and ppc-mma")
    parser.add_argument("--bench", action="store_true", help="time both")
    args = parser.parse_args()
    reference = Reference()
    expected = np.array([reference.embed(sentence) for sentence in args.sentences])
    targets = args.target or ["native", "vulkan", "arm-sme", "ppc-mma"]
    model = model_folder()
    with ThreadPoolExecutor(1 if args.bench else 2) as pool:
        results = list(pool.map(lambda target: passes(target, model, args.sentences, expected, args.bench), targets))
    for sentence in args.sentences if args.bench else []:
        print(f"ONNX Runtime {onnxruntime.__version__}, {reference.bench(sentence)}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
