// From C: weights packed once serve several calls, and the caller's own threads share the work.
// RUN: rm -rf %t && mkdir %t && split-file %s %t
// DEFINE: %{compile} = matrix-compile %t/layer.mlir --threads 2 --emit obj -o %t/layer.o --target
// DEFINE: %{link} = %S/Inputs/layer.c %t/layer.o -pthread -o %t/layer
// RUN: %{compile} arm-sme && %{cc-sme} %{link} && %{qemu-sme} %t/layer | FileCheck %s
// RUN: %{compile} arm-sme2 && %{cc-sme} %{link} && %{qemu-sme} %t/layer | FileCheck %s
// RUN: %{compile} ppc-mma && %{cc-mma} %{link} && %{qemu-mma} %t/layer | FileCheck %s
// RUN: %{compile} native && clang -O1 %{link} && %t/layer | FileCheck %s
// CHECK: 3 rows: 1 parts, 0 wrong
// CHECK: 333 rows: 3 parts, 0 wrong

// Without a pool of the caller's, the object runs the parts itself.
// RUN: clang -O1 -DNO_POOL %{link} && %t/layer | FileCheck %s --check-prefix=ALONE
// ALONE: 333 rows: 0 parts, 0 wrong

// RUN: matrix-opt %t/refused.mlir -split-input-file --matrix-lower-contractions=target=native -verify-diagnostics

// Weights of one shape are packed by one kernel.
// RUN: matrix-opt %t/twice.mlir --matrix-lower-contractions=target=ppc-mma | FileCheck %s --check-prefix=SHARED
// SHARED: func.func @twice_pack_1
// SHARED: call @[[KERNEL:matrix_kernel[_0-9]*]](
// SHARED: func.func @twice_pack_2
// SHARED: call @[[KERNEL]](

//--- twice.mlir
!m = memref<32x32xf32>
func.func @twice(%x: !m, %v: !m {matrix.packed}, %w: !m {matrix.packed}, %y: !m) {
  linalg.matmul ins(%x, %v : !m, !m) outs(%y : !m)
  linalg.matmul ins(%x, %w : !m, !m) outs(%y : !m)
  return
}

//--- layer.mlir
func.func @layer(%x: memref<?x131xi8>, %w: memref<301x131xi8> {matrix.packed}, %y: memref<?x301xi32>) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : memref<?x131xi8>, memref<301x131xi8>) outs(%y : memref<?x301xi32>)
  return
}

//--- refused.mlir
// expected-error @+1 {{argument 0 is marked 'matrix.packed', which needs a static shape and the default layout}}
func.func @dynamic(%w: memref<?x4xf32> {matrix.packed}) {
  return
}

// -----
func.func @loaded(%w: memref<f32> {matrix.packed}) -> f32 {
  // expected-error @+1 {{so it can only be a factor of contractions}}
  %x = memref.load %w[] : memref<f32>
  return %x : f32
}

// -----
// expected-error @+1 {{so it can only be a factor of contractions}}
func.func @summed_into(%a: memref<4x4xf32>, %w: memref<4x4xf32> {matrix.packed}) {
  linalg.matmul ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%w : memref<4x4xf32>)
  return
}

// -----
func.func @copied(%a: memref<4xf32>, %w: memref<4xf32> {matrix.packed}) {
  // expected-error @+1 {{so it can only be a factor of contractions}}
  linalg.copy ins(%w : memref<4xf32>) outs(%a : memref<4xf32>)
  return
}
