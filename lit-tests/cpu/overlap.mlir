// Fusion is undone at run time where an argument that the epilogue writes overlaps a factor.
// RUN: matrix-run %s --target native --entry main | FileCheck %s
// RUN: matrix-run %s --target arm-sme --entry main --vector-length 128 | FileCheck %s

!square = memref<70x70xf32>

func.func @squared_twice(%a: !square, %sum: !square, %out: !square) attributes {passthrough = ["noinline"]} {
  linalg.matmul ins(%a, %a : !square, !square) outs(%sum : !square)
  linalg.add ins(%sum, %sum : !square, !square) outs(%out : !square)
  return
}

// CHECK: 142
func.func @main() {
  %one = arith.constant 1.0 : f32
  %last = arith.constant 69 : index
  %a = memref.alloc() : !square
  %sum = memref.alloc() : !square
  linalg.fill ins(%one : f32) outs(%a : !square)
  linalg.fill ins(%one : f32) outs(%sum : !square)
  func.call @squared_twice(%a, %sum, %a) : (!square, !square, !square) -> ()
  %corner = memref.load %a[%last, %last] : !square
  vector.print %corner : f32
  return
}
