// Narrow inner dimensions share a tile. Tiny caches and odd sizes put the borders of tiles and blocks inside them.
// RUN: %{check-each} %s --require-engine --size 7 --target arm-sme --vector-length 128 --l1-cache 1024 --l2-cache 1024
// RUN: %{check-each} %s --require-engine --size 19 --target arm-sme2 --vector-length 2048
// RUN: %{check-each} %s --require-engine --size 7 --target ppc-mma --triple powerpc64-unknown-linux-gnu --l1-cache 512 --l2-cache 1024
// RUN: %{check-each} %s --require-engine --size 19 --target native --l1-cache 1024 --l2-cache 8192
// RUN: matrix-opt %s -split-input-file --matrix-lower-contractions=target=arm-sme | FileCheck %s

// -----
// CHECK-LABEL: func.func @tiles_8x8x1
// CHECK: llvm.intr.memcpy.inline{{.*}}len = 32
!factor = memref<?x?x8x1xf32>
func.func @tiles_8x8x1(%a: !factor, %b: !factor, %c: memref<?x?x8x8xf32>) {
  linalg.mmt4d ins(%a, %b : !factor, !factor) outs(%c : memref<?x?x8x8xf32>)
  return
}

// -----
func.func @tiles_3x5x3(%a: memref<?x?x3x3xi8>, %b: memref<?x?x5x3xi8>, %c: memref<?x?x3x5xi32>) {
  linalg.mmt4d ins(%a, %b : memref<?x?x3x3xi8>, memref<?x?x5x3xi8>) outs(%c : memref<?x?x3x5xi32>)
  return
}

// -----
!factor = memref<?x?x4x6xi4>
func.func @nibbles(%a: !factor, %b: !factor, %c: memref<?x?x4x4xi32>) {
  linalg.mmt4d ins(%a, %b : !factor, !factor) outs(%c : memref<?x?x4x4xi32>)
  return
}

// -----
// The image has seams and the result has none.
func.func @convolution(%image: memref<?x9x7x3xbf16>, %filter: memref<3x3x3x37xbf16>, %c: memref<?x7x5x37xf32>) {
  linalg.conv_2d_nhwc_hwcf ins(%image, %filter : memref<?x9x7x3xbf16>, memref<3x3x3x37xbf16>) outs(%c : memref<?x7x5x37xf32>)
  return
}

// -----
!sums = tensor<5x9x4x4xf64>
func.func @fused(%a: tensor<5x11x4x2xf64>, %b: tensor<9x11x4x2xf64>, %bias: tensor<9x4xf64>, %residual: !sums) -> !sums {
  %empty = tensor.empty() : !sums
  %start = linalg.broadcast ins(%bias : tensor<9x4xf64>) outs(%empty : !sums) dimensions = [0, 2]
  %sums = linalg.mmt4d ins(%a, %b : tensor<5x11x4x2xf64>, tensor<9x11x4x2xf64>) outs(%start : !sums) -> !sums
  %result = linalg.max ins(%sums, %residual : !sums, !sums) outs(%empty : !sums) -> !sums
  return %result : !sums
}
