// A remainder is two loops, which must also work on the accumulators and at a tile's edge.
// RUN: env MATRIX_VULKAN_VALIDATE=1 matrix-run %s --target vulkan --require-engine --check
// RUN: matrix-opt %s --convert-vector-to-coop-matrix | FileCheck %s

// CHECK:     spirv.func
// CHECK-NOT: spirv.{{func|FRem}}

#all = affine_map<(m, n) -> (m, n)>

func.func @wrapped(%a: tensor<136x40xi8>, %b: tensor<40x136xi8>) -> tensor<136x136xf32> {
  %zero = arith.constant 0 : i32
  %period = arith.constant 0.3 : f32
  %sums = tensor.empty() : tensor<136x136xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%sums : tensor<136x136xi32>) -> tensor<136x136xi32>
  %c = linalg.matmul ins(%a, %b : tensor<136x40xi8>, tensor<40x136xi8>) outs(%zeros : tensor<136x136xi32>) -> tensor<136x136xi32>
  %empty = tensor.empty() : tensor<136x136xf32>
  %rests = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%c : tensor<136x136xi32>) outs(%empty : tensor<136x136xf32>) {
  ^bb0(%sum: i32, %unused: f32):
    %x = arith.sitofp %sum : i32 to f32
    %rest = arith.remf %x, %period : f32
    linalg.yield %rest : f32
  } -> tensor<136x136xf32>
  return %rests : tensor<136x136xf32>
}
