"""Compiles HLSL with clang at -O0 and -O2, and runs it with matrix-run."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from dispatch import Buffer, Numbers, run

CLANG = "clang -cc1 -x hlsl -triple spirv1.6-unknown-vulkan1.3-compute -fnative-half-type -fnative-int16-type -emit-llvm"
LEVELS = ["-O0", "-O2"]

# Debian's clang has no hlsl.h, so the tests name the builtins that its functions stand for.
TYPES = "typedef unsigned int uint;\n" + "".join(
    f"typedef vector<{scalar}, {n}> {scalar}{n};\n" for scalar in ["uint", "int", "half", "float", "bool"] for n in [2, 3, 4]
)


def alias(builtin: str, *declarations: str) -> str:
    return "".join(f"__attribute__((clang_builtin_alias(__builtin_{builtin}))) {it};\n" for it in declarations)


def to_llvm(source: str, level: str) -> str:
    command = [*CLANG.split(), level, "-", "-o", "-"]
    return subprocess.run(command, input=source, check=True, stdout=subprocess.PIPE, text=True).stdout


def modules(shader: str) -> Iterator[tuple[str, str]]:
    return ((level, to_llvm(TYPES + shader, level)) for level in LEVELS)


def launch(module: str, buffers: Sequence[Buffer], *flags: str) -> tuple[str, list[list[float]]]:
    """What matrix-run reports, and every buffer unless it failed."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "shader.ll").write_text(module)
        for i, buffer in enumerate(buffers):
            buffer.save(folder / f"{i}.npy")
        inputs = [f"--input={i}.npy" for i in range(len(buffers))]
        command = ["matrix-run", "shader.ll", "--target=vulkan", "--output-dir=out", *inputs, *flags]
        done = subprocess.run(command, cwd=folder, check=False, stderr=subprocess.PIPE, text=True, timeout=300)
        if done.returncode != 0:
            return done.stderr, []
        return done.stderr, [buffer.load(folder / f"out/arg{i}.npy") for i, buffer in enumerate(buffers)]


def last_buffer(module: str, buffers: Sequence[Buffer], *flags: str) -> list[float]:
    """The validation layer, which is on, checks the SPIR-V."""
    report, results = launch(module, buffers, *flags)
    assert results and not report, report
    return results[-1]


def expect(shader: str, buffers: Sequence[Buffer], wanted: Numbers, *flags: str) -> None:
    for level, module in modules(shader):
        given = last_buffer(module, buffers, *flags)
        assert given == list(wanted), f"{level}: {given}, not {wanted}"


def expect_report(shader: str, buffers: Sequence[Buffer], text: str, *flags: str) -> None:
    for level, module in modules(shader):
        report, results = launch(module, buffers, *flags)
        assert text in report and bool(results) == ("warning:" in text), f"{level}: {report}"


def through(module: str, *commands: str) -> str:
    for command in commands:
        done = subprocess.run(command.split(), input=module, check=False, capture_output=True, text=True)
        assert done.returncode == 0 and not done.stderr, done.stderr
        module = done.stdout
    return module


def round_trip(module: str) -> str:
    return through(module, "matrix-translate --import-llvm", "matrix-translate --mlir-to-llvmir")


def disassembly(module: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "shader.ll"), Path(folder, "shader.spv")
        source.write_text(module)
        run("matrix-translate", "--llvmir-to-spirv", source, "-o", binary)
        run("spirv-val", "--target-env", "vulkan1.3", binary)
        return run("spirv-dis", binary)
