// C += A * B, with half-precision factors and single-precision sums, which every engine has.
func.func @matmul(%a: memref<100x72xf16>, %b: memref<72x90xf16>, %c: memref<100x90xf32>) {
  linalg.matmul ins(%a, %b : memref<100x72xf16>, memref<72x90xf16>) outs(%c : memref<100x90xf32>)
  return
}
