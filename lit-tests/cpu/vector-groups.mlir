// When registers run short, LLVM 22 copies a strided SME2 group over itself in the wrong order.
// RUN: matrix-run %s --target arm-sme2 --require-engine --check --size 64

// No kernel needs a group copied at all.
// DEFINE: %{allocate} = matrix-compile --target arm-sme2 --emit llvm | llc -stop-before=postrapseudos
// RUN: cat %s | %{allocate} | FileCheck %s --implicit-check-not='{{z[0-9]+_z[_z0-9]+}} = COPY'
// RUN: cat %S/shapes.mlir | %{allocate} | FileCheck %s --implicit-check-not='{{z[0-9]+_z[_z0-9]+}} = COPY'
// CHECK: FMOPA

!c = tensor<7x?xf64>
#turned = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, m)>]
func.func @residuals(%a: tensor<?x9xf64>, %b: tensor<7x9xf64>, %c: !c, %residual: !c) -> !c {
  %zero = arith.constant 0.0 : f64
  %two = arith.constant 2.0 : f64
  %start = linalg.fill ins(%two : f64) outs(%c : !c) -> !c
  %sums = linalg.contract indexing_maps = #turned ins(%a, %b : tensor<?x9xf64>, tensor<7x9xf64>) outs(%start : !c) -> !c
  %result = linalg.map ins(%sums, %residual : !c, !c) outs(%sums : !c) (%sum: f64, %more: f64, %old: f64) {
    %once = arith.addf %sum, %more : f64
    %twice = arith.addf %once, %more : f64
    %relu = arith.maximumf %twice, %zero : f64
    linalg.yield %relu : f64
  }
  return %result : !c
}
