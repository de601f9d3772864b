"""Configures LLVM's lit. Run it as `scripts/with-tools lit lit-tests`, or through `cargo test lit`."""

import os
import sys
from pathlib import Path
from typing import Any

import lit.formats  # type: ignore[import-not-found]

config: Any = globals()["config"]
root = Path(__file__).resolve().parent

config.name = "matrix"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".ll", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root)
config.test_exec_root = str(Path(os.environ.get("CARGO_TARGET_DIR", root.parent / "target")).resolve() / "lit")

config.environment.update({name: value for name, value in os.environ.items() if name.startswith("VK_")})
config.environment["MATRIX_VERIFY_MACHINE_CODE"] = "1"

# A missing compiler or emulator fails the tests that use it.
link = "clang -O1 -static -fuse-ld=lld"
config.substitutions += [
    ("%{check-each}", str(root / "Inputs" / "check-each")),
    ("%{python}", sys.executable),
    ("%{cc-sme}", f"{link} --target=aarch64-linux-gnu -march=armv8-a+sme"),
    ("%{cc-mma}", f"{link} --target=powerpc64le-linux-gnu -mcpu=power10"),
    ("%{qemu-sme}", "qemu-execve-aarch64 -cpu max,sme_fa64=off,sme-default-vector-length=32"),
    ("%{qemu-mma}", "qemu-ppc64le -cpu power10"),
]
