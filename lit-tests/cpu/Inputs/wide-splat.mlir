!y = tensor<8x65536xf32>
func.func @f(%x: tensor<8x512xf32>, %y: !y) -> !y {
  %w = arith.constant dense<0.5> : tensor<512x65536xf32>
  %z = linalg.matmul ins(%x, %w : tensor<8x512xf32>, tensor<512x65536xf32>) outs(%y : !y) -> !y
  return %z : !y
}
