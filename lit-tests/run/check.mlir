// The reference takes every spelling, and its bound holds where an epilogue cancels, saturates or narrows.
// RUN: matrix-run %s --target native --entry layer --size 50 --check | FileCheck %s
// RUN: matrix-run %s --target native --entry masked --check | FileCheck %s
// RUN: matrix-run %s --target arm-sme --entry masked --vector-length 128 --check --bench | FileCheck %s --check-prefixes=CHECK,SME
// SME: check.mlir:{{[0-9]+}}:{{[0-9]+}}: arm-sme uses {{.*}}mopa
// CHECK: matches the reference
// SME-NEXT: on QEMU {{.*}} (128-bit streaming vectors): {{.*}} ms {{.*}} This is the emulator's time

!matrix = tensor<?x?xf32>

func.func @layer(%a: !matrix, %b: !matrix, %c: !matrix, %narrow: tensor<?x?xf16>) -> (!matrix, tensor<?x?xf16>) {
  %product = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  %difference = arith.subf %product, %c : !matrix
  %shares = linalg.softmax dimension(1) ins(%difference : !matrix) outs(%c : !matrix) -> !matrix
  %squashed = math.erf %difference : !matrix
  %rounded = arith.truncf %squashed : !matrix to tensor<?x?xf16>
  return %shares, %rounded : !matrix, tensor<?x?xf16>
}

func.func @masked(%a: vector<2x5x7xbf16>, %b: vector<2x7x3xbf16>, %c: vector<2x5x3xf32>) -> vector<2x5x3xf32> {
  %mask = vector.constant_mask [2, 5, 3, 6] : vector<2x5x3x7xi1>
  %sums = vector.mask %mask {
    vector.contract {
      indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"]
    } %a, %b, %c : vector<2x5x7xbf16>, vector<2x7x3xbf16> into vector<2x5x3xf32>
  } : vector<2x5x3x7xi1> -> vector<2x5x3xf32>
  return %sums : vector<2x5x3xf32>
}

// RUN: matrix-run %s --target native --entry columns --size 9 --check | FileCheck %s
func.func @columns(%x: memref<3x?xf32>, %y: memref<3x?xf32>) {
  linalg.softmax dimension(0) ins(%x : memref<3x?xf32>) outs(%y : memref<3x?xf32>)
  return
}

// RUN: matrix-run %s --target native --entry rare_math --check | FileCheck %s
func.func @rare_math(%x: vector<4xf32>, %n: vector<4xi8>) -> (vector<4xf32>, vector<4xf32>, vector<4xi1>) {
  %power = math.fpowi %x, %n : vector<4xf32>, vector<4xi8>
  %sine, %cosine = math.sincos %x : vector<4xf32>
  %clamped = math.clampf %x to [%sine, %cosine] : vector<4xf32>
  %is_normal = math.isnormal %x : vector<4xf32>
  return %power, %clamped, %is_normal : vector<4xf32>, vector<4xf32>, vector<4xi1>
}
