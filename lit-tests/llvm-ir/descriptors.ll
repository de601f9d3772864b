; Bindings, the entry point, and the four matrix instructions, with no call declared.
; RUN: %translate %s -o %t.spv 2>&1 | count 0
; RUN: %validate %t.spv
; RUN: %disassemble %t.spv | FileCheck %s
; RUN: %disassemble %t.spv | grep NonWritable | count 1

; The same comes of a file from Windows, of standard input, and of matrix-compile.
; RUN: python3 -c "import sys; open(sys.argv[2], 'w', encoding='utf-8-sig', newline='\r\n').write(open(sys.argv[1]).read())" %s "%t é.ll"
; RUN: %translate "%t é.ll" | cmp - %t.spv
; RUN: %translate < %s | cmp - %t.spv
; RUN: matrix-compile "%t é.ll" --target vulkan --emit spirv | cmp - %t.spv
; RUN: matrix-compile --target vulkan --grid 2 < %s | FileCheck %s
; RUN: matrix-compile %s --target vulkan --emit mlir | matrix-translate --serialize-spirv | %disassemble - | FileCheck %s

; CHECK-DAG: OpCapability CooperativeMatrixKHR
; CHECK-DAG: OpCapability VulkanMemoryModel
; CHECK-DAG: OpExtension "SPV_KHR_cooperative_matrix"
; CHECK-DAG: OpExtension "SPV_KHR_vulkan_memory_model"
; CHECK: OpMemoryModel Logical Vulkan
; CHECK: OpEntryPoint GLCompute %[[#MAIN:]] "outer product"
; CHECK: OpExecutionMode %[[#MAIN]] LocalSize 64 2 1
; CHECK-DAG: OpDecorate %[[#IN:]] Binding 7
; CHECK-DAG: OpDecorate %[[#IN]] DescriptorSet 0
; CHECK-DAG: OpDecorate %[[#IN]] NonWritable
; CHECK-DAG: OpDecorate %[[#OUT:]] Binding 3
; CHECK-DAG: OpDecorate %[[#OUT]] DescriptorSet 2
; CHECK-DAG: %[[#WORD:]] = OpTypeInt 32 0
; CHECK-DAG: %[[#ROWS:]] = OpConstant %[[#WORD]] 0
; CHECK-DAG: %[[#COLUMNS:]] = OpConstant %[[#WORD]] 1{{$}}
; CHECK-DAG: %[[#STRIDE:]] = OpConstant %[[#WORD]] 48
; CHECK: %[[#FROM:]] = OpAccessChain %[[#]] %[[#IN]]
; CHECK: %[[#A:]] = OpCooperativeMatrixLoadKHR %[[#]] %[[#FROM]] %[[#ROWS]] %[[#STRIDE]]
; CHECK: %[[#B:]] = OpCooperativeMatrixLoadKHR %[[#]] %[[#]] %[[#COLUMNS]] %[[#STRIDE]]
; CHECK: %[[#ONES:]] = OpCompositeConstruct
; CHECK: %[[#SUM:]] = OpCooperativeMatrixMulAddKHR %[[#]] %[[#A]] %[[#B]] %[[#ONES]]{{$}}
; CHECK: %[[#TO:]] = OpAccessChain %[[#]] %[[#OUT]]
; CHECK: OpCooperativeMatrixStoreKHR %[[#TO]] %[[#SUM]] %[[#ROWS]]

target triple = "spirv-unknown-vulkan1.3-compute"

%In = type target("spirv.VulkanBuffer", [0 x half], 12, 0)
%Out = type target("spirv.VulkanBuffer", [0 x float], 12, 1)
%A = type target("spirv.CooperativeMatrixKHR", half, 3, 16, 16, 0)
%B = type target("spirv.CooperativeMatrixKHR", half, 3, 16, 16, 1)
%C = type target("spirv.CooperativeMatrixKHR", float, 3, 16, 16, 2)

@name = private constant [3 x i8] c"in\00"

define void @"outer product"() "hlsl.shader"="compute" "hlsl.numthreads"="64,2,1" {
  %out = call %Out @llvm.spv.resource.handlefrombinding(i32 2, i32 3, i32 1, i32 0, ptr null)
  %in = call %In @llvm.spv.resource.handlefrombinding(i32 0, i32 7, i32 1, i32 0, ptr @name)
  %from = call ptr addrspace(11) @llvm.spv.resource.getpointer(%In %in, i32 16)
  %a = call %A @llvm.spv.cooperative.matrix.load(ptr addrspace(11) %from, i32 0, i32 48)
  %b = call %B @llvm.spv.cooperative.matrix.load(ptr addrspace(11) %from, i32 1, i32 48)
  %ones = call %C @llvm.spv.cooperative.matrix.splat.tspirv.CooperativeMatrixKHR_f32_3_16_16_2t.f32(float 1.0)
  %sum = call %C @"llvm.spv.cooperative.matrix.muladd"(%A %a, %B %b, %C %ones)
  %to = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Out %out, i32 0)
  call void @llvm.spv.cooperative.matrix.store(ptr addrspace(11) %to, %C %sum, i32 0, i32 16)
  ret void
}
