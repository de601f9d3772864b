// A contraction in an arm_za function uses that function's ZA, and doesn't turn it off.
// RUN: matrix-opt %s --convert-vector-to-llvm=arm-sme | FileCheck %s --implicit-check-not=arm_new_za --implicit-check-not=za.disable
// RUN: matrix-opt %s --convert-vector-to-llvm=arm-sme --convert-scf-to-cf --convert-to-llvm --reconcile-unrealized-casts \
// RUN:   | matrix-translate --mlir-to-llvmir | llc -mtriple=aarch64-linux-gnu -mattr=+sme -verify-machineinstrs | FileCheck %s --check-prefix=ASM
// RUN: matrix-run %s --target arm-sme --require-engine --check

// CHECK: arm_sme.intr.za.enable
// CHECK: call
// CHECK: arm_sme.intr.za.disable
// CHECK: arm_sme.intr.mopa
// ASM: smstart za
// ASM: fmopa
func.func @product(%a: vector<4x3xf32>, %b: vector<3x5xf32>, %c: vector<4x5xf32>) -> vector<4x5xf32> attributes {arm_za} {
  %d = vector.contract {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } %a, %b, %c : vector<4x3xf32>, vector<3x5xf32> into vector<4x5xf32>
  return %d : vector<4x5xf32>
}
