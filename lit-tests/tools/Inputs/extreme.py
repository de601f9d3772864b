"""Prints an input of some shape that nests some number of levels deep."""

import sys

shape, n = sys.argv[1], int(sys.argv[2])


def holding(attribute: str) -> str:
    return f"module attributes {{x.y = {attribute}}} {{}}"


def chain(first: str, step: str) -> str:
    return "\n".join([first, *(step.format(i + 1, i) for i in range(n))]) + "\n"


SHAPES = {
    "modules": lambda: "module {" * n + "}" * n,
    "arrays": lambda: holding("[" * n + "]" * n),
    "tuples": lambda: holding("tuple<" * n + ">" * n),
    "negations": lambda: holding("affine_map<(d) -> (" + "-" * n + "d)>"),
    "aliases": lambda: chain("#a0 = []", "#a{} = [#a{}]") + holding(f"#a{n}"),
    "functions": lambda: holding("() -> (" * n + ")" * n),
    "branches": lambda: (
        "func.func @f(%c: i1, %m: memref<i1>) {" + "scf.if %c { memref.store %c, %m[] : memref<i1>\n" * n + "}" * n + "return }"
    ),
    "llvm-arrays": lambda: "@g = external global " + "[1 x " * n + "i8" + "]" * n,
    "llvm-structs": lambda: chain("%s0 = type { i8 }", "%s{} = type {{ %s{} }}") + f"@g = external global %s{n}",
}
print(SHAPES[shape]())
