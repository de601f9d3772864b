// Bytecode keeps a resource's alignment, which the heap gives only by chance. One of these asks for a whole page.
// RUN: matrix-run %s --target native | FileCheck %s
// RUN: matrix-opt %s --emit-bytecode -o %t.mlirbc
// RUN: matrix-run %t.mlirbc --target ppc-mma | FileCheck %s
// RUN: matrix-opt %t.mlirbc | matrix-run --target native | FileCheck %s
// RUN: matrix-run %t.mlirbc --target native --check
// CHECK: {{^}}321{{$}}

func.func @main() -> i32 {
  %c0 = arith.constant 0 : index
  %a = arith.constant dense_resource<by_32> : tensor<1xi32>
  %b = arith.constant dense_resource<by_64> : tensor<1xi32>
  %c = arith.constant dense_resource<by_4096> : tensor<1xi32>
  %two = arith.addi %a, %b : tensor<1xi32>
  %three = arith.addi %two, %c : tensor<1xi32>
  %sum = tensor.extract %three[%c0] : tensor<1xi32>
  return %sum : i32
}

{-# dialect_resources: { builtin: { by_32: "0x2000000001000000", by_64: "0x4000000014000000", by_4096: "0x001000002C010000" } } #-}
