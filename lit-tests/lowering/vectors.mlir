// What upstream's conversion leaves behind, crashes on or packs.
// RUN: matrix-run %s --target native | FileCheck %s
// RUN: matrix-run %s --target ppc-mma --triple powerpc64-unknown-linux-gnu -O0 | FileCheck %s
// RUN: not matrix-opt %s --convert-vector-to-llvm 2>&1 | FileCheck %s --check-prefix=ALONE

// CHECK: ( ( 1, 2 ), ( 5, 6 ), ( 5, 2 ) )
// CHECK: ( 15, 2, 8, 7 )
// CHECK: 15
// CHECK: done
// ALONE: error: this row is chosen at run time

memref.global @rows : memref<3x2xi32> = dense<[[1, 2], [3, 4], [5, 6]]>

func.func private @rows_at_run_time(%one: index, %two: index) {
  %c0 = arith.constant 0 : index
  %rows = memref.get_global @rows : memref<3x2xi32>
  %all = vector.load %rows[%c0, %c0] : memref<3x2xi32>, vector<3x2xi32>
  %last = vector.extract %all[%two] : vector<2xi32> from vector<3x2xi32>
  %copied = vector.insert %last, %all[%one] : vector<2xi32> into vector<3x2xi32>
  %corner = vector.extract %copied[0, %one] : i32 from vector<3x2xi32>
  %result = vector.insert %corner, %copied[%two, 1] : i32 into vector<3x2xi32>
  vector.print %result : vector<3x2xi32>
  return
}

memref.global @nibbles : memref<4xi4> = dense<0>

func.func private @nibbles_in_bytes(%first: index) {
  %nibbles = memref.get_global @nibbles : memref<4xi4>
  %stored = arith.constant dense<[-1, 2, -8, 7]> : vector<4xi4>
  vector.store %stored, %nibbles[%first] : memref<4xi4>, vector<4xi4>
  %loaded = vector.load %nibbles[%first] : memref<4xi4>, vector<4xi4>
  %wide = arith.extui %loaded : vector<4xi4> to vector<4xi32>
  vector.print %wide : vector<4xi32>
  %one = memref.load %nibbles[%first] : memref<4xi4>
  %word = arith.extui %one : i4 to i32
  vector.print %word : i32
  return
}

// Without being freed or shared, these would take 1.6 GB of stack.
func.func private @allocas(%size: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %many = arith.constant 100000 : index
  scf.for %i = %c0 to %many step %c1 {
    %fixed = memref.alloca() : memref<1024xindex>
    %sized = memref.alloca(%size) : memref<?xindex>
    memref.store %i, %fixed[%c0] : memref<1024xindex>
    memref.store %i, %sized[%c0] : memref<?xindex>
  }
  vector.print str "done\n"
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %size = arith.constant 1024 : index
  call @rows_at_run_time(%c1, %c2) : (index, index) -> ()
  call @nibbles_in_bytes(%c0) : (index) -> ()
  call @allocas(%size) : (index) -> ()
  return
}
