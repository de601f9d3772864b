; The cooperative matrices of gemm.hlsl, in lavapipe's 8x8x8 shape.
target datalayout = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-n8:16:32:64-G10"
target triple = "spirv1.6-unknown-vulkan1.3-compute"

%Halves = type target("spirv.VulkanBuffer", [0 x half], 12, 0)
%Floats = type target("spirv.VulkanBuffer", [0 x float], 12, 1)
%A = type target("spirv.CooperativeMatrixKHR", half, 3, 8, 8, 0)
%B = type target("spirv.CooperativeMatrixKHR", half, 3, 8, 8, 1)
%C = type target("spirv.CooperativeMatrixKHR", float, 3, 8, 8, 2)

declare %A @llvm.spv.cooperative.matrix.load.a(ptr addrspace(11), i32, i32) convergent
declare %B @llvm.spv.cooperative.matrix.load.b(ptr addrspace(11), i32, i32) convergent
declare %C @llvm.spv.cooperative.matrix.muladd(%A, %B, %C) convergent
declare %C @llvm.spv.cooperative.matrix.splat(float) convergent
declare void @llvm.spv.cooperative.matrix.store(ptr addrspace(11), %C, i32, i32) convergent

; Clang passes a buffer as a pointer to a struct whose first field is its handle.
define void @multiply_tile(ptr %a, ptr %b, ptr %c, i32 %row, i32 %column, i32 %columns, i32 %depth) convergent {
start:
  %a.handle = load %Halves, ptr %a
  %b.handle = load %Halves, ptr %b
  %c.handle = load %Floats, ptr %c
  %a.row = mul i32 %row, %depth
  %zero = call %C @llvm.spv.cooperative.matrix.splat(float 0.0)
  br label %step

step:
  %k = phi i32 [ 0, %start ], [ %k.next, %step ]
  %sum = phi %C [ %zero, %start ], [ %sum.next, %step ]
  %a.index = add i32 %a.row, %k
  %b.row = mul i32 %k, %columns
  %b.index = add i32 %b.row, %column
  %a.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Halves %a.handle, i32 %a.index)
  %b.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Halves %b.handle, i32 %b.index)
  %a.tile = call %A @llvm.spv.cooperative.matrix.load.a(ptr addrspace(11) %a.at, i32 0, i32 %depth)
  %b.tile = call %B @llvm.spv.cooperative.matrix.load.b(ptr addrspace(11) %b.at, i32 0, i32 %columns)
  %sum.next = call %C @llvm.spv.cooperative.matrix.muladd(%A %a.tile, %B %b.tile, %C %sum)
  %k.next = add i32 %k, 8
  %again = icmp ult i32 %k.next, %depth
  br i1 %again, label %step, label %done

done:
  %c.row = mul i32 %row, %columns
  %c.index = add i32 %c.row, %column
  %c.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Floats %c.handle, i32 %c.index)
  call void @llvm.spv.cooperative.matrix.store(ptr addrspace(11) %c.at, %C %sum.next, i32 0, i32 %columns)
  ret void
}
