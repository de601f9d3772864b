// Every linalg spelling reaches the engine, and agrees with plain loops.
// RUN: %{check-each} %s --target arm-sme --require-engine --size 19 | FileCheck %s
// CHECK-COUNT-18: arm-sme uses

// -----
func.func @batch_reduce(%a: memref<3x9x?xf16>, %b: memref<3x?x11xf16>, %c: memref<9x11xf32>) {
  linalg.batch_reduce_matmul ins(%a, %b : memref<3x9x?xf16>, memref<3x?x11xf16>) outs(%c : memref<9x11xf32>)
  return
}

// -----
func.func @quantized(%a: tensor<?x21xi8>, %b: tensor<21x?xi8>, %za: i32, %zb: i32, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.quantized_matmul ins(%a, %b, %za, %zb : tensor<?x21xi8>, tensor<21x?xi8>, i32, i32)
                               outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// -----
func.func @quantized_batch(%a: memref<2x5x21xi8>, %b: memref<2x21x7xi8>, %c: memref<2x5x7xi32>) {
  %za = arith.constant -3 : i32
  %zb = arith.constant 117 : i32
  linalg.quantized_batch_matmul ins(%a, %b, %za, %zb : memref<2x5x21xi8>, memref<2x21x7xi8>, i32, i32) outs(%c : memref<2x5x7xi32>)
  return
}

// -----
func.func @unsigned(%a: memref<5x9xi8>, %b: memref<9x7xi8>, %c: memref<5x7xi32>) {
  linalg.matmul {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : memref<5x9xi8>, memref<9x7xi8>) outs(%c : memref<5x7xi32>)
  return
}

// -----
func.func @broadcast_lhs(%a: memref<9xf32>, %b: memref<9x7xf32>, %c: memref<5x7xf32>) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : memref<9xf32>, memref<9x7xf32>) outs(%c : memref<5x7xf32>)
  return
}

// -----
func.func @shared_weights(%a: memref<3x1x9xf32>, %b: memref<9x7xf32>, %c: memref<3x1x7xf32>) {
  linalg.batch_matmul indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>,
                                       affine_map<(b, m, n, k) -> (b, m, n)>]
      ins(%a, %b : memref<3x1x9xf32>, memref<9x7xf32>) outs(%c : memref<3x1x7xf32>)
  return
}

// -----
func.func @batch_mmt4d(%a: tensor<2x3x5x4x2xbf16>, %b: tensor<2x2x5x8x2xbf16>, %c: tensor<2x3x2x4x8xf32>) -> tensor<2x3x2x4x8xf32> {
  %r = linalg.batch_mmt4d ins(%a, %b : tensor<2x3x5x4x2xbf16>, tensor<2x2x5x8x2xbf16>) outs(%c : tensor<2x3x2x4x8xf32>) -> tensor<2x3x2x4x8xf32>
  return %r : tensor<2x3x2x4x8xf32>
}

// -----
func.func @convolution(%image: memref<2x9x8x5xf32>, %filter: memref<3x2x5x6xf32>, %out: memref<2x4x3x6xf32>) {
  linalg.conv_2d_nhwc_hwcf {strides = dense<2> : vector<2xi64>, dilations = dense<[1, 3]> : vector<2xi64>}
      ins(%image, %filter : memref<2x9x8x5xf32>, memref<3x2x5x6xf32>) outs(%out : memref<2x4x3x6xf32>)
  return
}

// -----
func.func @outer_product(%a: memref<5xf64>, %b: memref<?xf64>, %c: memref<5x?xf64>) {
  linalg.generic {indexing_maps = [affine_map<(m, n) -> (m)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
                  iterator_types = ["parallel", "parallel"]} ins(%a, %b : memref<5xf64>, memref<?xf64>) outs(%c : memref<5x?xf64>) {
  ^bb0(%x: f64, %y: f64, %sum: f64):
    %next = math.fma %x, %y, %sum : f64
    linalg.yield %next : f64
  }
  return
}

// -----
func.func @integers_as_floats(%a: memref<5x9xf32>, %b: memref<9x7xi8>, %c: memref<5x7xf32>) {
  linalg.matmul ins(%a, %b : memref<5x9xf32>, memref<9x7xi8>) outs(%c : memref<5x7xf32>)
  return
}

// -----
func.func @gram(%a: memref<7x9xf32>, %c: memref<7x7xf32>) {
  linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %a : memref<7x9xf32>, memref<7x9xf32>) outs(%c : memref<7x7xf32>)
  return
}

