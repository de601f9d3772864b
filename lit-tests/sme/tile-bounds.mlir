// A tile may reach past its memref, be masked as well, or be transposed on its way.
// RUN: matrix-run %s --target arm-sme --vector-length 128 | FileCheck %s
// RUN: matrix-run %s --target arm-sme --vector-length 1024 | FileCheck %s

// CHECK: ( ( 1, 2, 3, -1 ), ( 4, 5, 6, -1 ), ( -1, -1, -1, -1 ) )
// CHECK: ( ( 1, 4, -1, -1 ), ( 2, 5, -1, -1 ), ( -1, -1, -1, -1 ) )
// CHECK: ( ( 2, 5, 1, 1 ), ( 5, 17, 1, 1 ), ( 1, 1, 1, 1 ) )

!tile = vector<[4]x[4]xf32>

memref.global @source : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]>

func.func private @show(%m: memref<3x4xf32>) {
  %c0 = arith.constant 0 : index
  %all = vector.load %m[%c0, %c0] : memref<3x4xf32>, vector<3x4xf32>
  vector.print %all : vector<3x4xf32>
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant -1.0 : f32
  %source = memref.get_global @source : memref<2x3xf32>
  %result = memref.alloca() : memref<3x4xf32>

  %plain = vector.transfer_read %source[%c0, %c0], %pad : memref<2x3xf32>, !tile
  vector.transfer_write %plain, %result[%c0, %c0] : !tile, memref<3x4xf32>
  call @show(%result) : (memref<3x4xf32>) -> ()

  %mask = vector.create_mask %c3, %c2 : vector<[4]x[4]xi1>
  %flipped = vector.transfer_read %source[%c0, %c0], %pad, %mask {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<2x3xf32>, !tile
  vector.transfer_write %flipped, %result[%c0, %c0] : !tile, memref<3x4xf32>
  call @show(%result) : (memref<3x4xf32>) -> ()

  // The second step along K is masked off altogether.
  %rows = vector.transfer_read %result[%c0, %c0], %pad : memref<3x4xf32>, vector<2x[4]xf32>
  %ones = arith.constant dense<1.0> : !tile
  %first = vector.create_mask %c2, %c2, %c1 : vector<[4]x[4]x2xi1>
  %sum = vector.mask %first {
    vector.contract {
      indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } %rows, %rows, %ones : vector<2x[4]xf32>, vector<2x[4]xf32> into !tile
  } : vector<[4]x[4]x2xi1> -> !tile
  vector.transfer_write %sum, %result[%c0, %c0] : !tile, memref<3x4xf32>
  call @show(%result) : (memref<3x4xf32>) -> ()
  return
}
