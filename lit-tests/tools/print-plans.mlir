// RUN: matrix-compile %s --target x86 --cpu znver4 --emit mlir -o %t --print-plans 2>&1 | FileCheck %s --check-prefix=X86
// RUN: matrix-compile %s --target arm-sme2 --emit mlir -o %t --print-plans 2>&1 | FileCheck %s --check-prefix=SME
// RUN: matrix-compile %s --target vulkan --device nvidia --emit mlir -o %t --print-plans 2>&1 | FileCheck %s --check-prefix=VULKAN
// RUN: matrix-opt %s --matrix-lower-contractions="target=arm-sme2 print-plans" -o %t 2>&1 | FileCheck %s --check-prefix=PASS
// RUN: matrix-compile %s --target arm-sme2 --emit mlir -o %t 2>&1 | count 0

!x = tensor<256x64xf16>
!scores = tensor<256x256xf32>
!y = tensor<256x64xf32>

func.func @layer(%x: !x, %y: !y) -> !y {
  %w = arith.constant dense<3.0> : tensor<64x64xf16>
  // X86-DAG: [[@LINE+4]]:{{.*}} plan: GEMM: vector FMA (f32), tile 6x64, {{.*}} lhs packed by blocks, rhs kept as f16 and decoded by blocks
  // SME-DAG: [[@LINE+3]]:{{.*}} plan: GEMM: fmopa (f16), tile [8]x[8], {{.*}} lhs packed by blocks, rhs packed beforehand
  // VULKAN-DAG: [[@LINE+2]]:{{.*}} plan: staged GEMM: tile {{.*}} fragment 16x16x16
  // PASS: [[@LINE+1]]:{{.*}} plan: GEMM: fmopa (f16)
  %sums = linalg.matmul ins(%x, %w : !x, tensor<64x64xf16>) outs(%y : !y) -> !y
  // X86-DAG: [[@LINE+3]]:{{.*}} plan: row sweep: {{.*}} on 4x16 lanes, reduced across lanes
  // SME-DAG: [[@LINE+2]]:{{.*}} plan: row sweep: {{.*}} on 4x4 lanes, reduced across lanes
  // VULKAN-DAG: [[@LINE+1]]:{{.*}} plan: stream
  %weights = linalg.softmax dimension(1) ins(%sums : !y) outs(%y : !y) -> !y
  return %weights : !y
}

func.func @attend(%q: !x, %k: tensor<64x256xf16>, %v: !x) -> !y {
  %no_scores = arith.constant dense<0.0> : !scores
  %zeros = arith.constant dense<0.0> : !y
  %scores = linalg.matmul ins(%q, %k : !x, tensor<64x256xf16>) outs(%no_scores : !scores) -> !scores
  %weights = linalg.softmax dimension(1) ins(%scores : !scores) outs(%scores : !scores) -> !scores
  %halves = arith.truncf %weights : !scores to tensor<256x256xf16>
  // X86-DAG: [[@LINE+2]]:{{.*}} plan: attention: blocks of 64 queries
  // VULKAN-DAG: [[@LINE+1]]:{{.*}} plan: attention
  %y = linalg.matmul ins(%halves, %v : tensor<256x256xf16>, !x) outs(%zeros : !y) -> !y
  return %y : !y
}
