// Whatever is left reaches IR that stock mlir-translate accepts, on every CPU target.
// RUN: matrix-opt %s --matrix-lower-to-llvm="target=native" | mlir-translate --mlir-to-llvmir | FileCheck %s
// RUN: matrix-opt %s --matrix-lower-to-llvm="target=arm-sme" | mlir-translate --mlir-to-llvmir | FileCheck %s
// RUN: matrix-opt %s --matrix-lower-to-llvm="target=ppc-mma" | mlir-translate --mlir-to-llvmir | FileCheck %s

// CHECK-NOT: memrefCopy
// CHECK-LABEL: define {{.*}} @tensors(
// CHECK-LABEL: define void @_mlir_ciface_tensors(
func.func @tensors(%a: tensor<?x?xbf16>, %b: tensor<?x?xbf16>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<?x?xbf16>, tensor<?x?xbf16>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = math.erf %0 : tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// CHECK-LABEL: define internal void @strided_copy(
func.func private @strided_copy(%from: memref<4x4xf32, strided<[?, ?]>>, %to: memref<4x4xf32>) {
  memref.copy %from, %to : memref<4x4xf32, strided<[?, ?]>> to memref<4x4xf32>
  return
}

// CHECK-LABEL: define void @vectors_in_a_loop(
// CHECK: alloca
// CHECK: br label
// CHECK-NOT: alloca
// CHECK: ret void
func.func @vectors_in_a_loop(%a: memref<?x?xf16>, %c: memref<?x?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %half = arith.constant 0.0 : f16
  %zero = arith.constant dense<0.0> : vector<4x4xf32>
  scf.for %i = %c0 to %n step %c4 {
    %x = vector.transfer_read %a[%i, %c0], %half : memref<?x?xf16>, vector<4x4xf16>
    %y = vector.contract {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } %x, %x, %zero : vector<4x4xf16>, vector<4x4xf16> into vector<4x4xf32>
    vector.transfer_write %y, %c[%i, %c0] : vector<4x4xf32>, memref<?x?xf32>
  }
  return
}

// CHECK-LABEL: define void @nibbles(
// CHECK: load <8 x i8>
// CHECK: store <8 x i8>
func.func @nibbles(%m: memref<8xi4>) {
  %c0 = arith.constant 0 : index
  %x = vector.load %m[%c0] : memref<8xi4>, vector<8xi4>
  %y = arith.muli %x, %x : vector<8xi4>
  vector.store %y, %m[%c0] : memref<8xi4>, vector<8xi4>
  return
}
