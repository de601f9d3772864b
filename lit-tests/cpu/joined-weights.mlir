// Weights with narrow inner dimensions give the same sums whether they are packed ahead or on the way.
// RUN: rm -rf %t && mkdir %t
// RUN: %{python} -c "import sys; print(open(sys.argv[1]).read().replace('BYTES', bytes(i * 37 % 251 for i in range(1155)).hex()))" %s > %t/in.mlir
// DEFINE: %{target} =
// DEFINE: %{run} = matrix-run %t/in.mlir --require-engine --l1-cache 256 --target %{target}
// DEFINE: %{compare} = %{run} --entry constant --check && %{run} --entry layer --output-dir %t/plain \
// DEFINE:   && %{run} --entry layer_pack_1 --input %t/plain/arg1.npy --output-dir %t/weights \
// DEFINE:   && %{run} --entry layer_packed --input %t/plain/arg0.npy --input %t/weights/result0.npy --input %t/plain/arg2.npy --output-dir %t/packed \
// DEFINE:   && diff %t/plain/arg2.npy %t/packed/arg2.npy
// REDEFINE: %{target} = arm-sme
// RUN: %{compare}
// REDEFINE: %{target} = ppc-mma
// RUN: %{compare}
// REDEFINE: %{target} = native
// RUN: %{compare}

// RUN: matrix-opt %t/in.mlir --matrix-lower-contractions=target=arm-sme | FileCheck %s
// CHECK: memref.get_global @matrix_weights

!x = memref<4x11x3x3xi8>
!weights = memref<7x11x5x3xi8>
!y = memref<4x7x3x5xi32>

func.func @layer(%x: !x, %weights: !weights {matrix.packed}, %y: !y) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%y : !y)
  linalg.mmt4d ins(%x, %weights : !x, !weights) outs(%y : !y)
  return
}

memref.global "private" constant @weights : !weights = dense<"0xBYTES">
func.func @constant(%x: !x, %y: !y) {
  %weights = memref.get_global @weights : !weights
  linalg.mmt4d ins(%x, %weights : !x, !weights) outs(%y : !y)
  return
}
