// Tiles as values run unmarked, at any vector length.
// RUN: matrix-run %s --target arm-sme --vector-length 128 -O0 | FileCheck %s
// RUN: matrix-run %s --target arm-sme --vector-length 512 | FileCheck %s
// RUN: matrix-opt %s --convert-vector-to-llvm=arm-sme | FileCheck %s --check-prefix=IR --implicit-check-not="]x["

// IR: arm_sme.intr.mopa

!row = vector<[4]xf32>
!tile = vector<[4]x[4]xf32>

func.func private @show(%row: !row) {
  %first = vector.scalable.extract %row[0] : vector<4xf32> from !row
  vector.print %first : vector<4xf32>
  return
}

func.func private @counting() -> !row {
  %lanes = vector.step : vector<[4]xindex>
  %words = arith.index_cast %lanes : vector<[4]xindex> to vector<[4]xi32>
  %floats = arith.sitofp %words : vector<[4]xi32> to !row
  return %floats : !row
}

// Rows 1 to 3 are those that LLVM reads through an unset register.
// CHECK: ( 0, 0, 0, 0 )
// CHECK-NEXT: ( 0, 1, 4, 9 )
// CHECK-NEXT: ( 0, 2, 8, 18 )
// CHECK-NEXT: ( 0, 3, 12, 27 )
func.func private @constant_slices(%x: !row, %squares: !row) {
  %tile = vector.outerproduct %x, %squares : !row, !row
  %r0 = vector.extract %tile[0] : !row from !tile
  %r1 = vector.extract %tile[1] : !row from !tile
  %r2 = vector.extract %tile[2] : !row from !tile
  %r3 = vector.extract %tile[3] : !row from !tile
  call @show(%r0) : (!row) -> ()
  call @show(%r1) : (!row) -> ()
  call @show(%r2) : (!row) -> ()
  call @show(%r3) : (!row) -> ()
  return
}

// The optimiser makes this index a constant.
// CHECK-NEXT: ( 0, 4, 8, 12 )
func.func private @transposed(%x: !row, %squares: !row, %index: index) {
  %tile = vector.outerproduct %x, %squares : !row, !row
  %flipped = vector.transpose %tile, [1, 0] : !tile to !tile
  %row = vector.extract %flipped[%index] : !row from !tile
  call @show(%row) : (!row) -> ()
  return
}

// CHECK-NEXT: ( 5, 7, 13, 5 )
// CHECK-NEXT: ( 5, 5, 5, 5 )
func.func private @masked(%x: !row, %squares: !row, %three: index) {
  %fives = arith.constant dense<5.0> : !tile
  %mask = vector.create_mask %three, %three : vector<[4]x[4]xi1>
  %tile = vector.mask %mask { vector.outerproduct %x, %squares, %fives : !row, !row } : vector<[4]x[4]xi1> -> !tile
  %r2 = vector.extract %tile[2] : !row from !tile
  %r3 = vector.extract %tile[3] : !row from !tile
  call @show(%r2) : (!row) -> ()
  call @show(%r3) : (!row) -> ()
  return
}

// Row 2 is 2·squares + 4·x.
// CHECK-NEXT: ( 0, 6, 16, 30 )
func.func private @contracted(%x: !row, %squares: !row) {
  %none = ub.poison : vector<2x[4]xf32>
  %a0 = vector.insert %x, %none[0] : !row into vector<2x[4]xf32>
  %a = vector.insert %squares, %a0[1] : !row into vector<2x[4]xf32>
  %b0 = vector.insert %squares, %none[0] : !row into vector<2x[4]xf32>
  %b = vector.insert %x, %b0[1] : !row into vector<2x[4]xf32>
  %zeros = arith.constant dense<0.0> : !tile
  %tile = vector.contract {
    indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } %a, %b, %zeros : vector<2x[4]xf32>, vector<2x[4]xf32> into !tile
  %row = vector.extract %tile[2] : !row from !tile
  call @show(%row) : (!row) -> ()
  return
}

// CHECK-NEXT: 6
func.func private @summed(%x: !row) {
  %four = arith.constant 4 : index
  %mask = vector.create_mask %four : vector<[4]xi1>
  %zeros = arith.constant dense<0.0> : !row
  %first = arith.select %mask, %x, %zeros : vector<[4]xi1>, !row
  %sum = vector.reduction <add>, %first : !row into f32
  vector.print %sum : f32
  return
}

func.func @main() {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %x = call @counting() : () -> !row
  %squares = arith.mulf %x, %x : !row
  call @constant_slices(%x, %squares) : (!row, !row) -> ()
  call @transposed(%x, %squares, %c2) : (!row, !row, index) -> ()
  call @masked(%x, %squares, %c3) : (!row, !row, index) -> ()
  call @contracted(%x, %squares) : (!row, !row) -> ()
  call @summed(%x) : (!row) -> ()
  return
}
