// A transpose may span several tiles, and a program may choose its own vector length.
// RUN: matrix-run %s --target arm-sme | FileCheck %s

!block = vector<[4]x[8]xi32>
!flipped = vector<[8]x[4]xi32>
!buffer = memref<9x9xi32>

func.func private @setArmSVLBits(i32)

func.func private @show(%m: !buffer, %row: index) {
  %c0 = arith.constant 0 : index
  %values = vector.load %m[%row, %c0] : !buffer, vector<9xi32>
  vector.print %values : vector<9xi32>
  return
}

func.func private @of_a_read(%from: !buffer, %to: !buffer) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1 : i32
  %block = vector.transfer_read %from[%c0, %c0], %pad : !buffer, !block
  %flipped = vector.transpose %block, [1, 0] : !block to !flipped
  vector.transfer_write %flipped, %to[%c0, %c0] : !flipped, !buffer
  return
}

func.func private @masked(%from: !buffer, %to: !buffer, %rows: index, %columns: index) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0 : i32
  %mask = vector.create_mask %rows, %columns : vector<[4]x[8]xi1>
  %block = vector.transfer_read %from[%c0, %c0], %pad, %mask : !buffer, !block
  %flipped = vector.transpose %block, [1, 0] : !block to !flipped
  vector.transfer_write %flipped, %to[%c0, %c0] : !flipped, !buffer
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c6 = arith.constant 6 : index
  %c8 = arith.constant 8 : index
  %from = memref.alloca() : !buffer
  %to = memref.alloca() : !buffer
  affine.for %i = 0 to 9 {
    affine.for %j = 0 to 9 {
      %place = affine.apply affine_map<(i, j) -> (10 * i + j)>(%i, %j)
      %value = arith.index_cast %place : index to i32
      %untouched = arith.constant 99 : i32
      memref.store %value, %from[%i, %j] : !buffer
      memref.store %untouched, %to[%i, %j] : !buffer
    }
  }

  // CHECK: ( 6, 16, 26, 36, 99, 99, 99, 99, 99 )
  // CHECK-NEXT: ( 99, 99, 99, 99, 99, 99, 99, 99, 99 )
  %short = arith.constant 128 : i32
  call @setArmSVLBits(%short) : (i32) -> ()
  call @of_a_read(%from, %to) : (!buffer, !buffer) -> ()
  call @show(%to, %c6) : (!buffer, index) -> ()
  call @show(%to, %c8) : (!buffer, index) -> ()

  // CHECK-NEXT: ( 8, 18, 28, 38, 48, 58, 68, 78, 99 )
  %long = arith.constant 256 : i32
  call @setArmSVLBits(%long) : (i32) -> ()
  call @of_a_read(%from, %to) : (!buffer, !buffer) -> ()
  call @show(%to, %c8) : (!buffer, index) -> ()

  // CHECK-NEXT: ( 3, 13, 23, 0, 0, 0, 0, 0, 99 )
  // CHECK-NEXT: ( 0, 0, 0, 0, 0, 0, 0, 0, 99 )
  call @masked(%from, %to, %c3, %c6) : (!buffer, !buffer, index, index) -> ()
  call @show(%to, %c3) : (!buffer, index) -> ()
  call @show(%to, %c6) : (!buffer, index) -> ()
  return
}
