# RUN: python3 %s
"""Every integer instruction, at SPIR-V's widths and at odd ones."""

from versus_cpu import compare

# %d is a divisor that can't trap, and %s a shift that is in range.
OPERANDS = """
  %is.zero = icmp eq T %y, 0
  %is.minus.one = icmp eq T %y, -1
  %traps = or i1 %is.zero, %is.minus.one
  %d = select i1 %traps, T 3, T %y
  %s = urem T %y, BITS
"""
SAME_TYPE = {
    **{op: f"{op} T %x, %y" for op in ["add", "sub", "mul", "and", "or", "xor"]},
    **{op: f"{op} T %x, %d" for op in ["udiv", "sdiv", "urem", "srem"]},
    **{op: f"{op} T %x, %s" for op in ["shl", "lshr", "ashr"]},
    **{op: f"call T @llvm.{op}(T %x, T %y)" for op in ["smin", "smax", "umin", "umax", "scmp", "ucmp"]},
    **{op: f"call T @llvm.{op}(T %x, T %y)" for op in ["uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"]},
    **{op: f"call T @llvm.{op}(T %x, T %s)" for op in ["ushl.sat", "sshl.sat"]},
    **{op: f"call T @llvm.{op}(T %x, i1 false)" for op in ["abs", "ctlz", "cttz"]},
    **{op: f"call T @llvm.{op}(T %x)" for op in ["ctpop", "bitreverse"]},
    **{op: f"call T @llvm.{op}(T %x, T %d, T %y)" for op in ["fshl", "fshr"]},
}
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


def cases(bits):
    found = [("T", name, f"{OPERANDS} %r = {text}") for name, text in SAME_TYPE.items()]
    found += [("i1", name, f"%r = icmp {name} T %x, %y") for name in PREDICATES]
    for op in ["uadd", "usub", "umul", "sadd", "ssub", "smul"]:
        call = f"%both = call {{T, i1}} @llvm.{op}.with.overflow(T %x, T %y)"
        found.append(("i1", op, f"{call}\n %r = extractvalue {{T, i1}} %both, 1"))
    for other in {1, 8, 20, 32, 64} - {bits}:
        for cast in ["trunc"] if other < bits else ["zext", "sext"]:
            found.append((f"i{other}", f"{cast}.{other}", f"%r = {cast} T %x to i{other}"))
    found += [("double", cast, f"%r = {cast} T %x to double") for cast in ["sitofp", "uitofp"]]
    if bits % 16 == 0:
        found.append(("T", "bswap", "%r = call T @llvm.bswap(T %x)"))
    text = "".join(f"define {ty} @case.{name}.T(T %x, T %y) {{\n{body}\n ret {ty} %r\n}}\n" for ty, name, body in found)
    return text.replace("BITS", str(bits)).replace("T", f"i{bits}")


def booleans():
    found = {op: f"{op} i1 %x, %y" for op in ["add", "sub", "mul", "and", "or", "xor"]}
    found |= {name: f"icmp {name} i1 %x, %y" for name in PREDICATES}
    text = "".join(f"define i1 @case.{name}(i1 %x, i1 %y) {{\n %r = {op}\n ret i1 %r\n}}\n" for name, op in found.items())
    for cast, ty in [
        ("zext", "i8"),
        ("sext", "i64"),
        ("sitofp", "float"),
        ("uitofp", "half"),
    ]:
        text += f"define {ty} @case.{cast}(i1 %x, i1 %y) {{\n %r = {cast} i1 %x to {ty}\n ret {ty} %r\n}}\n"
    return text


compare(booleans() + "".join(cases(bits) for bits in [5, 8, 16, 32, 33, 64]))
