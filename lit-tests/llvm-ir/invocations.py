# RUN: python3 %s
"""Ids, and data that invocations share through workgroup memory and buffers."""

import itertools

from dispatch import Buffer, expect, numbers

WORDS = 'target("spirv.VulkanBuffer", [0 x i32], 12, 1)'
BARRIER = "call void @llvm.spv.group.memory.barrier.with.group.sync()"


def kernel(size, body, extra=""):
    return f"""target triple = "spirv-unknown-vulkan1.3-compute"
        {extra}
        define void @main() convergent "hlsl.shader"="compute" "hlsl.numthreads"="{size}" {{
        entry:
          %words = call {WORDS} @llvm.spv.resource.handlefrombinding(i32 1, i32 0, i32 1, i32 0, ptr null)
          %out = call ptr addrspace(11) @llvm.spv.resource.getpointer({WORDS} %words, i32 0)
          %local = call i32 @llvm.spv.flattened.thread.id.in.group()
          {body}
          ret void
        }}"""


size, grid = (8, 2, 3), (2, 3, 2)
axes = [
    "thread.id",
    "group.id",
    "thread.id.in.group",
    "num.workgroups",
    "workgroup.size",
    "global.size",
]
calls = [f"{name}.i32(i32 {axis})" for name in axes for axis in range(3)] + ["group.id.i32(i32 %local)"]
calls += [
    f"{name}()"
    for name in [
        "subgroup.id",
        "subgroup.local.invocation.id",
        "subgroup.size",
        "num.subgroups",
    ]
]
body = "".join(f"%v{i} = call i32 @llvm.spv.{call}\n" for i, call in enumerate(calls))
for i in range(len(calls)):
    body += f"""%to{i} = getelementptr [6 x [16 x [{len(calls)} x i32]]], ptr addrspace(11) %out, i32 %v2, i32 %v1, i32 %v0, i32 {i}
        store i32 %v{i}, ptr addrspace(11) %to{i}\n"""
wanted = []
for z, y, x in itertools.product(range(6), range(6), range(16)):
    group, within = zip(*map(divmod, (x, y, z), size))
    local = within[0] + 8 * within[1] + 16 * within[2]
    wanted += [
        x,
        y,
        z,
        *group,
        *within,
        *grid,
        *size,
        16,
        6,
        6,
        group[local] if local < 3 else 0,
        local // 8,
        local % 8,
        8,
        6,
    ]
expect(kernel("8,2,3", body), [Buffer("i", [-1] * len(wanted))], wanted, grid="2,3,2")

# A prefix sum, with barriers in a loop and a branch between them. Odd invocations return before the last store.
values = numbers(32, -50, 50, seed=5)
body = f"""
    %mine = getelementptr i32, ptr addrspace(11) %out, i32 %local
    %slot = getelementptr i32, ptr addrspace(3) @sums, i32 %local
    %first = load i32, ptr addrspace(11) %mine
    br label %round
  round:
    %distance = phi i32 [1, %entry], [%farther, %joined]
    %sum = phi i32 [%first, %entry], [%new, %joined]
    store i32 %sum, ptr addrspace(3) %slot
    {BARRIER}
    %reaches = icmp uge i32 %local, %distance
    br i1 %reaches, label %add, label %joined
  add:
    %back = mul i32 %distance, -4
    %other = getelementptr i8, ptr addrspace(3) %slot, i32 %back
    %part = load i32, ptr addrspace(3) %other
    %added = add i32 %sum, %part
    br label %joined
  joined:
    %new = phi i32 [%sum, %round], [%added, %add]
    {BARRIER}
    %farther = shl i32 %distance, 1
    %more = icmp ult i32 %farther, 32
    br i1 %more, label %round, label %exchange
  exchange:
    store i32 %new, ptr addrspace(11) %mine
    {BARRIER}
    %mirror = sub i32 31, %local
    %theirs = getelementptr i32, ptr addrspace(11) %out, i32 %mirror
    %seen = load i32, ptr addrspace(11) %theirs
    {BARRIER}
    %odd = trunc i32 %local to i1
    br i1 %odd, label %early, label %last
  early:
    ret void
  last:
    store i32 %seen, ptr addrspace(11) %mine"""
sums = list(itertools.accumulate(values))
wanted = [sums[i if i % 2 else 31 - i] for i in range(32)]
expect(
    kernel("32,1,1", body, "@sums = internal addrspace(3) global [32 x i32] undef"),
    [Buffer("i", values)],
    wanted,
)

# Padded structs, two handles to one binding, and buffers in the order of their sets.
records = 'target("spirv.VulkanBuffer", [0 x {i32, i64, float}], 12, 0)'
octets = 'target("spirv.VulkanBuffer", [0 x i8], 12, 1)'
body = f"""
    %records = call {records} @llvm.spv.resource.handlefrombinding(i32 0, i32 9, i32 1, i32 0, ptr null)
    %record = call ptr addrspace(11) @llvm.spv.resource.getpointer({records} %records, i32 %local)
    %wide.at = getelementptr {{i32, i64, float}}, ptr addrspace(11) %record, i32 0, i32 1
    %wide = load i64, ptr addrspace(11) %wide.at
    %high = lshr i64 %wide, 32
    %narrow = trunc i64 %high to i32
    %counter = load i32, ptr addrspace(10) @counter
    %counted = add i32 %counter, %narrow
    store volatile i32 %counted, ptr addrspace(10) @counter
    %again = load volatile i32, ptr addrspace(10) @counter
    %mine = getelementptr i32, ptr addrspace(11) %out, i32 %local
    store i32 %again, ptr addrspace(11) %mine
    %octets = call {octets} @llvm.spv.resource.handlefrombinding(i32 1, i32 0, i32 1, i32 0, ptr null)
    %start = shl i32 %local, 2
    %third = add i32 %start, 2
    %octet = call ptr addrspace(11) @llvm.spv.resource.getpointer({octets} %octets, i32 %third)
    store i8 1, ptr addrspace(11) %octet"""
extra = "@counter = internal addrspace(10) global i32 1000"
expect(
    kernel("4,1,1", body, extra),
    [Buffer("i", range(24)), Buffer("i", [0] * 4)],
    [0x10000 + 1003 + 6 * i for i in range(4)],
)
