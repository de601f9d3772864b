# RUN: python3 %s
"""Every float instruction whose result Vulkan defines exactly, with infinities, NaN and both zeros."""

from versus_cpu import compare

WIDTHS = {"half": 16, "float": 32, "double": 64}
RELATIONS = ["eq", "ne", "lt", "le", "gt", "ge"]
PREDICATES = ["false", "true", "ord", "uno"] + [order + relation for order in "ou" for relation in RELATIONS]
ROUNDINGS = ["fabs", "floor", "ceil", "trunc", "round", "roundeven", "rint"]


def cases(ty):
    found = [("T", op, f"%r = {op} T %x, %y") for op in ["fadd", "fsub", "fmul", "fdiv", "frem"]]
    found += [("T", "fneg", "%r = fneg T %x")]
    found += [("T", "unfused", "%p = fmul T %x, %y\n %r = fadd T %p, %x")]
    found += [("T", op, f"%r = call T @llvm.{op}(T %x)") for op in ROUNDINGS]
    found += [("T", op, f"%r = call T @llvm.{op}(T %x, T %y)") for op in ["minimum", "maximum"]]
    found += [
        (
            "T",
            "copysign",
            "%n = fcmp uno T %y, 0.0\n %s = select i1 %n, T 1.0, T %y\n %r = call T @llvm.copysign(T %x, T %s)",
        )
    ]
    # These two may give either zero, and adding 0 makes it the positive one.
    found += [("T", op, f"%m = call T @llvm.{op}(T %x, T %y)\n %r = fadd T %m, 0.0") for op in ["minnum", "maxnum"]]
    found += [("i1", name, f"%r = fcmp {name} T %x, %y") for name in PREDICATES]
    found += [("i1", f"class{bit}", f"%r = call i1 @llvm.is.fpclass(T %x, i32 {1 << bit})") for bit in range(10)]
    finite = "%a = call T @llvm.fabs(T %x)\n %ok = fcmp olt T %a, 2000.0\n"
    for cast, value in [("fptosi", "%x"), ("fptoui", "%a")]:
        for to in ["i16", "i20", "i64"]:
            found.append(
                (
                    to,
                    f"{cast}.{to}",
                    f"{finite} %v = select i1 %ok, T {value}, T 9.0\n %r = {cast} T %v to {to}",
                )
            )
    for other in sorted(WIDTHS.keys() - {ty}):
        cast = "fpext" if WIDTHS[other] > WIDTHS[ty] else "fptrunc"
        found.append((other, f"to.{other}", f"%r = {cast} T %x to {other}"))
    text = "".join(f"define {to} @case.{name}.T(T %x, T %y) {{\n{body}\n ret {to} %r\n}}\n" for to, name, body in found)
    return text.replace("T", ty)


compare("".join(cases(ty) for ty in WIDTHS))
