// Reshapes whose shape lies in a buffer or a constant, run against the reference lowering.
// DEFINE: %{run} = env MATRIX_VULKAN_VALIDATE=1 matrix-run %s --target vulkan --check --entry
// RUN: %{run} stored_shape
// RUN: %{run} constant_shape
// RUN: %{run} strided_source

func.func @stored_shape(%x: memref<?x4xf32>, %y: memref<?x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %rows = memref.dim %x, %c0 : memref<?x4xf32>
  %half = arith.divui %rows, %c2 : index
  %shape = memref.alloca() : memref<2xindex>
  memref.store %rows, %shape[%c0] : memref<2xindex>
  memref.store %c8, %shape[%c1] : memref<2xindex>
  memref.store %half, %shape[%c0] : memref<2xindex>
  %wide = memref.reshape %x(%shape) : (memref<?x4xf32>, memref<2xindex>) -> memref<?x?xf32>
  memref.store %c2, %shape[%c1] : memref<2xindex>
  %from = memref.subview %wide[0, 1] [%half, 2] [1, 1] : memref<?x?xf32> to memref<?x2xf32, strided<[?, 1], offset: 1>>
  %to = memref.subview %y[0, 0] [%half, 2] [1, 1] : memref<?x2xf32> to memref<?x2xf32, strided<[2, 1]>>
  memref.copy %from, %to : memref<?x2xf32, strided<[?, 1], offset: 1>> to memref<?x2xf32, strided<[2, 1]>>
  return
}

func.func @constant_shape(%x: tensor<?x4xf32>) -> tensor<?x?xf32> {
  %shape = arith.constant dense<[32, 8]> : tensor<2xi32>
  %y = tensor.reshape %x(%shape) : (tensor<?x4xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

func.func @strided_source(%x: tensor<?x4xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %part = tensor.extract_slice %x[0, 1] [%rows, 2] [1, 1] : tensor<?x4xf32> to tensor<?x2xf32>
  %shape = tensor.from_elements %c2, %rows : tensor<2xindex>
  %y = tensor.reshape %part(%shape) : (tensor<?x2xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
