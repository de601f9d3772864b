// Every kind of argument and result crosses to every CPU and back. The reference runs little-endian.
// RUN: matrix-run %s --target native --entry kinds --size 5 --check | FileCheck %s
// RUN: matrix-run %s --target arm-sme --entry kinds --size 5 --check | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --entry kinds --size 5 --check | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --triple powerpc64-unknown-linux-gnu --entry kinds --size 5 --check | FileCheck %s
// CHECK: matches the reference: all 61 values are equal

!odd = memref<?x3xi16, strided<[?, -2], offset: 9>>
memref.global constant @table : memref<2xf64> = dense<[1.0, 2.0]>

func.func @kinds(%flag: i1, %nibble: i4, %count: index, %half: f16, %brain: bf16, %double: f64, %lanes: vector<2x3xf32>,
                 %bits: vector<5xi1>, %point: vector<i64>, %odd: !odd, %cell: memref<i8>)
    -> (i1, i4, index, f16, bf16, f64, vector<3x2xf32>, vector<5xi1>, vector<i64>, !odd, memref<?xi16>, memref<?xi16>, memref<2xf64>) {
  %c1 = arith.constant 1 : index
  %element = memref.load %odd[%c1, %c1] : !odd
  %low = arith.trunci %element : i16 to i8
  memref.store %low, %cell[] : memref<i8>
  %turned = vector.transpose %lanes, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
  %twice = memref.alloc(%count) : memref<?xi16>
  linalg.fill ins(%element : i16) outs(%twice : memref<?xi16>)
  %table = memref.get_global @table : memref<2xf64>
  return %flag, %nibble, %count, %half, %brain, %double, %turned, %bits, %point, %odd, %twice, %twice, %table
    : i1, i4, index, f16, bf16, f64, vector<3x2xf32>, vector<5xi1>, vector<i64>, !odd, memref<?xi16>, memref<?xi16>, memref<2xf64>
}

// RUN: matrix-run %s --target native --entry constants | FileCheck %s --check-prefix=RESULTS
// RUN: matrix-run %s --target ppc-mma --triple powerpc64-unknown-linux-gnu --entry constants | FileCheck %s --check-prefix=RESULTS
// RESULTS: -3
// RESULTS-NEXT: ( ( 0.1, 2, 3 ), ( 4, 5, -6 ) )
func.func @constants() -> (i4, vector<2x3xf32>) {
  %nibble = arith.constant -3 : i4
  %lanes = arith.constant dense<[[0.1, 2.0, 3.0], [4.0, 5.0, -6.0]]> : vector<2x3xf32>
  return %nibble, %lanes : i4, vector<2x3xf32>
}

// RUN: matrix-run %s --target arm-sme --entry lowered | FileCheck %s --check-prefix=LOWERED
// LOWERED: 7
llvm.func @lowered() -> i32 {
  %seven = llvm.mlir.constant(7 : i32) : i32
  llvm.return %seven : i32
}
