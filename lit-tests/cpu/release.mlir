// A buffer is freed after its last use, and no sooner.
// RUN: matrix-opt %s --matrix-lower-contractions=target=native | FileCheck %s
// RUN: split-file %s %t
// RUN: env MALLOC_PERTURB_=165 matrix-run %t/chain.mlir --target native --check
// RUN: matrix-run %t/chain.mlir --target arm-sme --check --threads 2

//--- chain.mlir
!t = tensor<?x?xf32>
// CHECK-LABEL: func.func @chain
// CHECK: %[[FIRST:.*]] = memref.alloc
// CHECK: call @matrix_kernel
// CHECK: %[[SECOND:.*]] = memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: call @matrix_kernel
// CHECK-NOT: memref.dealloc
// CHECK: call @matrix_kernel
// CHECK-NEXT: memref.dealloc %[[SECOND]] :
// CHECK-NOT: memref.dealloc %[[FIRST]] :
// CHECK: call @matrix_kernel
// CHECK: memref.dealloc %[[FIRST]] :
func.func @chain(%x: !t, %w: !t, %c: !t) -> !t {
  %first = linalg.matmul ins(%x, %w : !t, !t) outs(%c : !t) -> !t
  %second = linalg.matmul ins(%first, %w : !t, !t) outs(%c : !t) -> !t
  %third = linalg.matmul ins(%second, %w : !t, !t) outs(%c : !t) -> !t
  %fourth = linalg.matmul ins(%third, %first : !t, !t) outs(%c : !t) -> !t
  return %fourth : !t
}

//--- escapes.mlir
// Another function may keep the address.
func.func private @keep(index)
func.func private @use_kept()

// CHECK-LABEL: func.func @escapes
// CHECK: call @use_kept
// CHECK-NEXT: memref.dealloc
func.func @escapes() {
  %buffer = memref.alloc() : memref<4xf32>
  %address = memref.extract_aligned_pointer_as_index %buffer : memref<4xf32> -> index
  call @keep(%address) : (index) -> ()
  call @use_kept() : () -> ()
  memref.dealloc %buffer : memref<4xf32>
  return
}
