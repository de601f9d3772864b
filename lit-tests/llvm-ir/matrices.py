# RUN: python3 %s
"""Matrix instructions on lavapipe, whose tiles are 8x8x8."""

from dispatch import Buffer, expect, numbers, product, transposed


def kernel(body, buffers, element="half", total="float", extra=""):
    """`%p0`, `%p1` and so on point to the buffers, the last of which is writable."""
    text = extra
    for name, ty, use in [("A", element, 0), ("B", element, 1), ("C", total, 2)]:
        text = f'%{name} = type target("spirv.CooperativeMatrixKHR", {ty}, 3, 8, 8, {use})\n' + text
    for space in [3, 11]:
        for name in "ABC":
            text += f"declare %{name} @@load.{name}{space}(ptr addrspace({space}), i32, i32) convergent\n"
        text += f"declare void @@store.{space}(ptr addrspace({space}), %C, i32, i32) convergent\n"
    text += f"""declare %C @@splat({total}) convergent
        declare %C @@muladd(%A, %B, %C) convergent
        declare %C @@muladd.signs(%A, %B, %C, i32) convergent
        define void @main() convergent "hlsl.shader"="compute" "hlsl.numthreads"="8,1,1" {{
        entry:
        """
    for i, contents in enumerate(buffers):
        handle = f'target("spirv.VulkanBuffer", [0 x {contents}], 12, {int(i == len(buffers) - 1)})'
        text += f"%h{i} = call {handle} @llvm.spv.resource.handlefrombinding(i32 0, i32 {i}, i32 1, i32 0, ptr null)\n"
        text += f"%p{i} = call BUFFER @llvm.spv.resource.getpointer({handle} %h{i}, i32 0)\n"
    text = (text + body + "\nret void\n}").replace("@@", "@llvm.spv.cooperative.matrix.")
    return text.replace("BUFFER", "ptr addrspace(11)").replace("SHARED", "ptr addrspace(3)")


a, b = numbers(64, -9, 9, seed=1), numbers(64, -9, 9, seed=2)
ab = product(a, b, 8)

# Column-major, with a stride and a layout known only at run time.
padded = [x for j in range(8) for x in transposed(a, 8)[8 * j :][:8] + [77] * 16]
body = """
    %stride = load i32, BUFFER %p2
    %layout.at = getelementptr i32, BUFFER %p2, i32 1
    %layout = load i32, BUFFER %layout.at
    %other = xor i32 %layout, 1
    %a = call %A @@load.A11(BUFFER %p0, i32 1, i32 %stride)
    %b = call %B @@load.B11(BUFFER %p1, i32 %other, i32 8)
    %c = call %C @@splat(float 0.5)
    %d = call %C @@muladd(%A %a, %B %b, %C %c)
    call void @@store.11(BUFFER %p3, %C %d, i32 %layout, i32 8)"""
buffers = [
    Buffer("e", padded),
    Buffer("e", b),
    Buffer("i", [24, 1]),
    Buffer("f", [0] * 64),
]
expect(
    kernel(body, ["half", "half", "i32", "float"]),
    buffers,
    [x + 0.5 for x in transposed(ab, 8)],
)

# The same bytes as signed, as unsigned, and by default. A stride counts the buffer's own elements.
wide_a, wide_b = numbers(64, -128, 127, seed=3), numbers(64, -128, 127, seed=4)
packed = [sum(x % 256 << 8 * j for j, x in enumerate(wide_b[i : i + 4])) for i in range(0, 64, 4)]
body = """
    %a = call %A @@load.A11(BUFFER %p0, i32 0, i32 8)
    %b = call %B @@load.B11(BUFFER %p1, i32 0, i32 2)
    %signed = call %C @@muladd.signs(%A %a, %B %b, %C zeroinitializer, i32 15)
    %unsigned = call %C @@muladd.signs(%A %a, %B %b, %C zeroinitializer, i32 0)
    %default = call %C @@muladd(%A %a, %B %b, %C zeroinitializer)
    %second = getelementptr i32, BUFFER %p2, i32 64
    %third = getelementptr i8, BUFFER %p2, i32 512
    call void @@store.11(BUFFER %p2, %C %signed, i32 0, i32 8)
    call void @@store.11(BUFFER %second, %C %unsigned, i32 0, i32 8)
    call void @@store.11(BUFFER %third, %C %default, i32 0, i32 8)"""
unsigned = product([x % 256 for x in wide_a], [x % 256 for x in wide_b], 8)
buffers = [Buffer("b", wide_a), Buffer("I", packed), Buffer("i", [0] * 192)]
expect(
    kernel(body, ["i8", "i32", "i32"], "i8", "i32"),
    buffers,
    product(wide_a, wide_b, 8) + 2 * unsigned,
)

