"""Prints the passes and dialects that mlir-opt has and matrix-opt lacks, but for those of MLIR's own tests."""

import re
import subprocess


def names(tool: str) -> set[str]:
    passes, dialects = (subprocess.check_output([tool, flag], text=True) for flag in ("--list-passes", "--show-dialects"))
    found = set(re.findall(r"^ +--(\S+) +-   (.*)", passes, re.MULTILINE))
    real = {name for name, summary in found if "test" not in f"{name} {summary}".lower()}
    return real | {name for name in dialects.split()[-1].split(",") if "test" not in name}


upstream = names("mlir-opt")
assert len(upstream) > 200
for name in sorted(upstream - names("matrix-opt")):
    print(name)
