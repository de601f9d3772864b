; Extensions and memory models.
; RUN: split-file %s %t
; RUN: %translate %t/library.ll 2>%t/warnings | %disassemble - | FileCheck %s --check-prefixes=LIBRARY,VULKAN
; RUN: FileCheck %s --check-prefix=NO-ENTRY < %t/warnings
; NO-ENTRY: warning: {{.*}}library.ll can't be dispatched: it has no entry point

; RUN: %translate %t/library.ll -o %t/kept --spirv-ext=all
; RUN: %translate %t/library.ll -spirv-ext=+SPV_KHR_cooperative_matrix,+SPV_KHR_vulkan_memory_model | cmp - %t/kept
; RUN: cp %t/kept %t/out
; RUN: not %translate %t/library.ll -o %t/out --spirv-ext= 2>&1 | FileCheck %s --check-prefix=DISABLED
; RUN: not %translate %t/library.ll -o %t/out --spirv-ext=+SPV_KHR_bfloat16 2>&1 | FileCheck %s --check-prefix=DISABLED
; RUN: not %translate %t/library.ll -o %t/out --spirv-ext=all,-SPV_KHR_cooperative_matrix 2>&1 | FileCheck %s --check-prefix=DISABLED
; RUN: cmp %t/kept %t/out
; DISABLED: library.ll:[[#]]:1: error: this needs the SPIR-V extension SPV_KHR_cooperative_matrix
; DISABLED-NEXT: in @ignore
; RUN: not %translate %t/library.ll --spirv-ext=SPV_KHR_bfloat16 2>&1 | FileCheck %s --check-prefix=NO-SIGN
; NO-SIGN: 'SPV_KHR_bfloat16' is not all, khr, +SPV_NAME or -SPV_NAME

; RUN: %translate %t/plain.ll --spirv-ext= | %disassemble - | FileCheck %s --check-prefix=GLSL
; RUN: cat %t/plain.ll %t/vulkan.ll | %translate -o %t/out && %validate %t/out
; RUN: %disassemble %t/out | FileCheck %s --check-prefix=VULKAN
; RUN: cat %t/library.ll %t/glsl.ll | %translate 2>%t/warnings | %disassemble - | FileCheck %s --check-prefix=GLSL
; RUN: FileCheck %s --check-prefix=INVALID < %t/warnings
; INVALID: warning: cooperative matrices need the Vulkan memory model
; GLSL-NOT: VulkanMemoryModel
; GLSL: OpMemoryModel Logical GLSL450
; VULKAN: OpCapability VulkanMemoryModel
; VULKAN: OpExtension "SPV_KHR_vulkan_memory_model"
; VULKAN: OpMemoryModel Logical Vulkan

; RUN: %translate %t/bfloat.ll -o %t/out && %validate %t/out
; RUN: not %translate %t/bfloat.ll --spirv-ext=+SPV_KHR_cooperative_matrix 2>&1 | FileCheck %s --check-prefix=BFLOAT
; BFLOAT: error: this needs the SPIR-V extension SPV_KHR_bfloat16

;--- library.ll
; LIBRARY: OpDecorate %[[#]] LinkageAttributes "ignore" Export
; LIBRARY: OpTypeCooperativeMatrixKHR
; LIBRARY: %[[#POINTER:]] = OpFunctionParameter
; LIBRARY: OpFunctionEnd
; LIBRARY: %[[#POINTER:]] = OpFunctionParameter
; LIBRARY-NEXT: %[[#STRIDE:]] = OpFunctionParameter
; LIBRARY: %[[#LOADED:]] = OpCooperativeMatrixLoadKHR %[[#]] %[[#POINTER]] %[[#]] %[[#STRIDE]]
; LIBRARY-NEXT: OpReturnValue %[[#LOADED]]
%Odd = type target("spirv.CooperativeMatrixKHR", i16, 2, 5, 3, 1)

define spir_func void @ignore(%Odd %matrix) {
  ret void
}

define %Odd @fetch(ptr %from, i32 %stride) {
  %matrix = call %Odd @llvm.spv.cooperative.matrix.load(ptr %from, i32 0, i32 %stride)
  ret %Odd %matrix
}

;--- plain.ll
define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="1,1,1" {
  call void @llvm.spv.group.memory.barrier.with.group.sync()
  ret void
}

;--- vulkan.ll
!spirv.MemoryModel = !{!0}
!0 = !{i32 0, i32 3}

;--- glsl.ll
!spirv.MemoryModel = !{!0}
!0 = !{i32 0, i32 1}

;--- bfloat.ll
%Buffer = type target("spirv.VulkanBuffer", [0 x bfloat], 12, 1)
%A = type target("spirv.CooperativeMatrixKHR", bfloat, 3, 8, 16, 0)

define void @main() "hlsl.shader"="compute" "hlsl.numthreads"="32,1,1" {
  %buffer = call %Buffer @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr null)
  %at = call ptr addrspace(11) @llvm.spv.resource.getpointer(%Buffer %buffer, i32 0)
  %ones = call %A @llvm.spv.cooperative.matrix.splat(bfloat 1.0)
  call void @llvm.spv.cooperative.matrix.store(ptr addrspace(11) %at, %A %ones, i32 0, i32 16)
  ret void
}
