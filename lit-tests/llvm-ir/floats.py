# RUN: python3 %s
"""Every float instruction whose result Vulkan defines exactly, with infinities, NaN and both zeros."""

from versus_cpu import compare

WIDTHS = {"half": 16, "float": 32, "double": 64}
RELATIONS = ["eq", "ne", "lt", "le", "gt", "ge"]
PREDICATES = ["false", "true", "ord", "uno"] + [order + relation for order in "ou" for relation in RELATIONS]
ROUNDINGS = ["fabs", "floor", "ceil", "trunc", "round", "roundeven", "rint", "canonicalize"]


def cases(ty):
    found = [("T", op, f"%r = {op} T %x, %y") for op in ["fadd", "fsub", "fmul", "fdiv", "frem"]]
    found += [("T", "fneg", "%r = fneg T %x")]
    found += [("T", "unfused", "%p = fmul T %x, %y\n %r = fadd T %p, %x")]
    # A driver that is free to reassociate cancels the constants.
    found += [
        ("T", f"ordered.{flag}", f"%s = fadd {flag} T %x, 1536.0\n %r = fsub {flag} T %s, 1536.0") for flag in ["", "contract"]
    ]
    fma = "call T @llvm.fma"
    found += [("T", "ordered.fma", f"%s = {fma}(T %x, T 1.0, T 1536.0)\n %r = {fma}(T %s, T 1.0, T -1536.0)")]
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
    found += [("T", op, f"%r = call T @llvm.{op}(T %x, T %y)") for op in ["minimumnum", "maximumnum"]]
    # The CPU's back end has no `modf` of a half.
    found += [
        ("T", f"modf{i}", f"%both = call {{T, T}} @llvm.modf(T %x)\n %r = extractvalue {{T, T}} %both, {i}")
        for i in [0, 1]
        if ty != "half"
    ]
    found += [("T", "fraction", "%both = call {T, i32} @llvm.frexp(T %x)\n %r = extractvalue {T, i32} %both, 0")]
    for cast in ["fptosi", "fptoui"]:
        found += [(to, f"{cast}.sat.{to}", f"%r = call {to} @llvm.{cast}.sat(T %x)") for to in ["i5", "i64"]]
    found += [("i1", name, f"%r = fcmp {name} T %x, %y") for name in PREDICATES]
    found += [("i1", f"class{bit}", f"%r = call i1 @llvm.is.fpclass(T %x, i32 {1 << bit})") for bit in range(10)]
    finite = "%a = call T @llvm.fabs(T %x)\n %ok = fcmp olt T %a, 2000.0\n"
    ordinary = f"{finite} %v = select i1 %ok, T %x, T 9.0\n"
    found += [
        ("i32", "exponent", f"{ordinary} %both = call {{T, i32}} @llvm.frexp(T %v)\n %r = extractvalue {{T, i32}} %both, 1")
    ]
    found += [("i64", op, f"{ordinary} %r = call i64 @llvm.{op}(T %v)") for op in ["lround", "llrint"]]
    # The negative powers are all small, since Vulkan may flush subnormals.
    power = f"{ordinary} %n = fptosi T %v to i32\n %down = sub i32 0, %n\n %e = call i32 @llvm.smax(i32 %down, i32 -3)\n"
    found += [("T", "ldexp", f"{power} %r = call T @llvm.ldexp(T %y, i32 %e)")]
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
