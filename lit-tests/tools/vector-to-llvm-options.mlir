// Without an engine's option the output is upstream's, however the options are spelled.
// RUN: mlir-opt %s --convert-vector-to-llvm > %t.plain
// RUN: matrix-opt %s --convert-vector-to-llvm | diff - %t.plain
// RUN: matrix-opt %s -convert-vector-to-llvm="ppc-mma=false" | diff - %t.plain

// DEFINE: %{others} = reassociate-fp-reductions force-32bit-vector-indices=0 use-vector-alignment enable-arm-i8mm enable-arm-bf16 \
// DEFINE:   vector-contract-lowering=outerproduct vector-transpose-lowering=shuffle1d
// RUN: mlir-opt %s --convert-vector-to-llvm="enable-arm-neon enable-arm-sve enable-amx enable-x86vector %{others}" > %t.all
// RUN: not diff %t.plain %t.all > /dev/null
// RUN: matrix-opt %s --convert-vector-to-llvm="arm-neon arm-sve amx x86vector %{others}" | diff - %t.all
// RUN: matrix-opt %s --pass-pipeline="builtin.module(func.func(convert-vector-to-llvm{enable-arm-neon arm-sve=1 enable-amx=true x86vector %{others}}))" | diff - %t.all

// RUN: matrix-opt %s --pass-pipeline="builtin.module(convert-vector-to-llvm{enable-ppc-mma reassociate-fp-reductions})" | FileCheck %s --check-prefix=MMA
// RUN: matrix-opt %s --pass-pipeline="builtin.module(convert-vector-to-llvm{arm-sme require-engine})" | FileCheck %s --check-prefix=SME
// MMA: reassoc
// MMA: ppc_mma.xvf32ger
// SME: arm_sme.intr.mopa

// RUN: not matrix-opt %s --convert-vector-to-llvm=arm-smee 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not matrix-opt %s --convert-vector-to-llvm="arm-sme ppc-mma" 2>&1 | FileCheck %s --check-prefix=BOTH
// RUN: not matrix-opt %s --convert-vector-to-llvm="vector-contract-lowering=magic" 2>&1 | FileCheck %s --check-prefix=VALUE
// UNKNOWN: no such option 'arm-smee'
// BOTH: arm-sme and ppc-mma are different machines
// VALUE: magic

func.func @reduce(%m: memref<?xf32>, %i: index) -> f32 {
  %zero = arith.constant 0.0 : f32
  %x = vector.transfer_read %m[%i], %zero : memref<?xf32>, vector<8xf32>
  %sum = vector.reduction <add>, %x : vector<8xf32> into f32
  return %sum : f32
}

func.func @contract(%a: vector<2x3xf32>, %b: vector<3x2xf32>, %c: vector<2x2xf32>) -> vector<2x2xf32> {
  %d = vector.contract {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } %a, %b, %c : vector<2x3xf32>, vector<3x2xf32> into vector<2x2xf32>
  return %d : vector<2x2xf32>
}
