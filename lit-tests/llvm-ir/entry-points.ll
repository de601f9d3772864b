; Two entry points share a helper and a workgroup array, with the convergence tokens that clang emits.
; RUN: %translate %s -o %t.spv && %validate %t.spv
; RUN: %disassemble %t.spv | FileCheck %s --implicit-check-not=OpFunctionCall --implicit-check-not=Linkage
; RUN: not matrix-run %s --target vulkan 2>&1 | FileCheck %s --check-prefix=WHICH
; RUN: matrix-run %s --target vulkan --entry repeated

; CHECK: OpEntryPoint GLCompute %[[#]] "repeated" %[[#SHARED:]]{{$}}
; CHECK: OpEntryPoint GLCompute %[[#]] "once" %[[#SHARED]]{{$}}
; CHECK: OpLoopMerge
; CHECK-COUNT-2: OpControlBarrier
; WHICH: error: {{.*}}@repeated, @once

@flag = internal addrspace(3) global i32 undef

define void @repeated() convergent "hlsl.shader"="compute" "hlsl.numthreads"="1,1,1" {
entry:
  %outer = call token @llvm.experimental.convergence.entry()
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %inner = call token @llvm.experimental.convergence.loop() [ "convergencectrl"(token %outer) ]
  call void @publish(i32 %i) [ "convergencectrl"(token %inner) ]
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, 4
  br i1 %more, label %loop, label %done
done:
  ret void
}

define void @once() convergent "hlsl.shader"="compute" "hlsl.numthreads"="1,1,1" {
  %token = call token @llvm.experimental.convergence.entry()
  call void @publish(i32 7) [ "convergencectrl"(token %token) ]
  ret void
}

define void @publish(i32 %value) convergent {
  %token = call token @llvm.experimental.convergence.entry()
  store i32 %value, ptr addrspace(3) @flag
  call void @llvm.spv.group.memory.barrier.with.group.sync() [ "convergencectrl"(token %token) ]
  ret void
}
