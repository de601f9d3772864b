// A constant factor is packed while compiling, in a layout that serves every vector length.
// RUN: matrix-opt %s -split-input-file --matrix-lower-contractions=target=ppc-mma | FileCheck %s
// RUN: %{check-each} %s --size 9 --target arm-sme --vector-length 128
// RUN: %{check-each} %s --size 9 --target arm-sme2 --vector-length 2048
// RUN: %{check-each} %s --size 9 --target ppc-mma
// RUN: %{check-each} %s --size 9 --target ppc-mma --triple powerpc64-unknown-linux-gnu
// RUN: %{check-each} %s --size 9 --target native

// -----
// Signed bytes become unsigned ones, four along K to a word.
// CHECK-NOT: memref<5x3xi8> = dense
// CHECK: memref.global "private" constant @matrix_weights : memref<128xi8> = dense<"0x81848700827B88FF83860900
func.func @right(%a: tensor<?x5xi8>, %c: tensor<?x3xi32>) -> tensor<?x3xi32> {
  %w = arith.constant dense<[[1, 2, 3], [4, -5, 6], [7, 8, -119], [-128, 127, -128], [13, 14, 15]]> : tensor<5x3xi8>
  %r = linalg.matmul ins(%a, %w : tensor<?x5xi8>, tensor<5x3xi8>) outs(%c : tensor<?x3xi32>) -> tensor<?x3xi32>
  return %r : tensor<?x3xi32>
}

// -----
// CHECK-LABEL: func.func @left_batched_and_widened
// CHECK: memref.get_global @matrix_weights
func.func @left_batched_and_widened(%b: tensor<2x3x?xf32>, %c: tensor<2x2x?xf32>) -> tensor<2x2x?xf32> {
  %w = arith.constant dense<[[[1.5, 2., 3.], [4., -5., 6.]], [[0.25, 8., 9.], [10., 11., -12.]]]> : tensor<2x2x3xf16>
  %r = linalg.batch_matmul ins(%w, %b : tensor<2x2x3xf16>, tensor<2x3x?xf32>) outs(%c : tensor<2x2x?xf32>) -> tensor<2x2x?xf32>
  return %r : tensor<2x2x?xf32>
}

// -----
// CHECK-LABEL: func.func @transposed_nibbles
// CHECK-NOT: linalg.transpose
// CHECK: memref.get_global @matrix_weights
func.func @transposed_nibbles(%a: tensor<?x9xi4>, %c: tensor<?x2xi32>) -> tensor<?x2xi32> {
  %w = arith.constant dense<[[1, 2, 3, 4, 5, 6, 7, -8, -7], [-6, -5, -4, -3, -2, -1, 0, 1, 2]]> : tensor<2x9xi4>
  %empty = tensor.empty() : tensor<9x2xi4>
  %t = linalg.transpose ins(%w : tensor<2x9xi4>) outs(%empty : tensor<9x2xi4>) permutation = [1, 0]
  %r = linalg.matmul ins(%a, %t : tensor<?x9xi4>, tensor<9x2xi4>) outs(%c : tensor<?x2xi32>) -> tensor<?x2xi32>
  return %r : tensor<?x2xi32>
}

// -----
// CHECK-LABEL: func.func @splat_of_several_panels
// CHECK: memref.get_global @matrix_weights
func.func @splat_of_several_panels(%a: tensor<?x70xf64>, %c: tensor<?x150xf64>) -> tensor<?x150xf64> {
  %w = arith.constant dense<1.25> : tensor<70x150xf64>
  %r = linalg.matmul ins(%a, %w : tensor<?x70xf64>, tensor<70x150xf64>) outs(%c : tensor<?x150xf64>) -> tensor<?x150xf64>
  return %r : tensor<?x150xf64>
}
