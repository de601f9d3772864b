func.func @product(%a: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %c = linalg.matmul ins(%a, %a : tensor<?x?xi32>, tensor<?x?xi32>) outs(%a : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %c : tensor<?x?xi32>
}
