// Small cases of faults that the property test found.

// RUN: matrix-run %s --target arm-sme --entry unsigned_batches --require-engine | FileCheck %s --check-prefix=UNSIGNED
// UNSIGNED: 260100
func.func @unsigned_batches() -> i32 {
  %factors = arith.constant dense<255> : tensor<2x2x2xi8>
  %zeros = arith.constant dense<0> : tensor<2x2xi32>
  %sums = linalg.batch_reduce_matmul {cast = #linalg.type_fn<cast_unsigned>}
    ins(%factors, %factors : tensor<2x2x2xi8>, tensor<2x2x2xi8>) outs(%zeros : tensor<2x2xi32>) -> tensor<2x2xi32>
  %c0 = arith.constant 0 : index
  %first = tensor.extract %sums[%c0, %c0] : tensor<2x2xi32>
  return %first : i32
}

// RUN: matrix-run %s --target ppc-mma --entry nibbles --size 21 --check | FileCheck %s --check-prefix=NIBBLES
// NIBBLES: uses xvi4ger8pp
// NIBBLES: values are equal
func.func @nibbles(%a: memref<?x?xi4>, %b: memref<?x?xi4>, %c: memref<?x?xi32>) {
  linalg.matmul ins(%a, %b : memref<?x?xi4>, memref<?x?xi4>) outs(%c : memref<?x?xi32>)
  return
}

// The packed constant is read at an address that is known while compiling.
// RUN: matrix-run %s --target ppc-mma --entry constant_factor --check | FileCheck %s --check-prefix=CONSTANT
// CONSTANT: matches the reference
func.func @constant_factor(%a: tensor<8x1xf32>, %c: tensor<8x2xf32>) -> tensor<8x2xf32> {
  %b = arith.constant dense<[[1.5, -2.0]]> : tensor<1x2xf32>
  %sums = linalg.matmul ins(%a, %b : tensor<8x1xf32>, tensor<1x2xf32>) outs(%c : tensor<8x2xf32>) -> tensor<8x2xf32>
  return %sums : tensor<8x2xf32>
}
