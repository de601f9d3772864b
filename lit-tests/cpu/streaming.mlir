// Streaming mode is entered once for a loop nest, and kernels that are the same are shared.
// RUN: matrix-opt %s --convert-vector-to-llvm=arm-sme | FileCheck %s --check-prefix=IR
// RUN: matrix-compile %s --target arm-sme --emit asm | FileCheck %s --implicit-check-not='smstart sm'
// RUN: matrix-run %s --target arm-sme --entry in_a_loop --check --require-engine
// RUN: matrix-run %s --target arm-sme --entry marked --check --require-engine

!square = memref<8x8xf32>

// IR-LABEL: func.func @in_a_loop
// IR-SAME: arm_locally_streaming, arm_new_za
// CHECK-LABEL: in_a_loop:
// CHECK: smstart sm
// CHECK: bl [[KERNEL:matrix_kernel[_0-9]*]]
func.func @in_a_loop(%a: !square, %b: !square, %c: !square) {
  affine.for %i = 0 to 3 {
    linalg.matmul ins(%a, %b : !square, !square) outs(%c : !square)
  }
  return
}

// IR-LABEL: func.func @marked
// IR-NEXT: arm_sme.intr.za.enable
// IR: call @matrix_kernel
// IR-NEXT: arm_sme.intr.za.disable
// IR-NEXT: return
// CHECK-LABEL: marked:
// CHECK: smstart sm
// CHECK: bl [[KERNEL]]
func.func @marked(%a: !square, %b: !square, %c: !square) attributes {arm_za} {
  linalg.matmul ins(%a, %b : !square, !square) outs(%c : !square)
  return
}

// IR: arm_sme.intr.zero
// IR: "arm_sme.intr.mopa"({{.*}}) <{tile_id = 0 : i32}>
// IR-NEXT: "arm_sme.intr.mopa"({{.*}}) <{tile_id = 1 : i32}>
// IR-NEXT: "arm_sme.intr.mopa"({{.*}}) <{tile_id = 2 : i32}>
// IR-NEXT: "arm_sme.intr.mopa"({{.*}}) <{tile_id = 3 : i32}>
