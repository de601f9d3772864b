// RUN: matrix-run %s --target vulkan --factors f16 --require-engine --entry convolve --check | FileCheck %s
// RUN: matrix-run %s --target vulkan --factors f16 --require-engine --entry in_place --size 24 --check | FileCheck %s
// CHECK: uses OpCooperativeMatrixMulAddKHR 8x8x8 f16 x f16 -> f32
// CHECK: matches the reference

// RUN: matrix-compile %s --target vulkan --device ampere --factors bf16 --require-engine | FileCheck %s --check-prefix=BF16
// BF16: OpCapability BFloat16CooperativeMatrixKHR

// RUN: not matrix-compile %s --target vulkan --require-engine 2>&1 | FileCheck %s --check-prefix=UNASKED
// UNASKED: no instruction takes f32 × f32 → f32

// RUN: not matrix-compile %s --target native --factors f16 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: the target native takes no type for factors

func.func @convolve(%image: tensor<1x8x13x13xf32>, %filters: tensor<16x8x3x3xf32>, %start: tensor<1x16x6x6xf32>) -> tensor<1x16x6x6xf32> {
  %sums = linalg.conv_2d_nchw_fchw {strides = dense<2> : vector<2xi64>}
      ins(%image, %filters : tensor<1x8x13x13xf32>, tensor<16x8x3x3xf32>) outs(%start : tensor<1x16x6x6xf32>) -> tensor<1x16x6x6xf32>
  return %sums : tensor<1x16x6x6xf32>
}

func.func @in_place(%a: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %a : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}
