// A splat factor is packed as one panel, however wide it is.
// RUN: matrix-compile %S/Inputs/wide-splat.mlir --target native --emit obj -o %t.o
// RUN: %{python} -c "import os, sys; sys.exit(os.path.getsize(r'%t.o') > 1 << 20)"

// RUN: matrix-run %s --target native --size 1 --check | FileCheck %s
// RUN: matrix-run %s --target native --size 19 --check | FileCheck %s
// RUN: matrix-run %s --target arm-sme2 --size 19 --vector-length 256 --check | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --size 19 --check | FileCheck %s
// CHECK: matches the reference

!x = tensor<?x131xi8>
!y = tensor<?x1001xi32>
!columns = tensor<2x67x9xf32>
!rows = tensor<2x203x9xf32>
!row = tensor<1x523xf32>
func.func @main(%x: !x, %y: !y, %columns: !columns, %rows: !rows, %v: tensor<1x70xf32>, %row: !row) -> (!y, !rows, !row) {
  %right = arith.constant dense<-3> : tensor<131x1001xi8>
  %a = linalg.matmul ins(%x, %right : !x, tensor<131x1001xi8>) outs(%y : !y) -> !y
  %left = arith.constant dense<0.5> : tensor<2x203x67xf32>
  %b = linalg.batch_matmul ins(%left, %columns : tensor<2x203x67xf32>, !columns) outs(%rows : !rows) -> !rows
  %matrix = arith.constant dense<2.0> : tensor<70x523xf32>
  %c = linalg.matmul ins(%v, %matrix : tensor<1x70xf32>, tensor<70x523xf32>) outs(%row : !row) -> !row
  return %a, %b, %c : !y, !rows, !row
}
