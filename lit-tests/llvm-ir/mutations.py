# RUN: python3 %s 0 60
"""Damaged kernels are refused or give valid SPIR-V. The arguments are a seed and a number of cases."""

import random
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
TOKEN = re.compile(r'[%@]?"[^"\n]*"|[%@!#]?[-\w.]+|\s+|.')
NUMBERS = [
    "0",
    "1",
    "-1",
    "2",
    "3",
    "11",
    "12",
    "4097",
    "2147483648",
    "4294967295",
    "9223372036854775807",
]
TYPES = [
    "i1",
    "i7",
    "i8",
    "i32",
    "i64",
    "i65",
    "half",
    "bfloat",
    "double",
    "fp128",
    "ptr",
    "{}",
    "void",
    "token",
]
TYPES += [
    "<3 x i8>",
    "<2 x ptr>",
    "<vscale x 2 x i32>",
    "[0 x i8]",
    "[2 x {}]",
    "{i8, float}",
    'target("spirv.Image")',
]
VALUES = ["poison", "undef", "zeroinitializer", "null"]


def seeds():
    files = [HERE / "descriptors.ll", HERE / "../../examples/staged-gemm.ll"]
    yield from (file.read_text() for file in files)
    for name in ["workgroup.ll", "requirements.ll"]:
        yield from re.split(r";--- .*", (HERE / name).read_text())[1:3]
    yield from ((HERE / name).read_text() for name in ["pointers.ll", "control-flow.ll"])


def kind(token):
    """Tokens of one kind can replace each other, so that many mutants still parse."""
    if re.fullmatch(r"-?\d+", token):
        return "number"
    if re.fullmatch(r"i\d+|half|float|ptr|%[A-Z]\w*", token):
        return "type"
    return token[0] if token[0] in '%@"' else "word" if token[0].isalpha() else None


def mutated(source, draw):
    tokens = TOKEN.findall(re.sub(r";.*", "", source))
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        i = draw.choice([i for i, token in enumerate(tokens) if kind(token)])
        old = tokens[i]
        choices = {"number": NUMBERS, "type": TYPES, "%": VALUES}.get(kind(old), [])
        new = draw.choice(choices if choices and draw.random() < 0.5 else [it for it in tokens if kind(it) == kind(old)])
        if kind(old) == "type" and draw.random() < 0.5:
            tokens = [new if token == old else token for token in tokens]
        tokens[i] = new
    text = bytearray("".join(tokens).encode())
    if draw.random() < 0.1:
        start = draw.randrange(len(text))
        text[start : start + draw.choice([0, 1, 9, 9999])] = draw.choice([b"", b"\0", b"\xff", b'"', b"/*", b"@", b"\r"])
    return bytes(text)


def fault(source):
    done = subprocess.run(
        ["matrix-translate", "--llvmir-to-spirv"],
        input=source,
        capture_output=True,
        check=False,
        timeout=60,
    )
    report = done.stderr.decode(errors="replace")
    counts[done.returncode == 0] += 1
    # MLIR's verifier speaks of ops, and only of a conversion that went wrong.
    if done.returncode not in (0, 1) or re.search(r"internal fault|panicked|' op ", report):
        return f"status {done.returncode}: {report}"
    if done.returncode == 0 and not re.search("no entry point|not validate|subgroup-scope", report):
        check = subprocess.run(
            ["spirv-val", "--target-env", "vulkan1.3", "-"],
            input=done.stdout,
            capture_output=True,
            check=False,
        )
        return check.stderr.decode() if check.returncode else None


seed, cases = map(int, sys.argv[1:])
draw, sources, counts, faults = random.Random(seed), list(seeds()), [0, 0], []
for case in range(cases):
    source = mutated(draw.choice(sources), draw)
    if reason := fault(source):
        Path(f"mutant-{seed}-{case}.ll").write_bytes(source)
        faults.append(f"mutant-{seed}-{case}.ll: {reason}")
print(f"{counts[0]} refused, {counts[1]} translated")
assert not faults and all(counts), "\n".join(faults)
