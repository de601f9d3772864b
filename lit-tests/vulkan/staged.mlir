// RUN: matrix-opt %s --split-input-file --convert-vector-to-coop-matrix | FileCheck %s
// RUN: matrix-opt %s --split-input-file --convert-vector-to-coop-matrix=device=intel | FileCheck %s --check-prefix=INTEL

// Whole, aligned tiles need no checks: vector loads, padded slabs, and the epilogue on the accumulators.

// CHECK-LABEL: spirv.module Logical Vulkan requires {{.*}}CooperativeMatrixKHR
// CHECK-DAG:   @lhs_{{.*}} : !spirv.ptr<!spirv.array<1280 x vector<4xi32>>, Workgroup>
// CHECK-DAG:   @rhs_{{.*}} : !spirv.ptr<!spirv.array<1088 x vector<4xi32>>, Workgroup>
// CHECK-NOT:   @sums
// CHECK:       spirv.func @main
// CHECK:         spirv.ControlBarrier <Workgroup>
// CHECK:         spirv.mlir.loop
// CHECK-COUNT-8:   spirv.Load "StorageBuffer" %{{.*}} : vector<4xi32>
// CHECK-COUNT-32:  spirv.KHR.CooperativeMatrixMulAdd {{.*}}<16x16xf16, Subgroup, MatrixB> -> !spirv.coopmatrix<16x16xf32, Subgroup, MatrixAcc>
// CHECK-COUNT-8:   spirv.Store "Workgroup"
// CHECK:           spirv.ControlBarrier <Workgroup>
// CHECK-NOT:     "StorageBuffer"
// CHECK:         spirv.mlir.loop control(Unroll)
// CHECK-COUNT-16: spirv.KHR.CooperativeMatrixStore {{.*}} !spirv.ptr<f32, StorageBuffer>
// CHECK-NOT:   spirv.func
// CHECK:       spirv.ExecutionMode @main "LocalSize", 128, 1, 1

// INTEL: spirv.KHR.CooperativeMatrixMulAdd {{.*}}<8x16xf16, Subgroup, MatrixA>, !spirv.coopmatrix<16x16xf16, Subgroup, MatrixB>
// INTEL: "LocalSize", 256, 1, 1
func.func @dense(%a: tensor<4096x4096xf16>, %b: tensor<4096x4096xf16>, %bias: tensor<4096xf32>) -> tensor<4096x4096xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4096x4096xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  %c = linalg.matmul ins(%a, %b : tensor<4096x4096xf16>, tensor<4096x4096xf16>) outs(%zeros : tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  %d = linalg.generic {indexing_maps = [affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>], iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<4096xf32>) outs(%c : tensor<4096x4096xf32>) {
  ^bb0(%shift: f32, %x: f32):
    %y = arith.addf %x, %shift : f32
    %z = arith.maximumf %y, %zero : f32
    linalg.yield %z : f32
  } -> tensor<4096x4096xf32>
  return %d : tensor<4096x4096xf32>
}

// -----

// Signed integers are flagged, and identical contractions share one kernel.

// CHECK-LABEL: module attributes
// CHECK:       spirv.func @main
// CHECK:         spirv.KHR.CooperativeMatrixMulAdd {{.*}} <ASigned|BSigned|CSigned|ResultSigned> : !spirv.coopmatrix<16x32xsi8
// CHECK-NOT:   spirv.func
func.func @twice(%a: memref<16x32xi8>, %b: memref<32x16xi8>, %c: memref<16x16xi32>, %d: memref<16x16xi32>) {
  linalg.matmul ins(%a, %b : memref<16x32xi8>, memref<32x16xi8>) outs(%c : memref<16x16xi32>)
  linalg.matmul ins(%a, %b : memref<16x32xi8>, memref<32x16xi8>) outs(%d : memref<16x16xi32>)
  return
}
