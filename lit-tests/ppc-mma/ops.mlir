// RUN: matrix-opt %s --mlir-print-op-generic | matrix-opt --cse --canonicalize | FileCheck %s
// RUN: matrix-opt %s --emit-bytecode | matrix-opt --cse --canonicalize | FileCheck %s
// RUN: matrix-opt %s --convert-ppc-mma-to-llvm | FileCheck %s --check-prefix=LITTLE
// RUN: matrix-opt %s --convert-ppc-mma-to-llvm=big-endian | FileCheck %s --check-prefix=BIG
// RUN: matrix-compile %s --target ppc-mma --emit asm | FileCheck %s --check-prefix=ASM

// Pure ops are merged and dropped; a load isn't merged across a store.
// CHECK-LABEL: @effects
// CHECK-NEXT: ppc_mma.lxvp
// CHECK-NEXT: ppc_mma.stxvp
// CHECK-NEXT: ppc_mma.lxvp
// CHECK-NEXT: ppc_mma.stxvp
// CHECK-NEXT: return
func.func @effects(%p: !llvm.ptr, %q: !llvm.ptr, %x: vector<2xf64>) {
  %first = ppc_mma.lxvp %p
  ppc_mma.stxvp %first, %q
  %second = ppc_mma.lxvp %p
  ppc_mma.stxvp %second, %q
  %unused = ppc_mma.xvf64ger %second, %x
  return
}

// CHECK: ppc_mma.pmxvi16ger2pp %{{.*}}, %arg0, %arg1 rows(1) columns(3) products(2)
// LITTLE: "llvm.ppc.mma.assemble.acc"(%{{.*}})
// LITTLE: constant(1 : i32)
// LITTLE-NEXT: constant(3 : i32)
// LITTLE-NEXT: constant(2 : i32)
// BIG: "llvm.ppc.mma.assemble.acc"(%{{.*}})
// BIG: constant(8 : i32)
// BIG-NEXT: constant(12 : i32)
// BIG-NEXT: constant(1 : i32)
// QEMU would run the code without the two moves.
// ASM: xxmtacc
// ASM: pmxvi16ger2pp {{.*}}, 1, 3, 2
// ASM: xxmfacc
func.func @masks(%a: vector<8xi16>, %b: vector<8xi16>, %row: vector<4xi32>) -> vector<4xi32> {
  %acc = ppc_mma.assemble_acc %row, %row, %row, %row : vector<4xi32>
  %sum = ppc_mma.pmxvi16ger2pp %acc, %a, %b rows(1) columns(3) products(2)
  %rows:4 = ppc_mma.disassemble_acc %sum : vector<4xi32>
  return %rows#0 : vector<4xi32>
}
