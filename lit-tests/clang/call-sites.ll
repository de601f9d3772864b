; Attributes and convergence tokens of calls go into MLIR and back out.
; RUN: matrix-translate --import-llvm %s -o %t.mlir
; RUN: FileCheck %s --check-prefix=MLIR --implicit-check-not=marker --implicit-check-not='llvm.func @llvm' < %t.mlir
; RUN: matrix-translate --mlir-to-llvmir %t.mlir | opt -passes=verify -S | FileCheck %s --implicit-check-not=marker
; RUN: not matrix-compile %t.mlir --target arm-sme --emit mlir 2>&1 | FileCheck %s --check-prefix=STOCK

; MLIR: llvm.call %{{.*}}() {arm_inout_za, arm_streaming, passthrough = ["cold", "aarch64_in_zt0", ["key", "value"]]}
; STOCK: error: stock mlir-translate would drop "aarch64_in_zt0" from this indirect call

declare i32 @personality(...)
declare void @together() convergent

; CHECK-LABEL: define void @calls
define void @calls(ptr %f) "aarch64_inout_za" personality ptr @personality {
  ; CHECK: call void %0() #[[#CALL:]]
  call void %f() cold "aarch64_pstate_sm_enabled" "aarch64_inout_za" "aarch64_in_zt0" "key"="value"
  ; CHECK: call ptr %0(i64 8) #[[#NUMBER:]]
  call ptr %f(i64 8) nounwind allocsize(0)
  ; CHECK: call void asm sideeffect "nop", ""() #[[#ASSEMBLY:]]
  call void asm sideeffect "nop", ""() nomerge
  ; CHECK: invoke void %0() #[[#INVOKE:]]
  invoke void %f() noinline "aarch64_pstate_sm_compatible" to label %done unwind label %thrown
done:
  ret void
thrown:
  landingpad { ptr, i32 } cleanup
  ret void
}

; CHECK-LABEL: define void @tokens
define void @tokens(i1 %again) convergent {
  ; CHECK: [[ENTRY:%.*]] = call token @llvm.experimental.convergence.entry()
  %entry = call token @llvm.experimental.convergence.entry()
  br label %loop
loop:
  ; CHECK: [[LOOP:%.*]] = call token @llvm.experimental.convergence.loop() [ "convergencectrl"(token [[ENTRY]]) ]
  %iteration = call token @llvm.experimental.convergence.loop() [ "convergencectrl"(token %entry) ]
  ; CHECK: call void @together() [ "convergencectrl"(token [[LOOP]]) ]
  call void @together() [ "convergencectrl"(token %iteration) ]
  br i1 %again, label %loop, label %done
done:
  ret void
}

; CHECK-DAG: attributes #[[#CALL]] = { cold "aarch64_in_zt0" "aarch64_inout_za" "aarch64_pstate_sm_enabled" "key"="value" }
; CHECK-DAG: attributes #[[#NUMBER]] = { nounwind allocsize(0) }
; CHECK-DAG: attributes #[[#ASSEMBLY]] = { nomerge }
; CHECK-DAG: attributes #[[#INVOKE]] = { noinline "aarch64_pstate_sm_compatible" }
