// This function stays out of streaming mode, where LLVM has no masked load of fixed-size bf16 vectors.
// RUN: matrix-run %s --target arm-sme --size 7 --check --require-engine

!any = memref<?x?xbf16>

func.func @squares_beside_a_matmul(%a: !any, %b: !any, %c: memref<?x?xf32>) {
  %pad = arith.constant 0.0 : bf16
  affine.for %i = 0 to 3 {
    %row = vector.transfer_read %a[%i, %i], %pad : !any, vector<8xbf16>
    %squares = arith.mulf %row, %row : vector<8xbf16>
    vector.transfer_write %squares, %b[%i, %i] : vector<8xbf16>, !any
    linalg.matmul ins(%a, %b : !any, !any) outs(%c : memref<?x?xf32>)
  }
  return
}
