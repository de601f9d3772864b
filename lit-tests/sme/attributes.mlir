// Each attribute maps one to one, on definitions and declarations, and a round trip is stable.
// RUN: matrix-translate --mlir-to-llvmir %s -o %t.ll 2>&1 | FileCheck %s --check-prefix=WARNING
// RUN: FileCheck %s --check-prefix=LLVM < %t.ll
// RUN: matrix-translate --import-llvm %t.ll -o %t.mlir
// RUN: FileCheck %s --implicit-check-not=passthrough < %t.mlir
// RUN: matrix-translate --mlir-to-llvmir %t.mlir | matrix-translate --import-llvm | diff - %t.mlir
// RUN: matrix-opt %s --arm-sme-upgrade-attributes | FileCheck %s --check-prefix=UPGRADED

// WARNING: attributes.mlir:{{.*}} warning: LLVM 22 ignores 'aarch64_pstate_za_new'
// UPGRADED: @aarch64_pstate_za_new() attributes {arm_new_za}

// CHECK: @arm_streaming() attributes {arm_streaming}
// LLVM: define void @arm_streaming() #0
llvm.func @arm_streaming() attributes {arm_streaming} { llvm.return }

// CHECK: @arm_locally_streaming() attributes {arm_locally_streaming}
// LLVM: define void @arm_locally_streaming() #1
llvm.func @arm_locally_streaming() attributes {arm_locally_streaming} { llvm.return }

// CHECK: @arm_streaming_compatible() attributes {arm_streaming_compatible}
// LLVM: define void @arm_streaming_compatible() #2
llvm.func @arm_streaming_compatible() attributes {arm_streaming_compatible} { llvm.return }

// CHECK: @arm_new_za() attributes {arm_new_za}
// LLVM: define void @arm_new_za() #3
llvm.func @arm_new_za() attributes {arm_new_za} { llvm.return }

// CHECK: @arm_in_za() attributes {arm_in_za}
// LLVM: define void @arm_in_za() #4
llvm.func @arm_in_za() attributes {arm_in_za} { llvm.return }

// CHECK: @arm_out_za() attributes {arm_out_za}
// LLVM: define void @arm_out_za() #5
llvm.func @arm_out_za() attributes {arm_out_za} { llvm.return }

// CHECK: @arm_inout_za() attributes {arm_inout_za}
// LLVM: define void @arm_inout_za() #6
llvm.func @arm_inout_za() attributes {arm_inout_za} { llvm.return }

// CHECK: @arm_preserves_za() attributes {arm_preserves_za}
// LLVM: define void @arm_preserves_za() #7
llvm.func @arm_preserves_za() attributes {arm_preserves_za} { llvm.return }

// CHECK: @aarch64_pstate_za_new() attributes {aarch64_pstate_za_new}
// LLVM: define void @aarch64_pstate_za_new() #8
llvm.func @aarch64_pstate_za_new() attributes {aarch64_pstate_za_new} { llvm.return }

// CHECK: @two_modes() attributes {arm_locally_streaming, arm_streaming_compatible}
// LLVM: define void @two_modes() #9
llvm.func @two_modes() attributes {arm_locally_streaming, arm_streaming_compatible} { llvm.return }

// CHECK: @declared() attributes {arm_inout_za, arm_streaming}
// LLVM: declare void @declared() #10
llvm.func @declared() attributes {arm_inout_za, arm_streaming}

// CHECK: @arm_za() attributes {arm_za}
// LLVM: define void @arm_za() #11
// LLVM-NEXT: llvm.aarch64.sme.za.enable
llvm.func @arm_za() attributes {arm_za} { llvm.return }

// LLVM: #0 = { "aarch64_pstate_sm_enabled" }
// LLVM: #1 = { "aarch64_pstate_sm_body" }
// LLVM: #2 = { "aarch64_pstate_sm_compatible" }
// LLVM: #3 = { "aarch64_new_za" }
// LLVM: #4 = { "aarch64_in_za" }
// LLVM: #5 = { "aarch64_out_za" }
// LLVM: #6 = { "aarch64_inout_za" }
// LLVM: #7 = { "aarch64_preserves_za" }
// LLVM: #8 = { "aarch64_pstate_za_new" }
// LLVM: #9 = { "aarch64_pstate_sm_body" "aarch64_pstate_sm_compatible" }
// LLVM: #10 = { "aarch64_inout_za" "aarch64_pstate_sm_enabled" }
// LLVM: #11 = { "arm_za" }
