// Beside tensors, a returned memref is still the buffer itself, and its owner frees it once.
// RUN: matrix-run %s --target native | FileCheck %s
// CHECK: 7

func.func private @same(%buffer: memref<i32>) -> memref<i32> {
  return %buffer : memref<i32>
}

func.func @main() {
  %buffer = memref.alloc() : memref<i32>
  %zero = arith.constant 0 : i32
  memref.store %zero, %buffer[] : memref<i32>
  %alias = func.call @same(%buffer) : (memref<i32>) -> memref<i32>
  %tensor = arith.constant dense<7> : tensor<i32>
  %seven = tensor.extract %tensor[] : tensor<i32>
  memref.store %seven, %alias[] : memref<i32>
  %seen = memref.load %buffer[] : memref<i32>
  vector.print %seen : i32
  memref.dealloc %alias : memref<i32>
  return
}