# Matrices through a select, a phi of two arms, and an array with a computed index.
body = """
    %sums = alloca [2 x %C]
    store [2 x %C] zeroinitializer, ptr %sums
    %count = load i32, BUFFER %p2
    %a = call %A @@load.A11(BUFFER %p0, i32 0, i32 1)
    %b = call %B @@load.B11(BUFFER %p1, i32 0, i32 8)
    %flipped = call %B @@load.B11(BUFFER %p1, i32 1, i32 8)
    br label %loop
  loop:
    %i = phi i32 [0, %entry], [%next, %joined]
    %odd = trunc i32 %i to i1
    %side = and i32 %i, 1
    %at = getelementptr %C, ptr %sums, i32 %side
    %old = load %C, ptr %at
    %skips = icmp eq i32 %i, 3
    br i1 %skips, label %joined, label %add
  add:
    %factor = select i1 %odd, %B %flipped, %B %b
    %added = call %C @@muladd(%A %a, %B %factor, %C %old)
    br label %joined
  joined:
    %new = phi %C [%old, %loop], [%added, %add]
    store %C %new, ptr %at
    %next = add i32 %i, 1
    %more = icmp ult i32 %next, %count
    br i1 %more, label %loop, label %done
  done:
    %both = load [2 x %C], ptr %sums
    %even.sum = extractvalue [2 x %C] %both, 0
    %odd.sum = extractvalue [2 x %C] %both, 1
    %second = getelementptr float, BUFFER %p3, i32 64
    call void @@store.11(BUFFER %p3, %C %even.sum, i32 0, i32 8)
    call void @@store.11(BUFFER %second, %C %odd.sum, i32 0, i32 8)"""
buffers = [Buffer("e", a), Buffer("e", b), Buffer("i", [7]), Buffer("f", [0] * 128)]
wanted = [4 * x for x in ab] + [2 * x for x in product(a, transposed(b, 8), 8)]
expect(kernel(body, ["<8 x half>", "half", "i32", "float"]), buffers, wanted)

# Two workgroup arrays behind one pointer, one filled by vectors and one by bytes, and a result that scalars read back.
arrays = """
    @flat = internal addrspace(3) global [64 x half] undef, align 16
    @nested = internal addrspace(3) global [2 x [4 x [8 x half]]] undef, align 16
    @sum = internal addrspace(3) global [8 x <8 x float>] zeroinitializer
"""
body = """
    %id = call i32 @llvm.spv.flattened.thread.id.in.group()
    %from.a = getelementptr <8 x half>, BUFFER %p0, i32 %id
    %from.b = getelementptr <8 x half>, BUFFER %p1, i32 %id
    %to.a = getelementptr <8 x half>, SHARED @flat, i32 %id
    %to.b = getelementptr <8 x half>, SHARED @nested, i32 %id
    %row = load <4 x i32>, BUFFER %from.a
    store <4 x i32> %row, SHARED %to.a
    call void @llvm.memcpy(SHARED %to.b, BUFFER %from.b, i32 16, i1 false)
    call void @llvm.spv.group.memory.barrier.with.group.sync()
    %group = call i32 @llvm.spv.group.id.i32(i32 0)
    %swaps = trunc i32 %group to i1
    %left = select i1 %swaps, SHARED @nested, SHARED @flat
    %right = select i1 %swaps, SHARED @flat, SHARED @nested
    %a = call %A @@load.A3(SHARED %left, i32 0, i32 8)
    %b = call %B @@load.B3(SHARED %right, i32 0, i32 8)
    %c = call %C @@load.C3(SHARED @sum, i32 0, i32 1)
    %d = call %C @@muladd(%A %a, %B %b, %C %c)
    call void @llvm.spv.group.memory.barrier.with.group.sync()
    call void @@store.3(SHARED @sum, %C %d, i32 0, i32 1)
    call void @llvm.spv.group.memory.barrier.with.group.sync()
    %sum.at = getelementptr <8 x float>, SHARED @sum, i32 %id
    %sum = load <8 x float>, SHARED %sum.at
    %negated = fneg <8 x float> %sum
    %to = getelementptr [8 x [8 x float]], BUFFER %p2, i32 %group, i32 %id
    store <8 x float> %negated, BUFFER %to"""
buffers = [Buffer("e", a), Buffer("e", b), Buffer("f", [0] * 128)]
expect(
    kernel(body, ["half", "half", "float"], extra=arrays),
    buffers,
    [-x for x in ab + product(b, a, 8)],
    grid="2",
)
