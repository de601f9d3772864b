// With dynamic batches and rows, a tile's first row comes from a division. If LLVM's strength reduction
// saw it, the loop along K could work out its rows' addresses again on each trip.
// RUN: matrix-compile %s --target x86 --cpu znver4 --emit llvm -o - | FileCheck %s

// CHECK:      %[[BATCH:.+]] = udiv i64 %{{.+}}, %
// CHECK-NEXT: freeze i64 %[[BATCH]]
// CHECK:      %[[TILE:.+]] = urem i64 %{{.+}}, %
// CHECK-NEXT: freeze i64 %[[TILE]]
func.func @dense(%x: tensor<?x?x1536xf32>, %y: tensor<?x?x384xf32>) -> tensor<?x?x384xf32> {
  %w = arith.constant dense<0.5> : tensor<1536x384xf32>
  %z = linalg.contract indexing_maps = [
      affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>, affine_map<(b, m, n, k) -> (b, m, n)>]
    ins(%x, %w : tensor<?x?x1536xf32>, tensor<1536x384xf32>) outs(%y : tensor<?x?x384xf32>) -> tensor<?x?x384xf32>
  return %z : tensor<?x?x384xf32>
}
