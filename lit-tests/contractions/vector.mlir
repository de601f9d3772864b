// Every spelling on vectors reaches the engine, and leaves what surrounds it as it was.
// RUN: %{check-each} %s --target arm-sme --require-engine --size 11 | FileCheck %s
// CHECK-COUNT-18: arm-sme uses

#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}
!tile = vector<4x4xf32>
!square = memref<4x4xf32>
!any = memref<?x?xf32>

// -----
func.func @arguments_and_result(%a: vector<5x3xf16>, %b: vector<3x7xf16>, %c: vector<5x7xf32>) -> vector<5x7xf32> {
  %r = vector.contract #matmul %a, %b, %c : vector<5x3xf16>, vector<3x7xf16> into vector<5x7xf32>
  return %r : vector<5x7xf32>
}

// -----
func.func @result_overwrites_a_factor(%a: !square, %b: !square) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %zero = arith.constant dense<0.0> : !tile
  %x = vector.transfer_read %a[%c0, %c0], %pad : !square, !tile
  %y = vector.transfer_read %b[%c0, %c0], %pad : !square, !tile
  %r = vector.contract #matmul %x, %y, %zero : !tile, !tile into !tile
  vector.transfer_write %r, %a[%c0, %c0] : !tile, !square
  return
}

// -----
func.func @factor_changes_after_its_read(%a: !square, %b: !square, %c: !square) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %x = vector.transfer_read %a[%c0, %c0], %pad : !square, !tile
  %y = vector.transfer_read %b[%c0, %c0], %pad : !square, !tile
  %z = vector.transfer_read %c[%c0, %c0], %pad : !square, !tile
  vector.transfer_write %y, %a[%c0, %c0] : !tile, !square
  memref.store %pad, %c[%c0, %c0] : !square
  %r = vector.contract #matmul %x, %y, %z : !tile, !tile into !tile
  vector.transfer_write %r, %c[%c0, %c0] : !tile, !square
  return
}

// -----
func.func @old_sum_is_read_before_the_write(%a: !tile, %b: !tile, %c: !square) -> (f32, !tile) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %z = vector.transfer_read %c[%c0, %c0], %pad : !square, !tile
  %r = vector.contract #matmul %a, %b, %z : !tile, !tile into !tile
  %old = memref.load %c[%c0, %c0] : !square
  vector.transfer_write %r, %c[%c0, %c0] : !tile, !square
  %twice = arith.addf %r, %z : !tile
  return %old, %twice : f32, !tile
}

// -----
func.func @padding_that_counts(%a: !any, %b: !any, %c: memref<16x16xf32>) {
  %c0 = arith.constant 0 : index
  %two = arith.constant 2.0 : f32
  %x = vector.transfer_read %a[%c0, %c0], %two : !any, vector<16x16xf32>
  %y = vector.transfer_read %b[%c0, %c0], %two : !any, vector<16x16xf32>
  %z = vector.transfer_read %c[%c0, %c0], %two : memref<16x16xf32>, vector<16x16xf32>
  %r = vector.contract #matmul %x, %y, %z : vector<16x16xf32>, vector<16x16xf32> into vector<16x16xf32>
  vector.transfer_write %r, %c[%c0, %c0] : vector<16x16xf32>, memref<16x16xf32>
  return
}

// -----
func.func @tiled_by_hand(%a: !any, %b: !any, %c: !any) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %pad = arith.constant 0.0 : f32
  %size = memref.dim %a, %c0 : !any
  scf.for %m = %c0 to %size step %c4 {
    scf.for %n = %c0 to %size step %c4 {
      %z = vector.transfer_read %c[%m, %n], %pad : !any, !tile
      %r = scf.for %k = %c0 to %size step %c4 iter_args(%sum = %z) -> !tile {
        %x = vector.transfer_read %a[%m, %k], %pad : !any, !tile
        %y = vector.transfer_read %b[%k, %n], %pad : !any, !tile
        %next = vector.contract #matmul %x, %y, %sum : !tile, !tile into !tile
        scf.yield %next : !tile
      }
      vector.transfer_write %r, %c[%m, %n] : !tile, !any
    }
  }
  return
}

// -----
func.func @partial_sums_are_seen(%a: memref<4x12xf32>, %b: memref<12x4xf32>, %z: !tile, %log: memref<12x4xf32>) -> !tile {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %pad = arith.constant 0.0 : f32
  %r = scf.for %k = %c0 to %c12 step %c4 iter_args(%sum = %z) -> !tile {
    %x = vector.transfer_read %a[%c0, %k], %pad : memref<4x12xf32>, !tile
    %y = vector.transfer_read %b[%k, %c0], %pad : memref<12x4xf32>, !tile
    %next = vector.contract #matmul %x, %y, %sum : !tile, !tile into !tile
    vector.transfer_write %next, %log[%k, %c0] : !tile, memref<12x4xf32>
    scf.yield %next : !tile
  }
  return %r : !tile
}

