memref.global "private" constant @weights : memref<8x8xf16> = dense<[
    [-3.0, 2.0, 0.0, -2.0, 3.0, 1.0, -1.0, -3.0],
    [0.0, -2.0, 3.0, 1.0, -1.0, -3.0, 2.0, 0.0],
    [3.0, 1.0, -1.0, -3.0, 2.0, 0.0, -2.0, 3.0],
    [-1.0, -3.0, 2.0, 0.0, -2.0, 3.0, 1.0, -1.0],
    [2.0, 0.0, -2.0, 3.0, 1.0, -1.0, -3.0, 2.0],
    [-2.0, 3.0, 1.0, -1.0, -3.0, 2.0, 0.0, -2.0],
    [1.0, -1.0, -3.0, 2.0, 0.0, -2.0, 3.0, 1.0],
    [-3.0, 2.0, 0.0, -2.0, 3.0, 1.0, -1.0, -3.0]]>

func.func @layer(%x: memref<16x8xf16>, %y: memref<16x8xf32>) {
  %weights = memref.get_global @weights : memref<8x8xf16>
  linalg.matmul ins(%x, %weights : memref<16x8xf16>, memref<8x8xf16>) outs(%y : memref<16x8xf32>)
  return
}
