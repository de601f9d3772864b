; C = A * B for row-major matrices, with half inputs and float sums. M, N and K are multiples of 16.
;
; Each workgroup computes a 16x16 block of C. It copies a block of A and one of B to workgroup memory,
; and each of its four subgroups multiplies its own 8x8 tile from there. The tile's shape and the
; subgroup size of 8 are lavapipe's.
;
; Bindings: A, B, the sizes [N, K], C. Grid: N/16, M/16.

%Halves = type target("spirv.VulkanBuffer", [0 x half], 12, 0)
%Sizes = type target("spirv.VulkanBuffer", [0 x i32], 12, 0)
%Floats = type target("spirv.VulkanBuffer", [0 x float], 12, 1)
%A = type target("spirv.CooperativeMatrixKHR", half, 3, 8, 8, 0)
%B = type target("spirv.CooperativeMatrixKHR", half, 3, 8, 8, 1)
%C = type target("spirv.CooperativeMatrixKHR", float, 3, 8, 8, 2)

@block.a = internal addrspace(3) global [16 x [16 x half]] undef, align 16
@block.b = internal addrspace(3) global [16 x [16 x half]] undef, align 16

; These declarations are for LLVM's own tools, such as `opt`.
declare %A @llvm.spv.cooperative.matrix.load.a(ptr addrspace(3), i32, i32) convergent
declare %B @llvm.spv.cooperative.matrix.load.b(ptr addrspace(3), i32, i32) convergent
declare %C @llvm.spv.cooperative.matrix.splat(float) convergent
declare %C @llvm.spv.cooperative.matrix.muladd(%A, %B, %C) convergent
declare void @llvm.spv.cooperative.matrix.store(ptr addrspace(11), %C, i32, i32) convergent

; The workgroup's 32 invocations copy the 16x16 block that starts at (row, column).
define internal void @stage(ptr addrspace(3) %block, %Halves %matrix, i32 %stride, i32 %row, i32 %column) {
entry:
  %first = call i32 @llvm.spv.thread.id.in.group.i32(i32 0)
  br label %copy
copy:
  %i = phi i32 [ %first, %entry ], [ %next, %copy ]
  %down = udiv i32 %i, 16
  %across = urem i32 %i, 16
  %y = add i32 %row, %down
  %x = add i32 %column, %across
  %line = mul i32 %y, %stride
  %index = add i32 %line, %x
  %from = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Halves %matrix, i32 %index)
  %to = getelementptr half, ptr addrspace(3) %block, i32 %i
  %value = load half, ptr addrspace(11) %from
  store half %value, ptr addrspace(3) %to
  %next = add i32 %i, 32
  %more = icmp ult i32 %next, 256
  br i1 %more, label %copy, label %done
done:
  ret void
}

define void @gemm() convergent "hlsl.shader"="compute" "hlsl.numthreads"="32,1,1" {
entry:
  %a = call %Halves @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr null)
  %b = call %Halves @llvm.spv.resource.handlefrombinding(i32 0, i32 1, i32 1, i32 0, ptr null)
  %sizes = call %Sizes @llvm.spv.resource.handlefrombinding(i32 0, i32 2, i32 1, i32 0, ptr null)
  %c = call %Floats @llvm.spv.resource.handlefrombinding(i32 0, i32 3, i32 1, i32 0, ptr null)
  %n.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Sizes %sizes, i32 0)
  %k.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Sizes %sizes, i32 1)
  %n = load i32, ptr addrspace(11) %n.at
  %k = load i32, ptr addrspace(11) %k.at

  %group.x = call i32 @llvm.spv.group.id.i32(i32 0)
  %group.y = call i32 @llvm.spv.group.id.i32(i32 1)
  %block.column = mul i32 %group.x, 16
  %block.row = mul i32 %group.y, 16
  %subgroup = call i32 @llvm.spv.subgroup.id()
  %subgroup.x = urem i32 %subgroup, 2
  %subgroup.y = udiv i32 %subgroup, 2
  %tile.column = mul i32 %subgroup.x, 8
  %tile.row = mul i32 %subgroup.y, 8
  %zero = call %C @llvm.spv.cooperative.matrix.splat(float 0.0)
  br label %blocks

blocks:
  %depth = phi i32 [ 0, %entry ], [ %depth.next, %multiplied ]
  %sum = phi %C [ %zero, %entry ], [ %partial.next, %multiplied ]
  %more = icmp ult i32 %depth, %k
  br i1 %more, label %copy, label %done

copy:
  call void @stage(ptr addrspace(3) @block.a, %Halves %a, i32 %k, i32 %block.row, i32 %depth)
  call void @stage(ptr addrspace(3) @block.b, %Halves %b, i32 %n, i32 %depth, i32 %block.column)
  call void @llvm.spv.group.memory.barrier.with.group.sync()
  br label %multiply

multiply:
  %step = phi i32 [ 0, %copy ], [ %step.next, %multiply ]
  %partial = phi %C [ %sum, %copy ], [ %partial.next, %multiply ]
  %a.at = getelementptr [16 x half], ptr addrspace(3) @block.a, i32 %tile.row, i32 %step
  %b.at = getelementptr [16 x half], ptr addrspace(3) @block.b, i32 %step, i32 %tile.column
  %a.tile = call %A @llvm.spv.cooperative.matrix.load.a(ptr addrspace(3) %a.at, i32 0, i32 16)
  %b.tile = call %B @llvm.spv.cooperative.matrix.load.b(ptr addrspace(3) %b.at, i32 0, i32 16)
  %partial.next = call %C @llvm.spv.cooperative.matrix.muladd(%A %a.tile, %B %b.tile, %C %partial)
  %step.next = add i32 %step, 8
  %again = icmp ult i32 %step.next, 16
  br i1 %again, label %multiply, label %multiplied

multiplied:
  ; The next copy must wait until every subgroup has read this one.
  call void @llvm.spv.group.memory.barrier.with.group.sync()
  %depth.next = add i32 %depth, 16
  br label %blocks

done:
  %row = add i32 %block.row, %tile.row
  %column = add i32 %block.column, %tile.column
  %line = mul i32 %row, %n
  %index = add i32 %line, %column
  %c.at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Floats %c, i32 %index)
  call void @llvm.spv.cooperative.matrix.store(ptr addrspace(11) %c.at, %C %sum, i32 0, i32 %n)
  ret void
}
