// A scale on each product moves to the sum, where the numbers allow it.
// RUN: %{check-each} %s --require-engine --size 37 --target arm-sme
// RUN: %{check-each} %s --require-engine --size 37 --target ppc-mma --l1-cache 256
// RUN: %{check-each} %s --require-engine --size 37 --target vulkan

#product = {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n)>,
                             affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}

// -----
func.func @floats(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %scales: memref<?xf32>, %c: memref<?x?xf32>) {
  linalg.generic #product ins(%a, %b, %scales : memref<?x?xf16>, memref<?x?xf16>, memref<?xf32>) outs(%c : memref<?x?xf32>) {
  ^bb0(%x: f16, %y: f16, %scale: f32, %sum: f32):
    %lhs = arith.extf %x : f16 to f32
    %rhs = arith.extf %y : f16 to f32
    %product = arith.mulf %lhs, %rhs : f32
    %scaled = arith.mulf %scale, %product fastmath<reassoc> : f32
    %next = arith.addf %sum, %scaled fastmath<fast> : f32
    linalg.yield %next : f32
  }
  return
}

// -----
func.func @subtracted_with_zero_points(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %zeros: tensor<?xi32>, %scale: i32, %c: tensor<?x?xi32>)
    -> tensor<?x?xi32> {
  %result = linalg.generic #product ins(%a, %b, %zeros : tensor<?x?xi8>, tensor<?x?xi8>, tensor<?xi32>) outs(%c : tensor<?x?xi32>) {
  ^bb0(%x: i8, %y: i8, %zero: i32, %sum: i32):
    %lhs = arith.extui %x : i8 to i32
    %wide = arith.extsi %y : i8 to i32
    %rhs = arith.subi %wide, %zero : i32
    %product = arith.muli %lhs, %rhs : i32
    %scaled = arith.muli %product, %scale : i32
    %next = arith.subi %sum, %scaled : i32
    linalg.yield %next : i32
  } -> tensor<?x?xi32>
  return %result : tensor<?x?xi32>
}
