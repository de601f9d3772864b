// relu(A * B), as a front end writes it. docs/walkthrough.md follows it down to assembly.
func.func @dense(%a: tensor<16x64xf32>, %b: tensor<64x32xf32>) -> tensor<16x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<16x32xf32>
  %sum = linalg.matmul ins(%a, %b : tensor<16x64xf32>, tensor<64x32xf32>) outs(%zeros : tensor<16x32xf32>) -> tensor<16x32xf32>
  %relu = arith.maximumf %sum, %zeros : tensor<16x32xf32>
  return %relu : tensor<16x32xf32>
}