// -----
func.func @two_sums_in_one_loop(%a: memref<8x13xf32>, %b: memref<13x4xf32>, %z: !tile) -> (!tile, !tile) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %c9 = arith.constant 9 : index
  %pad = arith.constant 0.0 : f32
  %r:2 = scf.for %k = %c1 to %c9 step %c6 iter_args(%upper = %z, %lower = %z) -> (!tile, !tile) {
    %x0 = vector.transfer_read %a[%c0, %k], %pad : memref<8x13xf32>, !tile
    %x1 = vector.transfer_read %a[%c4, %k], %pad : memref<8x13xf32>, !tile
    %y = vector.transfer_read %b[%k, %c0], %pad : memref<13x4xf32>, !tile
    %0 = vector.contract #matmul %x0, %y, %upper : !tile, !tile into !tile
    %1 = vector.contract #matmul %x1, %y, %lower : !tile, !tile into !tile
    scf.yield %0, %1 : !tile, !tile
  }
  return %r#0, %r#1 : !tile, !tile
}

// -----
func.func @outer_products(%a: vector<3x5xi8>, %b: vector<3x6xi8>) -> vector<5x6xi32> {
  %x = arith.extui %a : vector<3x5xi8> to vector<3x5xi32>
  %y = arith.extsi %b : vector<3x6xi8> to vector<3x6xi32>
  %x0 = vector.extract %x[0] : vector<5xi32> from vector<3x5xi32>
  %x1 = vector.extract %x[1] : vector<5xi32> from vector<3x5xi32>
  %x2 = vector.extract %x[2] : vector<5xi32> from vector<3x5xi32>
  %y0 = vector.extract %y[0] : vector<6xi32> from vector<3x6xi32>
  %y1 = vector.extract %y[1] : vector<6xi32> from vector<3x6xi32>
  %y2 = vector.extract %y[2] : vector<6xi32> from vector<3x6xi32>
  %0 = vector.outerproduct %x0, %y0 : vector<5xi32>, vector<6xi32>
  %1 = vector.outerproduct %x1, %y2, %0 : vector<5xi32>, vector<6xi32>
  %2 = vector.outerproduct %x2, %y1, %1 : vector<5xi32>, vector<6xi32>
  return %2 : vector<5x6xi32>
}

// -----
func.func @loop_of_outer_products(%a: memref<?x4xf32>, %b: memref<?x4xf32>, %z: !tile) -> !tile {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %depth = memref.dim %a, %c0 : memref<?x4xf32>
  %r = scf.for %k = %c0 to %depth step %c1 iter_args(%sum = %z) -> !tile {
    %x = vector.load %a[%k, %c0] : memref<?x4xf32>, vector<4xf32>
    %y = vector.load %b[%k, %c0] : memref<?x4xf32>, vector<4xf32>
    %next = vector.outerproduct %x, %y, %sum : vector<4xf32>, vector<4xf32>
    scf.yield %next : !tile
  }
  return %r : !tile
}

// -----
func.func @masked_outer_product(%x: vector<4xf32>, %y: vector<4xf32>, %z: !tile) -> !tile {
  %mask = vector.constant_mask [3, 2] : vector<4x4xi1>
  %r = vector.mask %mask { vector.outerproduct %x, %y, %z : vector<4xf32>, vector<4xf32> } : vector<4x4xi1> -> !tile
  return %r : !tile
}

