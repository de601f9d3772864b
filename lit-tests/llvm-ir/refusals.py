# RUN: python3 %s
"""What can't be translated is refused, with the instruction and its function."""

import subprocess

PRELUDE = """
%In = type target("spirv.VulkanBuffer", [0 x i32], 12, 0)
%A = type target("spirv.CooperativeMatrixKHR", i8, 3, 8, 8, 0)
%B = type target("spirv.CooperativeMatrixKHR", i8, 3, 8, 8, 1)
%C = type target("spirv.CooperativeMatrixKHR", i32, 3, 8, 8, 2)
@shared = internal addrspace(3) global [64 x i32] undef
@elsewhere = external global i32
@unsized = external addrspace(3) global [0 x i32]
@table = constant [64 x i32] zeroinitializer
declare float @sinf(float)
define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="8,1,1" {
  %id = call i32 @llvm.spv.thread.id.i32(i32 0)
  %in = call %In @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr null)
  %p = call ptr addrspace(11) @llvm.spv.resource.getpointer(%In %in, i32 0)
  call void @helper(i32 %id, ptr addrspace(11) %p)
  ret void
}
define internal void @helper(i32 %id, ptr addrspace(11) %p) {
"""
MATRIX = "@llvm.spv.cooperative.matrix"
MULADD = f"{MATRIX}.muladd(%A poison, %B poison, %C poison"
HANDLE = "@llvm.spv.resource.handlefrombinding"

