"""Builds the kernels and programs that the benchmarks measure."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent

Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Types:
    factor: str
    total: str
    c_flags: tuple[str, ...]
    blas_prefix: str | None

    def blas_flags(self) -> list[str]:
        return [f"-DGEMM=cblas_{self.blas_prefix}gemm", f"-DGEMV=cblas_{self.blas_prefix}gemv"]


TYPES = {
    "f32": Types("f32", "f32", ("-DFACTOR=float", "-DSUM=float"), "s"),
    "f64": Types("f64", "f64", ("-DFACTOR=double", "-DSUM=double"), "d"),
    "bf16": Types("bf16", "f32", ("-DFACTOR=uint16_t", "-DSUM=float", "-DBFLOAT"), "sb"),
    "i8": Types("i8", "i32", ("-DFACTOR=int8_t", "-DSUM=int32_t"), None),
}


def run(*command: object, cwd: Path | None = None) -> str:
    """What a command prints on both its streams. Exits if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}")
    return done.stdout


def kernel(types: Types, sizes: tuple[object, object, object] = ("?", "?", "?"), dense: bool = False) -> str:
    """The function that problem.h calls."""
    m, n, k = sizes
    t = types.total
    a, b = f"memref<{m}x{k}x{types.factor}>", f"memref<{k}x{n}x{types.factor}>"
    bias, c = f"memref<1x{n}x{t}>", f"memref<{m}x{n}x{t}>"
    body = f"linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})"
    if dense:
        body = f"""%zero = arith.constant 0.0 : {t}
  linalg.fill ins(%zero : {t}) outs(%c : {c})
  {body}
  linalg.generic {{indexing_maps = [affine_map<(m, n) -> (0, n)>, affine_map<(m, n) -> (m, n)>],
                  iterator_types = ["parallel", "parallel"]}} ins(%bias : {bias}) outs(%c : {c}) {{
  ^bb0(%offset: {t}, %sum: {t}):
    %biased = arith.addf %sum, %offset : {t}
    %relu = arith.maximumf %biased, %zero : {t}
    linalg.yield %relu : {t}
  }}"""
    return f"func.func @kernel(%a: {a}, %b: {b}, %bias: {bias}, %c: {c}) {{\n  {body}\n  return\n}}\n"


def compile_kernel(folder: Path, source: str, target: str, emit: str) -> Path:
    (folder / "kernel.mlir").write_text(source)
    output = folder / f"kernel.{emit}"
    run("matrix-compile", folder / "kernel.mlir", "--target", target, "--require-engine", "--emit", emit, "-o", output)
    return output


def debian_openblas(architecture: str) -> Path:
    """Debian's single-threaded static library, unpacked beside the other tools. Nothing is installed."""
    root = HERE.parent / ".tools" / "openblas" / architecture
    if not list(root.glob("usr/lib/*/openblas-serial/libopenblas.a")):
        print(f"bench: fetching Debian's OpenBLAS for {architecture}", file=sys.stderr)
        (root / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        options = [f"Dir::State::Lists={root / 'lists'}", f"Dir::Cache={root}", f"APT::Architectures={architecture}"]
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        run(*apt, "update")
        run(*apt, "download", f"libopenblas-serial-dev:{architecture}", cwd=root)
        run("dpkg-deb", "--extract", next(root.glob("*.deb")), root)
    return next(root.glob("usr/lib/*/openblas-serial/libopenblas.a"))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))
