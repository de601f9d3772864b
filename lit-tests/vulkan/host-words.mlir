// The host works out sizes from 64-bit arguments, which wrap and may be unsigned. The argument here is 5.
// RUN: matrix-run %s --target vulkan --size 5 --check | FileCheck %s
// CHECK: matches the reference: all 36 values are equal

func.func @main(%n: index) -> (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) {
  %odd = arith.constant -7046029254386353131 : i64
  %top = arith.constant 60 : i64
  %eleven = arith.constant 11 : i64
  %part = arith.constant 0x0800000000000000 : i64
  %minus_seven = arith.constant -7 : i64
  %word = arith.index_cast %n : index to i64
  %hash = arith.muli %word, %odd : i64
  %huge = arith.addi %word, %minus_seven : i64
  %0 = arith.shrui %huge, %top : i64
  %1 = arith.remui %huge, %eleven : i64
  %2 = arith.divui %hash, %part : i64
  %twice = arith.addi %part, %part : i64
  %3 = arith.ceildivui %huge, %twice : i64
  %a = func.call @ones(%0) : (i64) -> tensor<?xi32>
  %b = func.call @ones(%1) : (i64) -> tensor<?xi32>
  %c = func.call @ones(%2) : (i64) -> tensor<?xi32>
  %d = func.call @ones(%3) : (i64) -> tensor<?xi32>
  return %a, %b, %c, %d : tensor<?xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?xi32>
}

func.func private @ones(%count: i64) -> tensor<?xi32> {
  %one = arith.constant 1 : i32
  %size = arith.index_cast %count : i64 to index
  %empty = tensor.empty(%size) : tensor<?xi32>
  %ones = linalg.fill ins(%one : i32) outs(%empty : tensor<?xi32>) -> tensor<?xi32>
  return %ones : tensor<?xi32>
}
