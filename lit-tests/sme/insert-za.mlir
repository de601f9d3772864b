// RUN: matrix-opt %s --convert-vector-to-llvm=arm-sme | FileCheck %s --implicit-check-not=intr.za
// RUN: matrix-opt %s --convert-vector-to-llvm=enable-arm-sme --convert-vector-to-llvm=arm-sme | FileCheck %s --implicit-check-not=intr.za
// RUN: matrix-opt %s --convert-vector-to-llvm | not grep intr.za
// RUN: matrix-opt %s --convert-vector-to-llvm="arm-sme=false" | not grep intr.za

func.func private @declared() attributes {arm_za}
func.func private @ordinary(i32)

// CHECK-LABEL: @unmarked
func.func @unmarked() {
  return
}

// CHECK-LABEL: @empty() attributes {arm_za}
// CHECK-NEXT: arm_sme.intr.za.enable
// CHECK-NEXT: arm_sme.intr.za.disable
// CHECK-NEXT: return
func.func @empty() attributes {arm_za} {
  return
}

// CHECK-LABEL: @two_returns
// CHECK: arm_sme.intr.za.enable
// CHECK: cf.cond_br
// CHECK: call @ordinary
// CHECK-NEXT: arm_sme.intr.za.disable
// CHECK-NEXT: return
// CHECK: arm_sme.intr.za.disable
// CHECK-NEXT: return
func.func @two_returns(%choice: i1, %x: i32) -> i32 attributes {arm_za} {
  %one = arith.constant 1 : i32
  cf.cond_br %choice, ^first, ^second
^first:
  call @ordinary(%x) : (i32) -> ()
  return %x : i32
^second:
  return %one : i32
}

// CHECK-LABEL: llvm.func @lowered
// CHECK-NEXT: arm_sme.intr.za.enable
// CHECK-NEXT: llvm.cond_br
// CHECK: arm_sme.intr.za.disable
// CHECK-NEXT: llvm.return
// CHECK: llvm.unreachable
llvm.func @lowered(%choice: i1) attributes {arm_za} {
  llvm.cond_br %choice, ^leave, ^never
^leave:
  llvm.return
^never:
  llvm.unreachable
}