// -----
func.func @masked_all_through(%a: !any, %b: !any, %c: !any) {
  %c0 = arith.constant 0 : index
  %m = arith.constant 7 : index
  %k = arith.constant 5 : index
  %n = memref.dim %c, %c0 : !any
  %nan = arith.constant 0x7FC00000 : f32
  %ma = vector.create_mask %m, %k : vector<8x8xi1>
  %mb = vector.create_mask %k, %n : vector<8x16xi1>
  %mc = vector.create_mask %m, %n : vector<8x16xi1>
  %all = vector.create_mask %m, %n, %k : vector<8x16x8xi1>
  %x = vector.mask %ma { vector.transfer_read %a[%c0, %c0], %nan : !any, vector<8x8xf32> } : vector<8x8xi1> -> vector<8x8xf32>
  %y = vector.transfer_read %b[%c0, %c0], %nan, %mb : !any, vector<8x16xf32>
  %z = vector.transfer_read %c[%c0, %c0], %nan, %mc : !any, vector<8x16xf32>
  %r = vector.mask %all { vector.contract #matmul %x, %y, %z : vector<8x8xf32>, vector<8x16xf32> into vector<8x16xf32> }
      : vector<8x16x8xi1> -> vector<8x16xf32>
  vector.transfer_write %r, %c[%c0, %c0], %mc : vector<8x16xf32>, !any
  return
}

// -----
#turned = affine_map<(i, j) -> (j, i)>
func.func @transposed_transfers(%a: memref<3x5xf32>, %b: memref<7x3xf32>, %bias: memref<7xf32>, %c: memref<7x5xf32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %zero = arith.constant dense<0.0> : vector<5x7xf32>
  %x = vector.transfer_read %a[%c0, %c0], %pad {permutation_map = #turned} : memref<3x5xf32>, vector<5x3xf32>
  %t = vector.transfer_read %b[%c0, %c0], %pad : memref<7x3xf32>, vector<7x3xf32>
  %y = vector.transpose %t, [1, 0] : vector<7x3xf32> to vector<3x7xf32>
  %row = vector.transfer_read %bias[%c0], %pad : memref<7xf32>, vector<7xf32>
  %z = vector.broadcast %row : vector<7xf32> to vector<5x7xf32>
  %r = vector.contract #matmul %x, %y, %z : vector<5x3xf32>, vector<3x7xf32> into vector<5x7xf32>
  %relu = arith.maximumf %r, %zero : vector<5x7xf32>
  vector.transfer_write %relu, %c[%c0, %c0] {permutation_map = #turned} : vector<5x7xf32>, memref<7x5xf32>
  return
}

// -----
func.func @on_tensors(%a: tensor<4x4xf32>, %c: tensor<6x6xf32>) -> tensor<6x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %pad = arith.constant 0.0 : f32
  %y = arith.constant dense<[[1., 2., 3., 4.], [0., 1., 0., 2.], [5., 0., 1., 0.], [7., 0., 0., 1.]]> : !tile
  %x = vector.transfer_read %a[%c0, %c0], %pad : tensor<4x4xf32>, !tile
  %z = vector.transfer_read %c[%c0, %c0], %pad : tensor<6x6xf32>, !tile
  %once = vector.contract #matmul %x, %y, %z : !tile, !tile into !tile
  %twice = vector.contract #matmul %once, %x, %once : !tile, !tile into !tile
  %r = vector.transfer_write %twice, %c[%c1, %c1] : !tile, tensor<6x6xf32>
  return %r : tensor<6x6xf32>
}

// -----
func.func @as_the_vectoriser_leaves_it(%a: memref<4x6xf32>, %b: memref<6x5xf32>, %c: memref<4x5xf32>) {
  %c0 = arith.constant 0 : index
  %pad = ub.poison : f32
  %x = vector.transfer_read %a[%c0, %c0], %pad {in_bounds = [true, true, true], permutation_map = affine_map<(m, k) -> (m, 0, k)>}
      : memref<4x6xf32>, vector<4x5x6xf32>
  %y = vector.transfer_read %b[%c0, %c0], %pad {in_bounds = [true, true, true], permutation_map = affine_map<(k, n) -> (0, n, k)>}
      : memref<6x5xf32>, vector<4x5x6xf32>
  %z = vector.transfer_read %c[%c0, %c0], %pad : memref<4x5xf32>, vector<4x5xf32>
  %products = arith.mulf %x, %y : vector<4x5x6xf32>
  %r = vector.multi_reduction <add>, %products, %z [2] : vector<4x5x6xf32> to vector<4x5xf32>
  vector.transfer_write %r, %c[%c0, %c0] : vector<4x5xf32>, memref<4x5xf32>
  return
}

// -----
func.func @memrefs_of_vectors(%first: !tile, %second: !tile, %c: !square) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.alloca() : memref<2xvector<4x4xf32>>
  memref.store %first, %a[%c0] : memref<2xvector<4x4xf32>>
  memref.store %second, %a[%c1] : memref<2xvector<4x4xf32>>
  %x = memref.load %a[%c0] : memref<2xvector<4x4xf32>>
  %y = memref.load %a[%c1] : memref<2xvector<4x4xf32>>
  %r = vector.contract #matmul %x, %y, %x : !tile, !tile into !tile
  vector.transfer_write %r, %c[%c0, %c0] : !tile, !square
  return
}
