// A constant slice index of an SME2 move is hidden from LLVM, and the tile number beside it is not.
// RUN: matrix-compile %s --target arm-sme2 --emit asm | FileCheck %s
// RUN: matrix-compile %s --target arm-sme2 -O0 --emit asm | FileCheck %s

!row = vector<[4]xf32>

// CHECK: za2h.s[w{{1[2-5]}}, {{[0-9]:[0-9]}}]
// CHECK: za.d[w{{[0-9]+}}, {{[0-7]}}, vgx2]
llvm.func @moves(%row: !row) attributes {arm_streaming, arm_inout_za} {
  %two = llvm.mlir.constant(2 : i32) : i32
  llvm.call_intrinsic "llvm.aarch64.sme.write.hor.vg2"(%two, %two, %row, %row) : (i32, i32, !row, !row) -> ()
  llvm.call_intrinsic "llvm.aarch64.sme.write.vg1x2"(%two, %row, %row) : (i32, !row, !row) -> ()
  llvm.return
}
