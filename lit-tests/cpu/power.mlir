// A K loop carried by hand becomes one that keeps eight accumulators, fed by paired loads.
// RUN: matrix-opt %s --convert-vector-to-llvm=ppc-mma | FileCheck %s --implicit-check-not=vector.contract
// RUN: matrix-run %s --target ppc-mma --check --require-engine

// CHECK: ppc_mma.xxsetaccz
// CHECK: scf.for
// CHECK-COUNT-3: ppc_mma.lxvp
// CHECK-COUNT-8: ppc_mma.xvf32gerpp
// CHECK-NOT: ppc_mma.disassemble_acc
// CHECK: scf.yield
// CHECK-COUNT-8: ppc_mma.disassemble_acc
func.func @k_loop(%a: memref<16x64xf32>, %b: memref<64x32xf32>, %c: memref<16x32xf32>) {
  %c0 = arith.constant 0 : index
  %step = arith.constant 8 : index
  %end = arith.constant 64 : index
  %pad = arith.constant 0.0 : f32
  %start = vector.transfer_read %c[%c0, %c0], %pad : memref<16x32xf32>, vector<16x32xf32>
  %total = scf.for %k = %c0 to %end step %step iter_args(%sum = %start) -> vector<16x32xf32> {
    %x = vector.transfer_read %a[%c0, %k], %pad : memref<16x64xf32>, vector<16x8xf32>
    %y = vector.transfer_read %b[%k, %c0], %pad : memref<64x32xf32>, vector<8x32xf32>
    %next = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                             iterator_types = ["parallel", "parallel", "reduction"]}
        %x, %y, %sum : vector<16x8xf32>, vector<8x32xf32> into vector<16x32xf32>
    scf.yield %next : vector<16x32xf32>
  }
  vector.transfer_write %total, %c[%c0, %c0] : vector<16x32xf32>, memref<16x32xf32>
  return
}
