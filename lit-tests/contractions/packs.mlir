// The reference lowers these as the targets do, so their values are checked here.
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

// RUN: matrix-run %s --target arm-sme --entry packed_for_mmt4d --require-engine | FileCheck %s --check-prefix=SAME
// SAME: {{^0$}}
func.func @packed_for_mmt4d(%a: tensor<10x7xi8>, %b: tensor<7x13xi8>, %c: tensor<10x13xi32>) -> i32 {
  %zero = arith.constant 0 : i32
  %none = arith.constant 0 : i8
  %empty_a = tensor.empty() : tensor<3x4x4x2xi8>
  %empty_b = tensor.empty() : tensor<2x4x8x2xi8>
  %empty_c = tensor.empty() : tensor<3x2x4x8xi32>
  %x = linalg.pack %a padding_value(%none : i8) inner_dims_pos = [0, 1] inner_tiles = [4, 2]
      into %empty_a : tensor<10x7xi8> -> tensor<3x4x4x2xi8>
  %y = linalg.pack %b padding_value(%none : i8) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [8, 2]
      into %empty_b : tensor<7x13xi8> -> tensor<2x4x8x2xi8>
  %z = linalg.pack %c padding_value(%zero : i32) inner_dims_pos = [0, 1] inner_tiles = [4, 8]
      into %empty_c : tensor<10x13xi32> -> tensor<3x2x4x8xi32>
  %tiles = linalg.mmt4d ins(%x, %y : tensor<3x4x4x2xi8>, tensor<2x4x8x2xi8>) outs(%z : tensor<3x2x4x8xi32>) -> tensor<3x2x4x8xi32>
  %r = linalg.unpack %tiles inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %c : tensor<3x2x4x8xi32> -> tensor<10x13xi32>
  %plain = linalg.matmul ins(%a, %b : tensor<10x7xi8>, tensor<7x13xi8>) outs(%c : tensor<10x13xi32>) -> tensor<10x13xi32>
  %differences = arith.xori %r, %plain : tensor<10x13xi32>
  %i = arith.constant 0 : index
  %lanes = vector.transfer_read %differences[%i, %i], %zero : tensor<10x13xi32>, vector<10x13xi32>
  %any = vector.multi_reduction <or>, %lanes, %zero [0, 1] : vector<10x13xi32> to i32
  return %any : i32
}

// With whole tiles, the one kernel reads and writes the plain tensors.
// RUN: matrix-run %s --target ppc-mma --entry whole_tiles --require-engine | FileCheck %s --check-prefix=SAME
// RUN: matrix-opt %s --matrix-lower-contractions=target=ppc-mma | FileCheck %s --check-prefix=WHOLE
// WHOLE-LABEL: func.func @through_tiles
// WHOLE-NOT: linalg.
// WHOLE: return
!a = tensor<12x8xi8>
!b = tensor<8x16xi8>
!c = tensor<12x16xi32>
func.func @through_tiles(%a: !a, %b: !b, %c: !c) -> !c {
  %empty_a = tensor.empty() : tensor<3x4x4x2xi8>
  %empty_b = tensor.empty() : tensor<2x4x8x2xi8>
  %empty_c = tensor.empty() : tensor<3x2x4x8xi32>
  %x = linalg.pack %a inner_dims_pos = [0, 1] inner_tiles = [4, 2] into %empty_a : !a -> tensor<3x4x4x2xi8>
  %y = linalg.pack %b outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [8, 2] into %empty_b : !b -> tensor<2x4x8x2xi8>
  %z = linalg.pack %c inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %empty_c : !c -> tensor<3x2x4x8xi32>
  %tiles = linalg.mmt4d ins(%x, %y : tensor<3x4x4x2xi8>, tensor<2x4x8x2xi8>) outs(%z : tensor<3x2x4x8xi32>) -> tensor<3x2x4x8xi32>
  %r = linalg.unpack %tiles inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %c : tensor<3x2x4x8xi32> -> !c
  return %r : !c
}

func.func @whole_tiles(%a: !a, %b: !b, %c: !c) -> i32 {
  %r = call @through_tiles(%a, %b, %c) : (!a, !b, !c) -> !c
  %plain = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
  %differences = arith.xori %r, %plain : !c
  %i = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %lanes = vector.transfer_read %differences[%i, %i], %zero : !c, vector<12x16xi32>
  %any = vector.multi_reduction <or>, %lanes, %zero [0, 1] : vector<12x16xi32> to i32
  return %any : i32
}
