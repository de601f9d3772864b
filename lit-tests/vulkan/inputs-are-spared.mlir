// A file that a tool names by itself never replaces one that it has read.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: matrix-launch --write-profile gpu.json && cp gpu.json kept && ln -s gpu.json link.json
// RUN: not matrix-compile %s --target vulkan --device gpu.json --emit spirv -o ./gpu.spv 2>&1 | FileCheck %s -DFILE=gpu.json
// RUN: not matrix-compile %s --target vulkan --device gpu.json --emit spirv -o link.spv 2>&1 | FileCheck %s -DFILE=link.json
// RUN: cmp gpu.json kept && not ls gpu.spv
// RUN: cp %s k.constants.bin
// RUN: not matrix-compile k.constants.bin --target vulkan --emit spirv -o k.spv 2>&1 | FileCheck %s -DFILE=k.constants.bin

// RUN: matrix-compile %s --target vulkan --device gpu.json --emit spirv -o k.spv
// RUN: matrix-launch k.json --output-dir out && cp out/arg0.npy kept
// RUN: not matrix-launch k.json --input out/arg0.npy --output-dir out 2>&1 | FileCheck %s -DFILE=arg0.npy
// RUN: not matrix-run %s --target native --input out/arg0.npy --output-dir out 2>&1 | FileCheck %s -DFILE=arg0.npy
// RUN: cmp out/arg0.npy kept
// CHECK: [[FILE]]: this input would be overwritten

// The name of a built-in profile is no file.
// RUN: cp gpu.json lavapipe.json && matrix-compile %s --target vulkan --device lavapipe --emit spirv -o lavapipe.spv

memref.global "private" constant @steps : memref<2xi32> = dense<[1, 2]>

func.func @f(%x: memref<2xi32>) {
  %steps = memref.get_global @steps : memref<2xi32>
  linalg.add ins(%x, %steps : memref<2xi32>, memref<2xi32>) outs(%x : memref<2xi32>)
  return
}
