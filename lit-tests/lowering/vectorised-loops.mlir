// LLVM vectorises a plain element-wise loop, and gives the same bytes on every run.
// RUN: matrix-compile %s --target arm-sme --emit llvm | FileCheck %s
// RUN: matrix-compile %s --target ppc-mma --emit llvm | FileCheck %s
// RUN: matrix-compile %s --target native --emit llvm | FileCheck %s
// RUN: matrix-compile %s --target native --emit obj -o %t.o
// RUN: matrix-compile %s --target native --emit obj | diff - %t.o

// CHECK: fmul <{{[0-9]+}} x float>
func.func @square(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.mul ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%y : memref<?xf32>)
  return
}
