; RUN: split-file %s %t
; RUN: %translate %t/indices.ll -o %t/indices.spv && %validate %t/indices.spv
; RUN: %disassemble %t/indices.spv | FileCheck %s --check-prefix=INDICES --implicit-check-not=Vulkan
; RUN: %translate %t/tiles.ll -o %t/tiles.spv && %validate %t/tiles.spv
; RUN: %disassemble %t/tiles.spv | FileCheck %s --check-prefix=TILES

;--- indices.ll
; INDICES: OpMemoryModel Logical GLSL450
; INDICES: OpName %[[#ROW:]] "workgroup_row"
; INDICES: %[[#ARRAY:]] = OpTypeArray
; INDICES: %[[#POINTER:]] = OpTypePointer Workgroup %[[#ARRAY]]
; INDICES: %[[#ROW]] = OpVariable %[[#POINTER]] Workgroup
; INDICES: %[[#Y:]] = OpCompositeExtract %[[#]] %[[#]] 1
; INDICES: %[[#BY_ELEMENT:]] = OpAccessChain %[[#]] %[[#ROW]] %[[#Y]]
; INDICES: OpStore %[[#BY_ELEMENT]]
; INDICES: %[[#BYTES:]] = OpIMul %[[#]] %[[#Y]]
; INDICES: %[[#INDEX:]] = OpShiftRightLogical %[[#]] %[[#BYTES]]
; INDICES: %[[#BY_BYTE:]] = OpAccessChain %[[#]] %[[#ROW]] %[[#INDEX]]
; INDICES: OpStore %[[#BY_BYTE]]
@row = internal addrspace(3) global [96 x float] undef

define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="1,32,1" {
  %y = call i32 @llvm.spv.thread.id.in.group.i32(i32 1)
  %by.element = getelementptr float, ptr addrspace(3) @row, i32 %y
  store float 1.0, ptr addrspace(3) %by.element
  %bytes = mul i32 %y, 12
  %by.byte = getelementptr i8, ptr addrspace(3) @row, i32 %bytes
  store float 2.0, ptr addrspace(3) %by.byte
  ret void
}

;--- tiles.ll
; TILES-DAG: OpName %[[#FLAT:]] "workgroup_flat"
; TILES-DAG: OpName %[[#NESTED:]] "workgroup_nested"
; TILES-DAG: %[[#WORD:]] = OpTypeInt 32 0
; TILES-DAG: %[[#ZERO:]] = OpConstant %[[#WORD]] 0
; Acquire and release, workgroup memory, and both making available and making visible.
; TILES-DAG: %[[#SEMANTICS:]] = OpConstant %[[#WORD]] [[#%u,0x8 + 0x100 + 0x2000 + 0x4000]]
; TILES: %[[#FIRST:]] = OpAccessChain %[[#]] %[[#FLAT]] %[[#ZERO]]{{$}}
; TILES: OpCooperativeMatrixLoadKHR %[[#]] %[[#FIRST]] {{.*}} NonPrivatePointer
; TILES: %[[#CORNER:]] = OpAccessChain %[[#]] %[[#NESTED]] %[[#ZERO]] %[[#ZERO]] %[[#ZERO]]{{$}}
; TILES: OpCooperativeMatrixStoreKHR %[[#CORNER]] {{.*}} NonPrivatePointer
; TILES: OpControlBarrier %[[#]] %[[#]] %[[#SEMANTICS]]
; TILES: OpLoad {{.*}} NonPrivatePointer
; TILES: OpStore {{.*}} NonPrivatePointer
%Tile = type target("spirv.CooperativeMatrixKHR", float, 3, 8, 8, 2)
@flat = external hidden addrspace(3) global [64 x float]
@nested = internal addrspace(3) global [2 x [8 x [8 x float]]] poison

define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="8,1,1" {
  %tile = call %Tile @llvm.spv.cooperative.matrix.load(ptr addrspace(3) @flat, i32 0, i32 8)
  call void @llvm.spv.cooperative.matrix.store(ptr addrspace(3) @nested, %Tile %tile, i32 0, i32 8)
  call void @llvm.spv.group.memory.barrier.with.group.sync()
  %corner = load float, ptr addrspace(3) @nested
  store float %corner, ptr addrspace(3) @flat
  ret void
}
