// The reference has no SME tiles, and says so.
// RUN: not matrix-run %s --target arm-sme --check 2>&1 | FileCheck %s

// CHECK: check-of-tiles.mlir:{{[0-9:]+}} error: this program can't be checked, since the reference runs on this CPU, which has no vector<[4]x[4]xf32>
func.func @fill(%out: memref<4x4xf32>) {
  %c0 = arith.constant 0 : index
  %ones = arith.constant dense<1.0> : vector<[4]x[4]xf32>
  vector.transfer_write %ones, %out[%c0, %c0] : vector<[4]x[4]xf32>, memref<4x4xf32>
  return
}
