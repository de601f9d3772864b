// A function that needs ZA or streaming mode gets them without being marked.
// RUN: matrix-compile %s --target arm-sme --no-checks --emit mlir | FileCheck %s
// RUN: matrix-compile %s --target arm-sme --emit obj -o %t.o

// CHECK-LABEL: llvm.func @plain() attributes {llvm.emit_c_interface}
func.func @plain() {
  return
}

// CHECK-LABEL: llvm.func @scalable(
// CHECK-SAME: attributes {arm_locally_streaming, llvm.emit_c_interface}
// CHECK: llvm.func @_mlir_ciface_scalable(
// CHECK-SAME: attributes {llvm.emit_c_interface}
func.func @scalable(%m: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %x = vector.load %m[%c0] : memref<?xf32>, vector<[4]xf32>
  %y = call @doubled(%x) : (vector<[4]xf32>) -> vector<[4]xf32>
  vector.store %y, %m[%c0] : memref<?xf32>, vector<[4]xf32>
  return
}

// CHECK-LABEL: llvm.func internal @doubled(
// CHECK-SAME: attributes {arm_streaming,
func.func private @doubled(%x: vector<[4]xf32>) -> vector<[4]xf32> {
  %y = arith.addf %x, %x : vector<[4]xf32>
  return %y : vector<[4]xf32>
}

// CHECK-LABEL: llvm.func @tiles(
// CHECK-SAME: attributes {arm_locally_streaming, arm_new_za,
func.func @tiles(%m: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %tile = arm_sme.zero : vector<[4]x[4]xi32>
  arm_sme.tile_store %tile, %m[%c0, %c0] : memref<?x?xi32>, vector<[4]x[4]xi32>
  return
}

// Only the outermost function owns ZA.
// CHECK-LABEL: llvm.func internal @clear(
// CHECK-SAME: attributes {arm_inout_za, arm_locally_streaming,
func.func private @clear() {
  "arm_sme.intr.zero"() {tile_mask = 255 : i32} : () -> ()
  return
}

// CHECK-LABEL: llvm.func @outermost(
// CHECK-SAME: attributes {arm_locally_streaming, arm_new_za,
func.func @outermost() {
  "arm_sme.intr.zero"() {tile_mask = 1 : i32} : () -> ()
  call @clear() : () -> ()
  return
}

// The C wrapper of a function that shares ZA has none, so another function between them owns it.
// CHECK-LABEL: llvm.func @shared(
// CHECK: llvm.func @_mlir_ciface_shared() attributes {llvm.emit_c_interface}
// CHECK-NEXT: llvm.call @_mlir_ciface_shared.owner()
// CHECK: llvm.func internal @_mlir_ciface_shared.owner() attributes {arm_locally_streaming, arm_new_za,
func.func @shared() attributes {arm_inout_za, arm_streaming} {
  return
}
