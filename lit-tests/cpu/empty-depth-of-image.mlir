// The right factor is packed as a convolution's image, and a depth of 0 leaves the sums as they were.
// RUN: matrix-run %s --target x86 --cpu haswell --size 9 --check | FileCheck %s
// CHECK: matches the reference
func.func @f(%c: tensor<?x2x7x?xf64>) -> tensor<?x2x7x?xf64> {
  %first = arith.constant 0 : index
  %nine = arith.constant 9 : index
  %size = tensor.dim %c, %first : tensor<?x2x7x?xf64>
  %depth = arith.subi %size, %nine : index
  %left = tensor.empty(%size, %depth) : tensor<?x?x7xf64>
  %right = tensor.empty(%depth, %size) : tensor<?x7x2x?xf64>
  %d = linalg.contract indexing_maps = [affine_map<(m, x, k, y, b) -> (m, k, b)>,
      affine_map<(m, x, k, y, b) -> (k, b, y, x)>, affine_map<(m, x, k, y, b) -> (m, y, b, x)>]
    ins(%left, %right : tensor<?x?x7xf64>, tensor<?x7x2x?xf64>) outs(%c : tensor<?x2x7x?xf64>) -> tensor<?x2x7x?xf64>
  return %d : tensor<?x2x7x?xf64>
}
