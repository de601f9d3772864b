"""Follows along every branch of Power10 assembly which accumulators may be primed.

None may be at a call or a return, and the four VSRs of a primed one may not be used. QEMU models none of this.
Registers must be named in full, as `llc -ppc-asm-full-reg-names` does.
"""

import re
import sys

lines = [line.partition("#")[0].strip() for line in sys.stdin]
labels = {line[:-1]: i for i, line in enumerate(lines) if line.endswith(":")}
entries = [labels[name] for name in re.findall(r"\.type\s+(\S+),@function", "\n".join(lines))]
pending = [(entry, frozenset()) for entry in entries]
states, faults, calls, products = {}, {}, set(), set()

while pending:
    i, primed = pending.pop()
    if i in states and primed <= states[i]:
        continue
    primed = states[i] = primed | states.get(i, primed)
    name, operands = (lines[i].split(None, 1) + ["", ""])[:2]
    if name.startswith(".Lfunc_end"):
        continue
    named = {int(number) for number in re.findall(r"\bacc(\d)\b", operands)}
    # f0 to f31 are halves of the first 32 VSRs.
    used = {int(number) // 4 for number in re.findall(r"\b(?:vsp?|f)(\d+)\b", operands)}
    target = labels.get(operands.rpartition(",")[2].strip()) if name.startswith("b") else None
    is_call = name in ("bl", "bctrl", "blrl") or (name == "b" and (target is None or target in entries))
    is_return = name.startswith("b") and name.rstrip("+-").endswith("lr")
    if is_call:
        calls.add(i)
    if (is_call or is_return) and primed:
        faults[i] = f"leaves with {sorted(primed)} primed"
    if used & primed:
        faults[i] = f"uses a VSR of the primed {sorted(used & primed)}"
    if "ger" in name:
        products.add(i)
    if name == "xxmfacc":
        primed -= named
    else:
        primed |= named
    if target is not None and not is_call:
        pending.append((target, primed))
    if name not in ("b", "blr"):
        pending.append((i + 1, primed))

for i, fault in sorted(faults.items()):
    print(f"line {i + 1}: '{lines[i]}' {fault}")
print(f"followed {len(products)} products and {len(calls)} calls")
sys.exit(bool(faults))
