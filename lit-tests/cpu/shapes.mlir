// Each way of packing, on each engine, at sizes that leave ragged edges. Tiny caches force blocks.
// RUN: %{check-each} %s --require-engine --size 43 --target arm-sme --vector-length 128 --l1-cache 1024 --l2-cache 1024
// RUN: %{check-each} %s --require-engine --size 43 --target arm-sme --vector-length 512
// RUN: %{check-each} %s --require-engine --size 139 --target arm-sme --vector-length 2048
// RUN: %{check-each} %s --require-engine --size 139 --target arm-sme2 --vector-length 256 --l1-cache 8192 --l2-cache 1024
// RUN: %{check-each} %s --require-engine --size 43 --target ppc-mma --l1-cache 512 --l2-cache 1024
// RUN: %{check-each} %s --require-engine --size 43 --target ppc-mma --triple powerpc64-unknown-linux-gnu
// RUN: %{check-each} %s --require-engine --size 139 --target native --l1-cache 1024 --l2-cache 4096

#turned = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
#two_of_each = [affine_map<(b, m, x, n, y, k, z) -> (m, k, b, x, z)>, affine_map<(b, m, x, n, y, k, z) -> (b, k, n, z, y)>,
                affine_map<(b, m, x, n, y, k, z) -> (m, b, n, x, y)>]
#unsigned = #linalg.type_fn<cast_unsigned>

// -----
func.func @f32(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// -----
func.func @f16(%a: memref<?x?xf16>, %b: memref<?x?xf16>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf16>, memref<?x?xf16>) outs(%c : memref<?x?xf32>)
  return
}

// -----
func.func @s8(%a: memref<?x?xi8>, %b: memref<?x?xi8>, %c: memref<?x?xi32>) {
  linalg.matmul ins(%a, %b : memref<?x?xi8>, memref<?x?xi8>) outs(%c : memref<?x?xi32>)
  return
}

// -----
func.func @u16_turned(%a: memref<?x?xi16>, %b: memref<?x?xi16>, %c: memref<?x?xi32>) {
  linalg.contract indexing_maps = #turned {cast = #unsigned} ins(%a, %b : memref<?x?xi16>, memref<?x?xi16>) outs(%c : memref<?x?xi32>)
  return
}

// -----
func.func @s4(%a: memref<?x?xi4>, %b: memref<?x?xi4>, %c: memref<?x?xi32>) {
  linalg.matmul ins(%a, %b : memref<?x?xi4>, memref<?x?xi4>) outs(%c : memref<?x?xi32>)
  return
}

// -----
func.func @widened_to_f64(%a: memref<?x21xbf16>, %b: memref<37x?xf32>, %c: memref<21x37xf64>) {
  linalg.contract indexing_maps = #turned ins(%a, %b : memref<?x21xbf16>, memref<37x?xf32>) outs(%c : memref<21x37xf64>)
  return
}

// -----
!bytes = memref<?x?xi8, strided<[?, 3], offset: 5>>
!sums = memref<?x?xi16, strided<[?, 2], offset: 1>>
func.func @strided(%a: !bytes, %b: !bytes, %c: !sums) {
  linalg.matmul {cast = #unsigned} ins(%a, %b : !bytes, !bytes) outs(%c : !sums)
  return
}

// -----
func.func @two_of_each(%a: memref<2x3x2x9x?xbf16>, %b: memref<2x3x3x?x17xbf16>, %c: memref<2x2x3x9x17xf32>) {
  linalg.contract indexing_maps = #two_of_each ins(%a, %b : memref<2x3x2x9x?xbf16>, memref<2x3x3x?x17xbf16>) outs(%c : memref<2x2x3x9x17xf32>)
  return
}

// -----
func.func @empty(%a: memref<5x0xf32>, %b: memref<0x?xf32>, %c: memref<5x?xf32>, %none: memref<0x?xf32>) {
  %three = arith.constant 3.0 : f32
  linalg.fill ins(%three : f32) outs(%c : memref<5x?xf32>)
  linalg.matmul ins(%a, %b : memref<5x0xf32>, memref<0x?xf32>) outs(%c : memref<5x?xf32>)
  linalg.contract indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %c : memref<5x0xf32>, memref<5x?xf32>) outs(%none : memref<0x?xf32>)
  return
}
