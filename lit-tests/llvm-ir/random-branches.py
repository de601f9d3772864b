# RUN: python3 %s 0
"""Random flow graphs, irreducible ones among them. Each invocation takes its own path, and hashes it."""

import random
import sys

from versus_cpu import compare


def function(name, draw):
    count = draw.randint(2, 9)
    # Every block spends fuel and leaves when none is left, or else only jumps forward.
    targets = []
    for block in range(count):
        later = [*range(block + 1, count), "exit"]
        if draw.random() < 0.5:
            targets.append((False, draw.choices(later, k=draw.randint(1, 4))))
        else:
            targets.append(
                (
                    True,
                    [
                        draw.choice(later),
                        *draw.choices(range(count), k=draw.randint(1, 3)),
                    ],
                )
            )

    def phis(block):
        edges = [f"{source}" for source, (_, ends) in enumerate(targets) for end in ends if end == block]
        text = ""
        for value, initial in [("hash", "%x"), ("fuel", "20")]:
            incoming = [f"[%{value}.out{source}, %b{source}]" for source in edges]
            incoming += [f"[{initial}, %entry]"] * (block == 0)
            text += f"%{value}{block} = " + (f"phi i32 {', '.join(incoming)}\n" if incoming else "add i32 0, 0\n")
        return text

    text = f"define i32 @case.{name}(i32 %x, i32 %y) {{\nentry:\nbr label %b0\n"
    for i, (spends_fuel, ends) in enumerate(targets):
        text += f"""b{i}:
            {phis(i)}
            %mixed{i} = mul i32 %hash{i}, {draw.getrandbits(30) | 1}
            %salted{i} = add i32 %mixed{i}, %y
            %hash.out{i} = xor i32 %salted{i}, {draw.getrandbits(30)}
            %fuel.out{i} = sub i32 %fuel{i}, 1
            %high{i} = lshr i32 %hash.out{i}, 20
            %drawn{i} = urem i32 %high{i}, {len(ends)}
            %spent{i} = icmp sle i32 %fuel{i}, {0 if spends_fuel else -1000}
            %way{i} = select i1 %spent{i}, i32 0, i32 %drawn{i}
            """
        if len(ends) == 2:
            text += f"%first{i} = icmp eq i32 %way{i}, 0\nbr i1 %first{i}, label %b{ends[0]}, label %b{ends[1]}\n"
        else:
            arms = " ".join(f"i32 {way}, label %b{end}" for way, end in enumerate(ends) if way)
            text += f"switch i32 %way{i}, label %b{ends[0]} [{arms}]\n"
    return text + f"bexit:\n{phis('exit')}%r = add i32 %hashexit, %fuelexit\nret i32 %r\n}}\n"


draw = random.Random(int(sys.argv[1]))
compare("".join(function(i, draw) for i in range(24)))
