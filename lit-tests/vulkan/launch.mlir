// Compiling for one machine and launching on another: profiles, plans and tuning.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: matrix-launch --write-profile device.json
// RUN: matrix-compile %s --target vulkan --device device.json --emit spirv -o k.spv
// RUN: spirv-val --target-env vulkan1.3 k.spv
// RUN: matrix-opt %s --convert-vector-to-coop-matrix | matrix-translate --serialize-spirv -o opt.spv
// RUN: spirv-val --target-env vulkan1.3 opt.spv

// RUN: matrix-compile %s --target vulkan --device device.json --emit candidates -o candidates
// RUN: not matrix-compile %s --target vulkan --emit candidates -o candidates 2>&1 | FileCheck %s --check-prefix=TAKEN
// TAKEN: needs -o with a new or empty folder

// RUN: matrix-launch k.json --bench | FileCheck %s --check-prefix=BENCH
// RUN: matrix-run %s --target vulkan --bench | FileCheck %s --check-prefix=BENCH
// BENCH: @matmul agrees with a plain shader
// BENCH: @matmul on {{.*}} ms (median of

// RUN: matrix-launch --tune candidates --write-profile tuned.json > tuning.txt
// RUN: cat tuning.txt tuned.json | FileCheck %s --check-prefix=TUNED
// TUNED: [1/{{[0-9]+}}] {{.*}} ms
// TUNED: best: [[#M:]]x[[#N:]]x[[#K:]]-
// TUNED: "size": [16, 8, 16]
// TUNED: "tile": [[[#M]], [[#N]], [[#K]]]
// RUN: matrix-run %s --target vulkan --device tuned.json --check

// RUN: matrix-compile %s --target vulkan --device amd --emit spirv -o amd.spv
// RUN: env MATRIX_VULKAN_DEVICE=llvmpipe not matrix-launch amd.json 2>&1 | FileCheck %s --check-prefix=UNSUITED
// UNSUITED: cannot run this: the kernel 'main' needs subgroups of 32, and the device's have 8. Compile for this device

func.func @matmul(%a: memref<16x16xf16>, %b: memref<16x8xf16>, %c: memref<16x8xf32>) {
  linalg.matmul ins(%a, %b : memref<16x16xf16>, memref<16x8xf16>) outs(%c : memref<16x8xf32>)
  return
}
