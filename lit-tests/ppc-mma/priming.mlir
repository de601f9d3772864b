// No accumulator is primed during a call, since the callee may use the VSRs that it covers.
// DEFINE: %{follow} = llvm-mc -triple=powerpc64le -mcpu=pwr10 -ppc-asm-full-reg-names | %{python} %S/Inputs/priming.py
// RUN: matrix-compile %s --target ppc-mma --require-engine | %{follow} | FileCheck %s
// RUN: matrix-compile %s --target ppc-mma --require-engine -O 0 | %{follow} | FileCheck %s
// RUN: matrix-compile %s --target ppc-mma --require-engine -O 3 --threads 2 | %{follow} | FileCheck %s
// CHECK: followed {{[1-9][0-9]*}} products and {{[1-9][0-9]*}} calls

// RUN: matrix-run %s --target ppc-mma --entry logarithm --size 21 --check | FileCheck %s --check-prefix=RIGHT
// RUN: matrix-run %s --target ppc-mma --entry remainder --check | FileCheck %s --check-prefix=RIGHT
// RIGHT: matches the reference

// The script sees what it is meant to.
// RUN: printf '.type f,@function\nf:\nxxmtacc 1\nbeq 0, .L\nxxmfacc 1\n.L:\nxxlor 40, 6, 6\nbl g\nblr' | llvm-mc -triple=powerpc64le \
// RUN:   -mcpu=pwr10 -ppc-asm-full-reg-names | not %{python} %S/Inputs/priming.py | FileCheck %s --check-prefix=WRONG
// WRONG: uses a VSR of the primed [1]
// WRONG-NEXT: 'bl{{.}}g' leaves with [1] primed

#same = affine_map<(i, j) -> (i, j)>
!halves = tensor<?x?xf16>
!sums = tensor<?x?xf32>

func.func @logarithm(%a: !halves, %b: !halves, %c: !sums) -> !sums {
  %zero = arith.constant 0.0 : f32
  %start = linalg.fill ins(%zero : f32) outs(%c : !sums) -> !sums
  %product = linalg.matmul ins(%a, %b : !halves, !halves) outs(%start : !sums) -> !sums
  %result = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]} outs(%product : !sums) {
  ^bb0(%sum: f32):
    %size = math.absf %sum : f32
    %log = math.log1p %size : f32
    %scaled = arith.mulf %log, %sum : f32
    linalg.yield %scaled : f32
  } -> !sums
  return %result : !sums
}

!doubles = tensor<16x16xf64>

func.func @remainder(%a: !doubles, %b: !doubles, %c: !doubles) -> !doubles {
  %product = linalg.matmul ins(%a, %b : !doubles, !doubles) outs(%c : !doubles) -> !doubles
  %result = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]} outs(%product : !doubles) {
  ^bb0(%sum: f64):
    %period = arith.constant 1.5 : f64
    %rest = arith.remf %sum, %period : f64
    %whole = arith.subf %sum, %rest : f64
    linalg.yield %whole : f64
  } -> !doubles
  return %result : !doubles
}

!square = tensor<8x16xf32>

func.func @tangent(%a: tensor<8x8xf32>, %b: !square, %c: !square) -> !square {
  %product = linalg.matmul ins(%a, %b : tensor<8x8xf32>, !square) outs(%c : !square) -> !square
  %result = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]} outs(%product : !square) {
  ^bb0(%sum: f32):
    %tangent = math.tan %sum : f32
    %both = arith.addf %tangent, %sum : f32
    linalg.yield %both : f32
  } -> !square
  return %result : !square
}
