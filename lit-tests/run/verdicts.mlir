// What --check says when it agrees, when it can't tell, and when it doesn't agree.

// RUN: matrix-run %s --target native --entry gated --check | FileCheck %s --check-prefix=MATCH
// RUN: sed '/^}/q' %s | matrix-run --target vulkan --check --factors f16 | FileCheck %s --check-prefix=MATCH
// MATCH: matches the reference
!square = tensor<48x48xf32>
func.func @gated(%a: !square, %b: !square, %c: !square) -> !square {
  %first = linalg.matmul ins(%a, %b : !square, !square) outs(%c : !square) -> !square
  %power = math.exp %first : !square
  %ones = arith.constant dense<1.0> : !square
  %total = arith.addf %power, %ones : !square
  %gate = arith.divf %power, %total : !square
  %least = arith.minimumf %gate, %c : !square
  %second = linalg.matmul ins(%least, %b : !square, !square) outs(%c : !square) -> !square
  return %second : !square
}

// The rounding errors of a sum are all that is left of it here.
// RUN: matrix-run %s --target native --entry magnified --check | FileCheck %s --check-prefix=UNSURE --implicit-check-not=matches
// UNSURE: cannot tell on these arguments
// UNSURE-NEXT: agrees with the reference on small whole numbers
func.func @magnified(%a: !square, %b: !square, %c: !square) -> !square {
  %sums = linalg.matmul ins(%a, %b : !square, !square) outs(%c : !square) -> !square
  %zeros = arith.constant dense<0.0> : !square
  %products = linalg.matmul ins(%a, %b : !square, !square) outs(%zeros : !square) -> !square
  %again = arith.addf %products, %c : !square
  %errors = arith.subf %sums, %again : !square
  return %errors : !square
}

// The reference keeps a mask that upstream's folds drop, and the digits that upstream's expm1 loses.
// RUN: matrix-run %s --target native --entry exact --size 3 | FileCheck %s --check-prefix=VALUES
// RUN: matrix-run %s --target native --entry exact --size 3 --check | FileCheck %s --check-prefix=MATCH
// VALUES: ( 1, 2, 3, 9 )
// VALUES-NEXT: {{^}}0.000000000001{{$}}
func.func @exact(%count: index) -> (vector<4xi32>, f32) {
  %c0 = arith.constant 0 : index
  %nine = arith.constant 9 : i32
  %numbers = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %mask = vector.create_mask %count : vector<4xi1>
  %first = vector.transfer_read %numbers[%c0], %nine, %mask {in_bounds = [true]} : tensor<4xi32>, vector<4xi32>
  %empty = tensor.empty() : tensor<4xi32>
  %copy = vector.transfer_write %first, %empty[%c0] {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
  %all = vector.transfer_read %copy[%c0], %nine {in_bounds = [true]} : tensor<4xi32>, vector<4xi32>
  %is_some = arith.cmpi ne, %count, %c0 : index
  %one = arith.uitofp %is_some : i1 to f32
  %scale = arith.constant 1.0e-12 : f32
  %tiny = arith.mulf %one, %scale : f32
  %growth = math.expm1 %tiny : f32
  return %all, %growth : vector<4xi32>, f32
}

// No two runs agree on the time. The result is saved all the same.
// RUN: rm -rf %t && tail -n 5 %s | not matrix-run --target native --check --output-dir %t 2>&1 | FileCheck %s --check-prefix=WRONG
// RUN: ls %t/result0.npy
// WRONG: error: result 0 of @now differs from the reference: 1 of 1 values
func.func private @rtclock() -> f64
func.func @now() -> f64 {
  %time = call @rtclock() : () -> f64
  return %time : f64
}
