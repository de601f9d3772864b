// The source of steps.json, which has every kind of step.
func.func @steps(%x: memref<?x8xi32, strided<[?, 1], offset: ?>>, %y: memref<?x8xi32>, %trips: index, %scale: i32) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %x, %c0 : memref<?x8xi32, strided<[?, 1], offset: ?>>
  %scaled = memref.alloc(%rows) : memref<?x8xi32>
  linalg.map ins(%x : memref<?x8xi32, strided<[?, 1], offset: ?>>) outs(%scaled : memref<?x8xi32>) (%a: i32, %unused: i32) {
    %product = arith.muli %a, %scale : i32
    linalg.yield %product : i32
  }
  %last:2 = scf.for %i = %c0 to %trips step %c1 iter_args(%a = %c0, %b = %c1) -> (index, index) {
    %adds = arith.cmpi ne, %a, %c1 : index
    scf.if %adds {
      linalg.add ins(%y, %scaled : memref<?x8xi32>, memref<?x8xi32>) outs(%y : memref<?x8xi32>)
    }
    %next = arith.addi %a, %b : index
    scf.yield %b, %next : index, index
  }
  memref.dealloc %scaled : memref<?x8xi32>
  %pair = arith.constant dense<[7, -9]> : tensor<2xi32>
  return %pair : tensor<2xi32>
}
