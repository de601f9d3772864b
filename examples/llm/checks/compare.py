"""Compares the example's logits and text with NumPy's, for each kind of file and on each target."""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import checkpoint
import numpy as np
import numpy_llama
from checkpoint import Checkpoint

TARGETS = ["native", "vulkan", "arm-sme2", "ppc-mma"]
TEXT = "In 1912 the café on the square sold tea.<|end|> The tea was"
TOKENS = 6
# A row of logits' error, over that row's spread. With quantised weights the activations are rounded too.
MOST_ERROR = {"Q4_0": 0.08, "Q8_0": 0.08, "F16": 1e-4, "folder": 1e-4}


@dataclass
class File:
    kind: str
    path: Path
    model: Checkpoint


def write(model: Checkpoint, kind: str, folder: Path) -> File:
    path = folder / ("model" if kind == "folder" else f"{kind}.gguf")
    return File(kind, path, model.write_folder(path) if kind == "folder" else model.write_gguf(path, kind))


def llm(model: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    run = subprocess.run(["llm", "--model", str(model), *arguments], capture_output=True, check=False)
    # Text mode would turn a generated carriage return into a line feed.
    return subprocess.CompletedProcess(run.args, run.returncode, run.stdout.decode(), run.stderr.decode())


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"error: {message}")


def generate(file: File, target: str, text: str, *flags: str) -> list[int]:
    """Checks all that is printed and saved. Returns the chosen tokens up to the first near tie, which rounding decides."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as saved:
        run = llm(file.path, "--target", target, "--tokens", str(TOKENS), "--logits", saved.name, *flags, text)
        require(run.returncode == 0, run.stderr)
        found = np.load(saved.name)
    prompt, chosen = file.model.tokenizer.encode(text).ids, [int(token) for token in found.argmax(1)]
    expected = numpy_llama.logits(file.model, prompt + chosen[:-1])[len(prompt) - 1 :]
    error = ((found - expected).std(1) / expected.std(1)).max()
    print(f"{file.kind:6} {target:8} {len(prompt):3} tokens, then {chosen}: error {error:.1e}", flush=True)
    require(error <= MOST_ERROR[file.kind], f"the logits of {file.kind} on {target} are not NumPy's")
    end = file.model.config["eos_token_id"]
    require(end not in chosen[:-1] and (len(chosen) == TOKENS or chosen[-1] == end), "it stopped at the wrong token")
    added = [token for token in chosen if token != end]
    # Tokens are held back until their bytes end in a whole character.
    texts = (file.model.tokenizer.decode(prompt + added[:count]) for count in range(len(added), -1, -1))
    shown = next(text for text in texts if not text.endswith("\N{REPLACEMENT CHARACTER}"))
    speeds = r"prompt \d+ tokens/s, generation \d+ tokens/s\n" if "--bench" in flags else ""
    require(re.fullmatch(re.escape(f"{shown}\n") + speeds, run.stdout), f"it printed {run.stdout!r} for {shown!r}")
    require(target == "vulkan" or "updated in place" in run.stderr, f"the KV cache is copied on {target}")
    second, best = np.sort(expected, axis=1)[:, -2:].T
    ties = np.flatnonzero(best - second < 2 * MOST_ERROR[file.kind] * expected.std(1))
    return chosen[: min(ties, default=len(chosen))]


def check_refusals(model: Checkpoint, folder: Path) -> None:
    def assert_refused(path: Path, message: str, text: str = TEXT) -> None:
        run = llm(path, text)
        require(run.returncode == 1 and message in run.stderr, f"wanted '{message}', and got: {run.stderr}")

    path = folder / "refused.gguf"
    model.write_gguf(path, "Q5_0")
    assert_refused(path, "is Q5_0, and only Q4_0, Q8_0, F16, BF16 and F32 are read")
    bias = {"model.layers.0.self_attn.v_proj.bias": np.ones(32, np.float32)}
    replace(model, weights=model.weights | bias).write_gguf(path, "F16")
    assert_refused(path, "blk.0.attn_v.bias is no part of a plain Llama model")
    replace(model, config=model.config | {"num_hidden_layers": 3}).write_gguf(path, "F16")
    assert_refused(path, "it has no tensor blk.2.attn_norm.weight")
    replace(model, config=model.config | {"intermediate_size": 128}).write_gguf(path, "F16")
    assert_refused(path, "blk.0.ffn_gate.weight has the shape [160, 96], not [128, 96]")
    replace(model, splitting="other").write_gguf(path, "F16")
    assert_refused(path, "give the model's tokenizer.json with --tokenizer")
    model.write_gguf(path, "Q4_0")
    assert_refused(path, "the prompt has no tokens", "")
    assert_refused(path, "the prompt has 600 tokens, and the model takes 512", "7" * 600)
    path.write_bytes(path.read_bytes()[:-100])
    assert_refused(path, "not a whole GGUF file")
    replace(model, config=model.config | {"rope_scaling": {"factor": 2}}).write_folder(folder / "scaled")
    assert_refused(folder / "scaled", "scaled rotary positions are not supported")


def check_targets(file: File, targets: list[str], text: str) -> None:
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(lambda target: generate(file, target, text), targets)
    print(f"The tokens before any near tie: {first}")
    require(first and all(tokens == first for tokens in others), "the targets did not choose the same first tokens")


def check_drawn_models(targets: list[str], folder: Path) -> None:
    tied, untied = (checkpoint.drawn(TEXT, tied) for tied in (True, False))
    check_targets(write(tied, "Q4_0", folder), targets, TEXT)
    # This prompt takes two calls.
    generate(write(untied, "Q8_0", folder), targets[0], TEXT * 9, "--bench")
    chosen = generate(write(untied, "folder", folder), targets[0], TEXT)
    # This model ends its text early, and borrows the folder's tokenizer.
    ending = replace(untied, config=untied.config | {"eos_token_id": chosen[3]}, splitting="other")
    tokenizer = str(folder / "model" / "tokenizer.json")
    require(len(generate(write(ending, "F16", folder), targets[0], TEXT, "--tokenizer", tokenizer)) < TOKENS, "it did not end")
    check_refusals(tied, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", help=f"default: {', '.join(TARGETS)}")
    parser.add_argument("--real", choices=MOST_ERROR, help=f"check {checkpoint.REPOSITORY}, stored so, and not drawn models")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make this folder, and leave the models' files in it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, targets = args.keep or Path(temporary) / "models", args.target or TARGETS
        folder.mkdir()
        if args.real:
            check_targets(write(checkpoint.downloaded(), args.real, folder), targets, "One, two, three,")
        else:
            check_drawn_models(targets, folder)


if __name__ == "__main__":
    main()
