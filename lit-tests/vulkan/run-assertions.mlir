// No fusion drops an assertion, and none fires on an element that doesn't exist.
// Random data lies between -1 and 1, so it is never 0 and is sometimes negative.
// RUN: sed 's/PREDICATE/one/' %s > %t.holds.mlir
// RUN: sed 's/PREDICATE/ogt/' %s > %t.fails.mlir
// DEFINE: %{entry} =
// DEFINE: %{run} = matrix-run --target vulkan --size 37 --entry %{entry}
// DEFINE: %{both} = env MATRIX_VULKAN_VALIDATE=1 %{run} %t.holds.mlir --check && not %{run} %t.fails.mlir 2>&1 | FileCheck %s -DENTRY=%{entry}
// CHECK: error: @[[ENTRY]] failed: in [[ENTRY]] (cf.assert at {{.*}}fails.mlir:

// REDEFINE: %{entry} = contraction
// RUN: %{both}
// REDEFINE: %{entry} = epilogue
// RUN: %{both}
// REDEFINE: %{entry} = unused
// RUN: %{both}
// REDEFINE: %{entry} = running_sum
// RUN: %{both}

!matrix = tensor<?x?xf32>
#all = affine_map<(i, j) -> (i, j)>

func.func @contraction(%a: !matrix, %c: !matrix) -> !matrix {
  %zero = arith.constant 0.0 : f32
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]} ins(%a, %a : !matrix, !matrix) outs(%c : !matrix) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %ok = arith.cmpf PREDICATE, %x, %zero : f32
    cf.assert %ok, "in contraction"
    %product = arith.mulf %x, %y : f32
    %more = arith.addf %sum, %product : f32
    linalg.yield %more : f32
  } -> !matrix
  return %r : !matrix
}

func.func @epilogue(%a: !matrix, %c: !matrix) -> !matrix {
  %zero = arith.constant 0.0 : f32
  %m = linalg.matmul ins(%a, %a : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  %r = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%m : !matrix) {
  ^bb0(%x: f32):
    %ok = arith.cmpf PREDICATE, %x, %zero : f32
    cf.assert %ok, "in epilogue"
    linalg.yield %x : f32
  } -> !matrix
  return %r : !matrix
}

func.func @unused(%a: !matrix) {
  %zero = arith.constant 0.0 : f32
  %r = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%a : !matrix) {
  ^bb0(%x: f32):
    %ok = arith.cmpf PREDICATE, %x, %zero : f32
    cf.assert %ok, "in unused"
    linalg.yield %x : f32
  } -> !matrix
  return
}

// Only a whole row comes near 100, so the row cannot be summed in parts.
func.func @running_sum(%a: tensor<3x501xf32>, %c: tensor<3xf32>) -> tensor<3xf32> {
  %limit = arith.constant 100.0 : f32
  %r = linalg.generic {indexing_maps = [#all, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<3x501xf32>) outs(%c : tensor<3xf32>) {
  ^bb0(%x: f32, %sum: f32):
    %size = math.absf %x : f32
    %more = arith.addf %sum, %size : f32
    %ok = arith.cmpf PREDICATE, %limit, %more : f32
    cf.assert %ok, "in running_sum"
    linalg.yield %more : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}
