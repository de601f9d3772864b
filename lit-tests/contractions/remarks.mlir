// What no engine computes is right all the same, and says why it isn't on one.
// RUN: matrix-opt %s -split-input-file --matrix-lower-contractions=target=arm-sme -verify-diagnostics -o /dev/null
// RUN: %{check-each} %s --target arm-sme --size 37
// RUN: %{check-each} %s --target ppc-mma --size 37

// -----
// A matrix times a vector has kernels of its own, so it gets no remark.
func.func @matvec(%a: memref<?x?xf32>, %x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.matvec ins(%a, %x : memref<?x?xf32>, memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

// -----
func.func @vecmat(%x: memref<?xi8>, %a: memref<?x?xi8>, %y: memref<?xi32>) {
  linalg.vecmat ins(%x, %a : memref<?xi8>, memref<?x?xi8>) outs(%y : memref<?xi32>)
  return
}

// -----
func.func @dot(%x: memref<?xbf16>, %y: memref<?xbf16>, %sum: memref<f32>) {
  linalg.dot ins(%x, %y : memref<?xbf16>, memref<?xbf16>) outs(%sum : memref<f32>)
  return
}

// -----
func.func @words(%a: memref<?x?xi32>, %c: memref<?x?xi32>) {
  // expected-remark @+1 {{contraction does not use Arm SME: no instruction takes s32 × s32 → i32}}
  linalg.matmul ins(%a, %a : memref<?x?xi32>, memref<?x?xi32>) outs(%c : memref<?x?xi32>)
  return
}

// -----
func.func @odd_width(%a: vector<3x3xi8>, %c: vector<3x3xi32>) -> vector<3x3xi32> {
  %x = arith.trunci %a : vector<3x3xi8> to vector<3x3xi7>
  %z = arith.trunci %c : vector<3x3xi32> to vector<3x3xi19>
  // expected-remark @+1 {{no instruction takes i7 × i7 → i19}}
  %r = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                        iterator_types = ["parallel", "parallel", "reduction"]} %x, %x, %z : vector<3x3xi7>, vector<3x3xi7> into vector<3x3xi19>
  %wide = arith.extsi %r : vector<3x3xi19> to vector<3x3xi32>
  return %wide : vector<3x3xi32>
}

// -----
func.func @largest_product(%a: vector<3x3xi32>, %c: vector<3x3xi32>) -> vector<3x3xi32> {
  // expected-remark @+1 {{its terms are combined by arith.maxsi, not added}}
  %r = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                        iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<maxsi>}
      %a, %a, %c : vector<3x3xi32>, vector<3x3xi32> into vector<3x3xi32>
  return %r : vector<3x3xi32>
}

// -----
func.func @scaled_product(%a: memref<5x5xf32>, %b: memref<5x5xf32>, %alpha: f32, %c: memref<5x5xf32>) {
  // expected-remark @+1 {{each product is scaled, and its ops lack the fastmath<reassoc> to scale the sum instead}}
  linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<5x5xf32>, memref<5x5xf32>) outs(%c : memref<5x5xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %scaled = arith.mulf %product, %alpha : f32
    %next = arith.addf %sum, %scaled : f32
    linalg.yield %next : f32
  }
  return
}

// -----
func.func @three_factors(%a: memref<5x5xi32>, %b: memref<5x5xi32>, %w: memref<5xi32>, %c: memref<5x5xi32>) {
  // expected-remark @+1 {{its terms are not products of two operands}}
  linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (k)>,
                                   affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b, %w : memref<5x5xi32>, memref<5x5xi32>, memref<5xi32>) outs(%c : memref<5x5xi32>) {
  ^bb0(%x: i32, %y: i32, %weight: i32, %sum: i32):
    %product = arith.muli %x, %y : i32
    %weighted = arith.muli %product, %weight : i32
    %next = arith.addi %sum, %weighted : i32
    linalg.yield %next : i32
  }
  return
}

// -----
func.func @wrapping_products(%a: memref<5x5xi8>, %b: memref<5x5xi8>, %c: memref<5x5xi32>) {
  // expected-remark @+1 {{its products are rounded or wrapped in a narrower type than the sum}}
  linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                  iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<5x5xi8>, memref<5x5xi8>) outs(%c : memref<5x5xi32>) {
  ^bb0(%x: i8, %y: i8, %sum: i32):
    %product = arith.muli %x, %y : i8
    %wide = arith.extsi %product : i8 to i32
    %next = arith.addi %sum, %wide : i32
    linalg.yield %next : i32
  }
  return
}

// -----
func.func @scattered_mask(%x: vector<4xf32>, %z: vector<4x4xf32>, %mask: vector<4x4xi1>) -> vector<4x4xf32> {
  // expected-remark @+1 {{its terms are selected one by one}}
  %r = vector.mask %mask { vector.outerproduct %x, %x, %z : vector<4xf32>, vector<4xf32> } : vector<4x4xi1> -> vector<4x4xf32>
  return %r : vector<4x4xf32>
}

// -----
func.func @rows_share_memory(%a: memref<5x5xi8>, %c: memref<5xi32>) {
  %rows = memref.reinterpret_cast %c to offset: [0], sizes: [5, 5], strides: [0, 1] : memref<5xi32> to memref<5x5xi32, strided<[0, 1]>>
  // expected-remark @+1 {{its operands are not strided buffers under linear subscripts}}
  linalg.matmul ins(%a, %a : memref<5x5xi8>, memref<5x5xi8>) outs(%rows : memref<5x5xi32, strided<[0, 1]>>)
  return
}
