// Both halves of a product, on SME's scalable vectors as on fixed ones.
// RUN: matrix-run %s --target arm-sme2 --check | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --check | FileCheck %s
// RUN: matrix-run %s --target native --check | FileCheck %s
// CHECK: matches the reference

!bytes = tensor<20x20xi8>
!words = tensor<20x20xi32>

func.func @main(%a: !bytes, %b: !bytes, %c: !words, %d: !words) -> !words {
  %product = linalg.matmul ins(%a, %b : !bytes, !bytes) outs(%c : !words) -> !words
  %empty = tensor.empty() : !words
  %result = linalg.map ins(%product, %d : !words, !words) outs(%empty : !words) (%x: i32, %y: i32, %old: i32) {
    %low, %signed = arith.mulsi_extended %x, %y : i32
    %again, %unsigned = arith.mului_extended %low, %x : i32
    %sum = arith.addi %signed, %unsigned : i32
    %mixed = arith.xori %sum, %again : i32
    linalg.yield %mixed : i32
  }
  return %result : !words
}
