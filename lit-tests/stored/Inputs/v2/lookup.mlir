func.func @lookup(%rows: tensor<3x8xi32>) -> tensor<3x8xi32> {
  %table = arith.constant dense<[2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]> : tensor<12xi32>
  %signs = arith.constant dense<[1, -1, 1, -1, 1, -1, 1, -1]> : tensor<8xi32>
  %two = arith.constant 2 : i32
  %limit = arith.constant 24 : i32
  %primes = linalg.map ins(%rows : tensor<3x8xi32>) outs(%rows : tensor<3x8xi32>) (%row: i32, %old: i32) {
    %is_known = arith.cmpi ult, %row, %limit : i32
    cf.assert %is_known, "no such row"
    %half = arith.divui %row, %two : i32
    %i = arith.index_cast %half : i32 to index
    %j = linalg.index 1 : index
    %prime = tensor.extract %table[%i] : tensor<12xi32>
    %sign = tensor.extract %signs[%j] : tensor<8xi32>
    %signed = arith.muli %prime, %sign : i32
    linalg.yield %signed : i32
  }
  return %primes : tensor<3x8xi32>
}