// -----
#maps = [affine_map<(k, n, m) -> (k, n)>, affine_map<(k, n, m) -> (m, k)>, affine_map<(k, n, m) -> (m, n)>]
func.func @subtracted_and_scaled(%a: memref<5x9xf32>, %b: memref<9x7xf32>, %alpha: f32, %c: memref<5x7xf32>) {
  linalg.generic {indexing_maps = #maps, iterator_types = ["reduction", "parallel", "parallel"]}
      ins(%b, %a : memref<9x7xf32>, memref<5x9xf32>) outs(%c : memref<5x7xf32>) {
  ^bb0(%y: f32, %x: f32, %sum: f32):
    %scaled = arith.mulf %alpha, %x : f32
    %product = arith.mulf %scaled, %y : f32
    %next = arith.subf %sum, %product : f32
    linalg.yield %next : f32
  }
  return
}

// -----
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
func.func @products_in_sixteen_bits(%a: memref<5x9xi8>, %b: memref<9x7xi8>, %c: memref<5x7xi32>) {
  linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<5x9xi8>, memref<9x7xi8>) outs(%c : memref<5x7xi32>) {
  ^bb0(%x: i8, %y: i8, %sum: i32):
    %x16 = arith.extui %x : i8 to i16
    %y16 = arith.extsi %y : i8 to i16
    %product = arith.muli %x16, %y16 : i16
    %wide = arith.extsi %product : i16 to i32
    %next = arith.addi %wide, %sum : i32
    linalg.yield %next : i32
  }
  return
}

// -----
func.func @extended_by_another_op(%a: tensor<5x9xi8>, %b: tensor<9x7xi8>, %c: tensor<5x7xi32>) -> tensor<5x7xi32> {
  %wide_a = arith.extui %a : tensor<5x9xi8> to tensor<5x9xi32>
  %wide_b = arith.extsi %b : tensor<9x7xi8> to tensor<9x7xi32>
  %r = linalg.matmul ins(%wide_a, %wide_b : tensor<5x9xi32>, tensor<9x7xi32>) outs(%c : tensor<5x7xi32>) -> tensor<5x7xi32>
  return %r : tensor<5x7xi32>
}

// -----
func.func @transposed_by_another_op(%a: tensor<5x9xf32>, %b: tensor<7x9xf32>, %c: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %empty = tensor.empty() : tensor<9x7xf32>
  %t = linalg.transpose ins(%b : tensor<7x9xf32>) outs(%empty : tensor<9x7xf32>) permutation = [1, 0]
  %r = linalg.matmul ins(%a, %t : tensor<5x9xf32>, tensor<9x7xf32>) outs(%c : tensor<5x7xf32>) -> tensor<5x7xf32>
  return %r : tensor<5x7xf32>
}

// -----
!any = memref<?x?xf32, strided<[?, ?], offset: ?>>
func.func @reversed_rows(%a: memref<6x9xf32>, %b: !any, %c: memref<6x?xf32>) {
  %reversed = memref.reinterpret_cast %a to offset: [45], sizes: [6, 9], strides: [-9, 1]
      : memref<6x9xf32> to memref<6x9xf32, strided<[-9, 1], offset: 45>>
  %c1 = arith.constant 1 : index
  %n = memref.dim %b, %c1 : !any
  %top = memref.subview %b[0, 0] [9, %n] [2, 1] : !any to memref<9x?xf32, strided<[?, ?], offset: ?>>
  linalg.matmul ins(%reversed, %top : memref<6x9xf32, strided<[-9, 1], offset: 45>>, memref<9x?xf32, strided<[?, ?], offset: ?>>)
                outs(%c : memref<6x?xf32>)
  return
}

// -----
func.func @tiles_of_tensors(%a: tensor<16x12xf32>, %b: tensor<12x8xf32>, %c: tensor<16x8xf32>) -> tensor<16x8xf32> {
  %r = scf.forall (%i) = (0) to (16) step (4) shared_outs(%out = %c) -> tensor<16x8xf32> {
    %rows = tensor.extract_slice %a[%i, 0] [4, 12] [1, 1] : tensor<16x12xf32> to tensor<4x12xf32>
    %sums = tensor.extract_slice %out[%i, 0] [4, 8] [1, 1] : tensor<16x8xf32> to tensor<4x8xf32>
    %tile = linalg.matmul ins(%rows, %b : tensor<4x12xf32>, tensor<12x8xf32>) outs(%sums : tensor<4x8xf32>) -> tensor<4x8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %out[%i, 0] [4, 8] [1, 1] : tensor<4x8xf32> into tensor<16x8xf32>
    }
  }
  return %r : tensor<16x8xf32>
}

// -----
func.func @transposed_copy_of_the_sum(%b: memref<5x5xf32>, %c: memref<5x5xf32>) {
  %t = memref.alloc() : memref<5x5xf32>
  linalg.transpose ins(%c : memref<5x5xf32>) outs(%t : memref<5x5xf32>) permutation = [1, 0]
  linalg.matmul ins(%t, %b : memref<5x5xf32>, memref<5x5xf32>) outs(%c : memref<5x5xf32>)
  memref.dealloc %t : memref<5x5xf32>
  return
}
