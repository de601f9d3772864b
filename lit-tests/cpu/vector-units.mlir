// Every vector unit's tiles run on this CPU. Sums of small integers are exact, so all must give what plain loops do.
// RUN: rm -rf %t && mkdir %t
// DEFINE: %{run} = matrix-run --target native --size 77 --output-dir
// RUN: matrix-opt %s --convert-linalg-to-loops | %{run} %t/plain
// DEFINE: %{unit} =
// DEFINE: %{compare} = matrix-opt %s --matrix-lower-contractions="target=native require-engine l1-cache=1024 l2-cache=2048 vector-unit=%{unit}" \
// DEFINE:   | %{run} %t/%{unit} && diff -r %t/plain %t/%{unit}
// REDEFINE: %{unit} = avx512
// RUN: %{compare}
// REDEFINE: %{unit} = avx2
// RUN: %{compare}
// REDEFINE: %{unit} = sse
// RUN: %{compare}
// REDEFINE: %{unit} = neon
// RUN: %{compare}

// RUN: matrix-opt %s --matrix-lower-contractions="target=native vector-unit=avx2" | FileCheck %s
// CHECK: vector.fma {{.*}} : vector<8xf32>

// Narrow integers reach x86's dot products, with every sum in a register.
// RUN: matrix-compile %s --target x86 --cpu cascadelake --emit asm | FileCheck %s --check-prefix=DOT
// DOT: vpdpbusd %zmm
// DOT-NOT: {{vmov[a-z0-9]*[[:space:]]%zmm}}
// DOT: {{j[a-z]+}} .LBB

!bytes = memref<?x?xi8>
!floats = memref<?x?xf32>
func.func @main(%a: !bytes, %b: !bytes, %c: memref<?x?xi32>, %x: !floats, %y: !floats, %z: !floats) {
  linalg.matmul ins(%a, %b : !bytes, !bytes) outs(%c : memref<?x?xi32>)
  linalg.copy ins(%a : !bytes) outs(%x : !floats)
  linalg.copy ins(%b : !bytes) outs(%y : !floats)
  linalg.copy ins(%a : !bytes) outs(%z : !floats)
  linalg.matmul ins(%x, %y : !floats, !floats) outs(%z : !floats)
  return
}
