// The way of upstream's tools: matrix-opt with the usual passes, matrix-translate, then llc.
// RUN: split-file %s %t
// DEFINE: %{rest} = --convert-scf-to-cf --finalize-memref-to-llvm --convert-arith-to-llvm --convert-index-to-llvm --convert-ub-to-llvm \
// DEFINE:   --convert-func-to-llvm --convert-cf-to-llvm --reconcile-unrealized-casts
// DEFINE: %{llc} = llc -verify-machineinstrs -filetype=obj -o %t/code.o

// RUN: sed s/arm_za,// %t/code.mlir | matrix-opt --convert-vector-to-llvm=ppc-mma %{rest} \
// RUN:   | matrix-translate --mlir-to-llvmir | %{llc} -mtriple=powerpc64le-linux-gnu -mcpu=pwr10
// RUN: %{cc-mma} %t/main.c %t/code.o -o %t/main && %{qemu-mma} %t/main | FileCheck %s

// A second run adds nothing. The object from llc lacks the SME support routines, so matrix-compile finishes this one.
// RUN: matrix-opt %t/code.mlir --convert-vector-to-llvm=arm-sme -o %t/once.mlir
// RUN: matrix-opt %t/once.mlir --convert-vector-to-llvm=arm-sme | grep -c intr.za | FileCheck %s --check-prefix=TOGGLES
// RUN: matrix-opt %t/once.mlir %{rest} | matrix-translate --mlir-to-llvmir | %{llc} -mtriple=aarch64-linux-gnu -mattr=+sme
// RUN: matrix-compile %t/once.mlir --target arm-sme --emit obj -o %t/code.o
// RUN: %{cc-sme} %t/main.c %t/code.o -o %t/main && %{qemu-sme} %t/main | FileCheck %s

// TOGGLES: {{^2$}}
// CHECK: 22 28 49 64

//--- code.mlir
func.func @product(%a: memref<2x?xf32>, %b: memref<?x2xf32>, %c: memref<2x2xf32>) attributes {arm_za, llvm.emit_c_interface} {
  linalg.matmul ins(%a, %b : memref<2x?xf32>, memref<?x2xf32>) outs(%c : memref<2x2xf32>)
  return
}

//--- main.c
#include <stdio.h>

typedef struct { float *allocated, *aligned; long offset, sizes[2], strides[2]; } Matrix;
void _mlir_ciface_product(Matrix *, Matrix *, Matrix *);

int main(void) {
  float x[] = {1, 2, 3, 4, 5, 6}, z[4] = {0};
  _mlir_ciface_product(&(Matrix){x, x, 0, {2, 3}, {3, 1}}, &(Matrix){x, x, 0, {3, 2}, {2, 1}}, &(Matrix){z, z, 0, {2, 2}, {2, 1}});
  printf("%g %g %g %g\n", z[0], z[1], z[2], z[3]);
}