# The first line of each is the one at fault.
ERRORS = {
    "%x = atomicrmw add ptr addrspace(3) @shared, i32 1 monotonic": "not supported",
    "%x = load atomic i32, ptr addrspace(11) %p acquire, align 4": "atomic accesses",
    "fence seq_cst": "not supported",
    'call void asm sideeffect "nop", ""()': "not supported",
    "call void @llvm.trap()": "not supported",
    "%x = ptrtoint ptr addrspace(11) %p to i32\n store i32 %x, ptr addrspace(3) @shared": "not supported",
    "%x = inttoptr i32 %id to ptr addrspace(3)\n store i32 0, ptr addrspace(3) %x": "not supported",
    "%x = load ptr, ptr addrspace(11) %p\n store i32 0, ptr %x": "a pointer or a handle can't be kept in memory",
    "%x = load volatile i65, ptr addrspace(11) %p": "the type i65 is not supported",
    "%x = load volatile <8192 x i8>, ptr addrspace(11) %p": "at most 4096 scalars",
    "%x = load volatile i32, ptr @elsewhere": "@elsewhere is defined elsewhere",
    "store i32 0, ptr addrspace(3) @unsized": "array of size 0",
    "store i32 0, ptr addrspace(11) %p": "handle is read-only",
    "store i32 0, ptr @table": "writes to a constant",
    "store i32 0, ptr addrspace(3) null": "comes from no buffer",
    "%x = alloca i32, i32 %id\n store volatile i32 0, ptr %x": "constant size",
    "%x = load volatile { i32, i64 }, ptr addrspace(11) %p": "depends on the data layout",
    "%x = call float @sinf(float 1.0)": "@sinf can't be inlined",
    "call void @helper(i32 0, ptr addrspace(11) %p)": "no recursion",
    "%x = call float @llvm.spv.ddx.f32(float 1.0)": "llvm.spv.ddx.f32 is not supported",
    f"%x = call %In {HANDLE}(i32 0, i32 %id, i32 1, i32 0, ptr null)\n call void (...) @llvm.fake.use(%In %x)": "must be constants",
    f"%x = call %In {HANDLE}(i32 0, i32 1, i32 4, i32 2, ptr null)\n call void (...) @llvm.fake.use(%In %x)": "arrays of buffers",
    f"%x = call %C {MATRIX}.load(ptr addrspace(11) %p, i32 2, i32 8)": "layout is 0",
    f"%x = call %C {MATRIX}.load(ptr addrspace(11) %p, i32 0)": "takes a pointer, a layout and a stride",
    f"%x = call %C {MATRIX}.load(ptr @table, i32 0, i32 8)": "a buffer or of workgroup memory",
    f"%x = call i32 {MATRIX}.load(ptr addrspace(11) %p, i32 0, i32 8)": "the type i32 is not supported here",
    f"call void {MATRIX}.store(ptr addrspace(11) %p, %C poison, i32 0, i32 8)": "handle is read-only",
    f"%x = call %C {MATRIX}.splat(float 0.0)": "cannot fill 8x8xi32",
    f"%x = call %C {MATRIX}.muladd(%B poison, %A poison, %C poison)": "uses must be 0, 1 and 2",
    f"%x = call %C {MULADD}, i32 %id)": "constant from 0 to 15",
    f'%x = call target("spirv.CooperativeMatrixKHR", i32, 3, 8) {MATRIX}.splat(i32 0)': "a matrix type is",
}
WARNINGS = {
    f"%x = call %C {MULADD})": "takes its integers as unsigned",
    f"%x = call %C {MATRIX}.load(ptr addrspace(11) %p, i32 0, i32 9)": "stride to be a multiple of 16 bytes",
}
ENTRY = 'define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="1,1,1" { ret void }\n'
DOUBLING = "".join(f"define void @f{i}() {{ call void @f{i + 1}()\n call void @f{i + 1}()\n ret void }}\n" for i in range(60))
MODULES = {
    ENTRY.replace("compute", "pixel"): "only compute shaders",
    ENTRY.replace("1,1,1", "8,0,1"): "three positive numbers",
    ENTRY.replace("()", "(i32 %n)"): "takes and returns nothing",
    'target datalayout = "E"\n' + ENTRY: "the data layout must be",
    ENTRY + "!spirv.MemoryModel = !{!0}\n!0 = !{i32 0, i32 9}": "must hold SPIR-V's numbers",
    ENTRY
    + "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 0, ptr @main, ptr null}]": "global constructors",
    f"define void @f() {{\n call void {MATRIX}.store(": "<stdin>:2:",
    "define void @f() { %x = add i32 %x, 1 ret void }": "is not valid",
    "define i32 @f(ptr %p) { %q = getelementptr i32, ptr %p, i32 1 %x = load i32, ptr %q ret i32 %x }": "with no offset",
    "define void @f(i64 %x) { %p = alloca i128 %w = zext i64 %x to i128 %y = mul i128 %w, %w store volatile i128 %y, ptr %p ret void }": "has only casts",
    DOUBLING + "define void @f60() { ret void }": "with its helpers inlined",
    "@g = global <4000000000 x i8> splat (i8 1)": "more than the limit",
    "@g = global [1000000000 x {i8, i16}] zeroinitializer": "the globals may hold at most",
    "define void @f(ptr %p) { store [100000000 x i8] zeroinitializer, ptr %p ret void }": "at most 4096 scalars",
    "@g = global " + "[1 x " * 100000: "nested deeper",
}


def translate(source):
    done = subprocess.run(
        ["matrix-translate", "--llvmir-to-spirv"],
        input=source.encode(),
        capture_output=True,
        check=False,
        timeout=60,
    )
    assert bool(done.stdout) == (done.returncode == 0)
    return done.returncode, done.stderr.decode()


wrong = []
for cases, status, kind in [(ERRORS, 1, "error"), (WARNINGS, 0, "warning")]:
    for lines, reason in cases.items():
        code, report = translate(f"{PRELUDE}  {lines} ; a comment\n  ret void\n}}")
        message, place, *_ = [*report.splitlines(), "", ""]
        is_placed = message.startswith(f"<stdin>:{PRELUDE.count(chr(10)) + 1}:3: {kind}: ")
        if not (code == status and is_placed and reason in message and place == f"  in @helper: {lines.splitlines()[0]}"):
            wrong.append(f"{lines} gave {code}: {report}")
for source, reason in MODULES.items():
    code, report = translate(source)
    if code != 1 or reason not in report:
        wrong.append(f"{source[:200]} gave {code}: {report}")
assert not wrong, "\n".join(wrong)
