// A fill before and element-wise work after become part of the one kernel.
// RUN: matrix-opt %s -split-input-file --matrix-lower-contractions=target=ppc-mma \
// RUN:   | FileCheck %s --implicit-check-not=linalg.
// RUN: %{check-each} %s --target arm-sme --size 37 --vector-length 128 --l1-cache 256 --l2-cache 256
// RUN: %{check-each} %s --target arm-sme2 --size 37
// RUN: %{check-each} %s --target ppc-mma --size 37 --l1-cache 256 --l2-cache 256
// RUN: %{check-each} %s --target native --size 71 --l1-cache 512 --l2-cache 256

// -----
// CHECK-LABEL: func.func @bias_and_residual
// CHECK: memref.alloc
// CHECK-NOT: memref.alloc
// CHECK: call @matrix_kernel
// CHECK-NEXT: return
func.func @bias_and_residual(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %bias: tensor<?xf32>, %skip: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %a, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%size, %size) : tensor<?x?xf32>
  %start = linalg.broadcast ins(%bias : tensor<?xf32>) outs(%empty : tensor<?x?xf32>) dimensions = [0]
  %product = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
  %sum = linalg.add ins(%product, %skip : tensor<?x?xf32>, tensor<?x?xf32>) outs(%product : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %sum : tensor<?x?xf32>
}

// -----
// CHECK-LABEL: func.func @requantised
#all = affine_map<(m, n) -> (m, n)>
func.func @requantised(%a: tensor<21x35xi8>, %b: tensor<35x67xi8>, %per_row: tensor<21xi32>, %per_column: tensor<67xi8>) -> tensor<21x67xi8> {
  %start = arith.constant 1000 : i32
  %low = arith.constant -128 : i32
  %high = arith.constant 127 : i32
  %shift = arith.constant 15 : i32
  %wide = tensor.empty() : tensor<21x67xi32>
  %filled = linalg.fill ins(%start : i32) outs(%wide : tensor<21x67xi32>) -> tensor<21x67xi32>
  %product = linalg.matmul ins(%a, %b : tensor<21x35xi8>, tensor<35x67xi8>) outs(%filled : tensor<21x67xi32>) -> tensor<21x67xi32>
  %narrow = tensor.empty() : tensor<21x67xi8>
  %r = linalg.generic {indexing_maps = [#all, affine_map<(m, n) -> (m)>, affine_map<(m, n) -> (n)>, #all], iterator_types = ["parallel", "parallel"]}
      ins(%product, %per_row, %per_column : tensor<21x67xi32>, tensor<21xi32>, tensor<67xi8>) outs(%narrow : tensor<21x67xi8>) {
  ^bb0(%sum: i32, %offset: i32, %scale: i8, %unused: i8):
    %factor = arith.extsi %scale : i8 to i32
    %small = arith.shrsi %offset, %shift : i32
    %biased = arith.addi %sum, %small : i32
    %scaled = arith.muli %biased, %factor : i32
    %shifted = arith.shrsi %scaled, %shift : i32
    %above = arith.maxsi %shifted, %low : i32
    %within = arith.minsi %above, %high : i32
    %byte = arith.trunci %within : i32 to i8
    linalg.yield %byte : i8
  } -> tensor<21x67xi8>
  return %r : tensor<21x67xi8>
}

// -----
// Lanes past the edge hold zero, and must not be divided by.
// CHECK-LABEL: func.func @divided_into_a_transpose
#all = affine_map<(m, n) -> (m, n)>
func.func @divided_into_a_transpose(%a: tensor<9x6xi16>, %b: tensor<6x19xi16>, %c: tensor<9x19xi32>) -> tensor<19x9xi32> {
  %divisors = arith.constant dense<[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]> : tensor<19xi32>
  %product = linalg.matmul ins(%a, %b : tensor<9x6xi16>, tensor<6x19xi16>) outs(%c : tensor<9x19xi32>) -> tensor<9x19xi32>
  %empty = tensor.empty() : tensor<19x9xi32>
  %r = linalg.generic {indexing_maps = [#all, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (n, m)>], iterator_types = ["parallel", "parallel"]}
      ins(%product, %divisors : tensor<9x19xi32>, tensor<19xi32>) outs(%empty : tensor<19x9xi32>) {
  ^bb0(%sum: i32, %divisor: i32, %unused: i32):
    %quotient = arith.divsi %sum, %divisor : i32
    linalg.yield %quotient : i32
  } -> tensor<19x9xi32>
  return %r : tensor<19x9xi32>
}

// -----
// CHECK-LABEL: func.func @activated
func.func @activated(%a: tensor<?x?xf16>, %b: tensor<?x?xf16>, %c: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x?xbf16>) {
  %product = linalg.matmul ins(%a, %b : tensor<?x?xf16>, tensor<?x?xf16>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  %active = math.tanh %product : tensor<?x?xf32>
  %rounded = arith.truncf %active : tensor<?x?xf32> to tensor<?x?xbf16>
  return %product, %rounded : tensor<?x?xf32>, tensor<?x?xbf16>
}
