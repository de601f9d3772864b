// The reference spells these in the same way, so their values are checked here.
// RUN: matrix-run %s --target native | FileCheck %s

// CHECK: ( ( ( ( 1, 4 ), ( 2, 5 ) ), ( ( 7, -1 ), ( 8, -1 ) ) ), ( ( ( 3, 6 ), ( -1, -1 ) ), ( ( 9, -1 ), ( -1, -1 ) ) ) )
// CHECK: ( ( 1, 2, 3 ), ( 4, 5, 6 ), ( 7, 8, 9 ) )
func.func @main() -> (vector<2x2x2x2xi32>, vector<3x3xi32>) {
  %plain = arith.constant dense<[[1, 2, 3], [4, 5, 6], [7, 8, 9]]> : tensor<3x3xi32>
  %pad = arith.constant -1 : i32
  %tiles = tensor.empty() : tensor<2x2x2x2xi32>
  %packed = linalg.pack %plain padding_value(%pad : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 2]
      into %tiles : tensor<3x3xi32> -> tensor<2x2x2x2xi32>
  %square = tensor.empty() : tensor<3x3xi32>
  %back = linalg.unpack %packed outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, 2]
      into %square : tensor<2x2x2x2xi32> -> tensor<3x3xi32>
  %i = arith.constant 0 : index
  %first = vector.transfer_read %packed[%i, %i, %i, %i], %pad : tensor<2x2x2x2xi32>, vector<2x2x2x2xi32>
  %second = vector.transfer_read %back[%i, %i], %pad : tensor<3x3xi32>, vector<3x3xi32>
  return %first, %second : vector<2x2x2x2xi32>, vector<3x3xi32>
}
