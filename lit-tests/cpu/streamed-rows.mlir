// With AVX2's tiles, a vector times a matrix has one loop for whole tiles of whole blocks and one for the rest.
// Sums of small integers are exact, so they must give what plain loops do.
// RUN: rm -rf %t && mkdir %t
// RUN: matrix-opt %s --convert-linalg-to-loops -o %t/plain.mlir
// RUN: matrix-opt %s --matrix-lower-contractions="target=native vector-unit=avx2 l2-cache=512" -o %t/tiled.mlir
// DEFINE: %{size} =
// DEFINE: %{run} = matrix-run --target native --size %{size} --output-dir
// DEFINE: %{compare} = %{run} %t/plain %t/plain.mlir && %{run} %t/tiled %t/tiled.mlir && diff -r %t/plain %t/tiled

// Only the rest, only whole tiles, and both over several blocks of columns.
// REDEFINE: %{size} = 7
// RUN: %{compare}
// REDEFINE: %{size} = 64
// RUN: %{compare}
// REDEFINE: %{size} = 139
// RUN: %{compare}

// RUN: FileCheck %s < %t/tiled.mlir
// CHECK: vector.fma {{.*}} : vector<8xf32>

!row = memref<?xf32>
!floats = memref<?x?xf32>
func.func @main(%u: memref<?xi8>, %a: memref<?x?xi8>, %sums: memref<?xi32>, %x: !row, %m: !floats, %y: !row, %z: !row,
                %wide: memref<?x75xi8>, %ragged: memref<75xi32>) {
  linalg.vecmat ins(%u, %a : memref<?xi8>, memref<?x?xi8>) outs(%sums : memref<?xi32>)
  linalg.vecmat ins(%u, %wide : memref<?xi8>, memref<?x75xi8>) outs(%ragged : memref<75xi32>)
  linalg.copy ins(%u : memref<?xi8>) outs(%x : !row)
  linalg.copy ins(%a : memref<?x?xi8>) outs(%m : !floats)
  linalg.copy ins(%u : memref<?xi8>) outs(%y : !row)
  linalg.vecmat ins(%x, %m : !row, !floats) outs(%y : !row)
  %three = arith.constant 3.0 : f32
  linalg.fill ins(%three : f32) outs(%z : !row)
  linalg.vecmat ins(%x, %m : !row, !floats) outs(%z : !row)
  linalg.max ins(%z, %x : !row, !row) outs(%z : !row)
  return
}
