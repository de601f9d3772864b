// On AVX-512, LLVM 22 turns a narrowing store with one lane of its mask set into a store of the wide element.
// The reference has the same back end, so the bytes past the mask are checked here.
// RUN: matrix-run %s --target native --entry requantised --check
// RUN: matrix-run %s --target native --entry one_lane | FileCheck %s --check-prefix=KEPT
// RUN: matrix-run %s --target native --entry one_lane -O 0 | FileCheck %s --check-prefix=KEPT
// KEPT: ( 7, 7, 7 )

// Whatever this CPU is, no such mask reaches the back end, and the AVX-512 kernel runs.
// RUN: matrix-compile %s --target x86 --cpu skylake-avx512 --emit llvm | grep 'call void @llvm.masked.store' | not grep 'i1 true'
// RUN: matrix-run %s --target x86 --cpu skylake-avx512 --entry requantised --check

// Kernels are safe from that under a stock LLVM too.
// RUN: matrix-opt %s --matrix-lower-contractions="target=native vector-unit=avx512" | FileCheck %s
// CHECK: llvm.inline_asm {{.*}} (i64) -> i64
// CHECK: llvm.intr.masked.store {{.*}} vector<16xi8>
func.func @requantised(%a: memref<8x7xi8>, %b: memref<7x17xi8>, %narrow: memref<8x17xi8>) {
  %zero = arith.constant 0 : i32
  %c = memref.alloc() : memref<8x17xi32>
  linalg.fill ins(%zero : i32) outs(%c : memref<8x17xi32>)
  linalg.matmul ins(%a, %b : memref<8x7xi8>, memref<7x17xi8>) outs(%c : memref<8x17xi32>)
  linalg.copy ins(%c : memref<8x17xi32>) outs(%narrow : memref<8x17xi8>)
  memref.dealloc %c : memref<8x17xi32>
  return
}

func.func @one_lane(%words: vector<16xi32>, %narrow: memref<16xi8>) -> vector<3xi8> {
  %first = arith.constant 0 : index
  %count = arith.constant 1 : index
  %sevens = arith.constant dense<7> : vector<16xi8>
  vector.store %sevens, %narrow[%first] : memref<16xi8>, vector<16xi8>
  %mask = vector.create_mask %count : vector<16xi1>
  %bytes = arith.trunci %words : vector<16xi32> to vector<16xi8>
  vector.maskedstore %narrow[%first], %mask, %bytes : memref<16xi8>, vector<16xi1>, vector<16xi8>
  %after = vector.load %narrow[%count] : memref<16xi8>, vector<3xi8>
  return %after : vector<3xi8>
}
