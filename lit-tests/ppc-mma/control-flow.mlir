// Accumulators go through loops, branches and selects.
// RUN: matrix-run %s --target ppc-mma -O0 | FileCheck %s
// RUN: matrix-run %s --target ppc-mma -O1 | FileCheck %s
// RUN: matrix-run %s --target ppc-mma -O3 | FileCheck %s
// RUN: matrix-run %s --target ppc-mma -O0 --triple powerpc64-unknown-linux-gnu | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --triple powerpc64-unknown-linux-gnu | FileCheck %s
// RUN: matrix-opt %s --canonicalize | matrix-run --target ppc-mma -O0 | FileCheck %s

// CHECK: ( 12, 24, 36, 48 )
// CHECK-NEXT: ( -2, -4, -6, -8 )
// CHECK-NEXT: ( 0, 0, 0, 0 )
// CHECK-NEXT: ( 2, 4, 6, 8 )
// CHECK-NEXT: ( 8, 16, 24, 32 )
// CHECK-NEXT: 2
// CHECK-NEXT: 1
// CHECK-NEXT: ( 6, 12 )

func.func @loop(%x: vector<4xf32>, %count: index, %subtract: i1) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = ppc_mma.xxsetaccz
  %sum = scf.for %i = %c0 to %count step %c1 iter_args(%acc = %zero) -> !ppc_mma.acc {
    %next = scf.if %subtract -> !ppc_mma.acc {
      %less = ppc_mma.xvf32gernp %acc, %x, %x
      scf.yield %less : !ppc_mma.acc
    } else {
      %more = ppc_mma.xvf32gerpp %acc, %x, %x
      scf.yield %more : !ppc_mma.acc
    }
    scf.yield %next : !ppc_mma.acc
  }
  %rows:4 = ppc_mma.disassemble_acc %sum : vector<4xf32>
  vector.print %rows#1 : vector<4xf32>
  return
}

func.func @chosen(%x: vector<4xf32>, %choice: i1) attributes {no_inline} {
  %zero = ppc_mma.xxsetaccz
  %product = ppc_mma.xvf32ger %x, %x
  %acc = arith.select %choice, %product, %zero : !ppc_mma.acc
  %rows:4 = ppc_mma.disassemble_acc %acc : vector<4xf32>
  vector.print %rows#1 : vector<4xf32>
  return
}

func.func @blocks(%x: vector<4xf32>, %count: index) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = ppc_mma.xxsetaccz
  cf.br ^again(%zero, %count : !ppc_mma.acc, index)
^again(%acc: !ppc_mma.acc, %left: index):
  %next = ppc_mma.xvf32gerpp %acc, %x, %x
  %fewer = arith.subi %left, %c1 : index
  %more = arith.cmpi ne, %fewer, %c0 : index
  cf.cond_br %more, ^again(%next, %fewer : !ppc_mma.acc, index), ^done(%next : !ppc_mma.acc)
^done(%sum: !ppc_mma.acc):
  %rows:4 = ppc_mma.disassemble_acc %sum : vector<4xf32>
  vector.print %rows#3 : vector<4xf32>
  return
}

// Both are spilled round the call that prints.
func.func @across_calls(%low: vector<2xf64>, %high: vector<2xf64>, %count: index) attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = ppc_mma.xxsetaccz
  %column = ppc_mma.assemble_pair %low, %high : vector<2xf64>
  %last:3 = scf.while (%acc = %zero, %pair = %column, %left = %count) : (!ppc_mma.acc, !ppc_mma.pair, index) -> (!ppc_mma.acc, !ppc_mma.pair, index) {
    %more = arith.cmpi ne, %left, %c0 : index
    scf.condition(%more) %acc, %pair, %left : !ppc_mma.acc, !ppc_mma.pair, index
  } do {
  ^bb0(%acc: !ppc_mma.acc, %pair: !ppc_mma.pair, %left: index):
    %next = ppc_mma.xvf64gerpp %acc, %pair, %low
    %halves:2 = ppc_mma.disassemble_pair %pair : vector<2xf64>
    %swapped = ppc_mma.assemble_pair %halves#1, %halves#0 : vector<2xf64>
    vector.print %left : index
    %fewer = arith.subi %left, %c1 : index
    scf.yield %next, %swapped, %fewer : !ppc_mma.acc, !ppc_mma.pair, index
  }
  %rows:4 = ppc_mma.disassemble_acc %last#0 : vector<2xf64>
  vector.print %rows#1 : vector<2xf64>
  return
}

func.func @main() {
  %low = arith.constant dense<[1.0, 2.0]> : vector<2xf64>
  %high = arith.constant dense<[3.0, 4.0]> : vector<2xf64>
  %x = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : vector<4xf32>
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  %yes = arith.constant true
  %no = arith.constant false
  call @loop(%x, %c6, %no) : (vector<4xf32>, index, i1) -> ()
  call @loop(%x, %c1, %yes) : (vector<4xf32>, index, i1) -> ()
  call @chosen(%x, %no) : (vector<4xf32>, i1) -> ()
  call @chosen(%x, %yes) : (vector<4xf32>, i1) -> ()
  call @blocks(%x, %c2) : (vector<4xf32>, index) -> ()
  call @across_calls(%low, %high, %c2) : (vector<2xf64>, vector<2xf64>, index) -> ()
  return
}
