// A transform script is no part of the program, whether it lies beside the functions or in a module of its own.
// RUN: %{check-each} %s --target native | FileCheck %s
// RUN: %{check-each} %s --target vulkan | FileCheck %s
// CHECK-COUNT-2: matches the reference

!square = tensor<8x8xi32>

// -----

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.print %root : !transform.any_op
    transform.yield
  }
  func.func @square(%a: !square) -> !square {
    %b = linalg.matmul ins(%a, %a : !square, !square) outs(%a : !square) -> !square
    return %b : !square
  }
}

// -----

func.func @double(%a: !square) -> !square {
  %b = arith.addi %a, %a : !square
  return %b : !square
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %sums = transform.structured.match ops{["arith.addi"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
