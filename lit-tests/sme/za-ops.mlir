// RUN: matrix-opt %s | matrix-opt --mlir-print-op-generic | matrix-opt | FileCheck %s
// RUN: matrix-translate --mlir-to-llvmir %s | FileCheck %s --check-prefix=LLVM
// RUN: matrix-translate --mlir-to-llvmir %s | matrix-translate --import-llvm | FileCheck %s
// RUN: matrix-compile %s --target arm-sme --emit mlir | mlir-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

// CHECK-LABEL: @toggle
// CHECK-NEXT: "arm_sme.intr.za.enable"() : () -> ()
// CHECK-NEXT: "arm_sme.intr.za.disable"() : () -> ()
// LLVM-LABEL: @toggle
// LLVM-NEXT: call void @llvm.aarch64.sme.za.enable()
// LLVM-NEXT: call void @llvm.aarch64.sme.za.disable()
llvm.func @toggle() {
  "arm_sme.intr.za.enable"() : () -> ()
  "arm_sme.intr.za.disable"() : () -> ()
  llvm.return
}

// Without a lazy save, the callee would wipe this function's ZA.
// LLVM: define void @calls_an_owner() #[[OWNS:[0-9]+]]
// LLVM: #[[OWNS]] = { "aarch64_new_za" "arm_za" }
llvm.func @calls_an_owner() attributes {arm_za} {
  llvm.call @owner() : () -> ()
  llvm.return
}

llvm.func @owner() attributes {arm_new_za}
