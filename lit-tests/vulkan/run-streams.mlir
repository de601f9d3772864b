// Ops that share a streaming kernel, and ops that must not, run against the reference lowering.
// DEFINE: %{check} = env MATRIX_VULKAN_VALIDATE=1 matrix-run %s --target vulkan --check
// RUN: %{check} --entry in_place --size 0
// RUN: %{check} --entry in_place --size 37
// RUN: %{check} --entry in_place --size 136 --device nvidia
// RUN: %{check} --entry windows
// RUN: %{check} --entry crossing
// RUN: %{check} --entry repeated --size 5
// RUN: %{check} --entry carried --size 3
// RUN: %{check} --entry flags
// RUN: %{check} --entry table
// RUN: %{check} --entry arithmetic --size 7

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>

// The sums start from memory, and both they and the rows are overwritten.
func.func @in_place(%x: memref<5x?xi32>, %sums: memref<5xi32>) {
  linalg.reduce { arith.addi } ins(%x : memref<5x?xi32>) outs(%sums : memref<5xi32>) dimensions = [1]
  linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sums : memref<5xi32>) outs(%x : memref<5x?xi32>) {
  ^bb0(%sum: i32, %old: i32):
    %new = arith.xori %old, %sum : i32
    linalg.yield %new : i32
  }
  linalg.reduce { arith.maxui } ins(%x : memref<5x?xi32>) outs(%sums : memref<5xi32>) dimensions = [1]
  return
}

// Each operand has another alignment, and the bytes round the output must stay.
func.func @windows(%x: memref<8x96xi8>, %y: memref<8x96xi8>) {
  %a = memref.subview %x[1, 16] [6, 64] [1, 1] : memref<8x96xi8> to memref<6x64xi8, strided<[96, 1], offset: 112>>
  %b = memref.subview %x[0, 3] [6, 64] [1, 1] : memref<8x96xi8> to memref<6x64xi8, strided<[96, 1], offset: 3>>
  %c = memref.subview %y[2, 4] [6, 64] [1, 1] : memref<8x96xi8> to memref<6x64xi8, strided<[96, 1], offset: 196>>
  %d = memref.subview %y[1, 4] [6, 64] [1, 1] : memref<8x96xi8> to memref<6x64xi8, strided<[96, 1], offset: 100>>
  linalg.add ins(%a, %b : memref<6x64xi8, strided<[96, 1], offset: 112>>, memref<6x64xi8, strided<[96, 1], offset: 3>>)
             outs(%c : memref<6x64xi8, strided<[96, 1], offset: 196>>)
  linalg.sub ins(%d, %b : memref<6x64xi8, strided<[96, 1], offset: 100>>, memref<6x64xi8, strided<[96, 1], offset: 3>>)
             outs(%d : memref<6x64xi8, strided<[96, 1], offset: 100>>)
  return
}

// Each op needs elements that other invocations wrote, or overwrites ones that they read.
func.func @crossing(%x: memref<48x48xi32>, %y: memref<48x48xi32>, %sums: memref<48xi32>) {
  linalg.transpose ins(%x : memref<48x48xi32>) outs(%y : memref<48x48xi32>) permutation = [1, 0]
  linalg.add ins(%x, %y : memref<48x48xi32>, memref<48x48xi32>) outs(%x : memref<48x48xi32>)
  linalg.reduce { arith.addi } ins(%x : memref<48x48xi32>) outs(%sums : memref<48xi32>) dimensions = [1]
  linalg.generic {indexing_maps = [#row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %sums : memref<48xi32>, memref<48xi32>) outs(%y : memref<48x48xi32>) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %product = arith.muli %a, %b : i32
    %new = arith.addi %old, %product : i32
    linalg.yield %new : i32
  }
  return
}

// Only one kernel uses the temporary, but each trip reads what the last one left there.
func.func @repeated(%x: memref<64xi32>, %y: memref<64xi32>, %trips: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %total = memref.alloc() : memref<64xi32>
  memref.copy %x, %total : memref<64xi32> to memref<64xi32>
  scf.for %i = %c0 to %trips step %c1 {
    linalg.add ins(%total, %x : memref<64xi32>, memref<64xi32>) outs(%total : memref<64xi32>)
    linalg.mul ins(%total, %y : memref<64xi32>, memref<64xi32>) outs(%y : memref<64xi32>)
  }
  memref.dealloc %total : memref<64xi32>
  return
}

// Fused, the two ops could not update the state in place, and each trip would need a new array.
func.func @carried(%start: tensor<8x8xi32>, %trips: index) -> tensor<8x8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : tensor<8x8xi32>
  %last = scf.for %i = %c0 to %trips step %c1 iter_args(%state = %start) -> tensor<8x8xi32> {
    %turned = linalg.transpose ins(%state : tensor<8x8xi32>) outs(%empty : tensor<8x8xi32>) permutation = [1, 0]
    %next = linalg.mul ins(%turned, %start : tensor<8x8xi32>, tensor<8x8xi32>) outs(%state : tensor<8x8xi32>) -> tensor<8x8xi32>
    scf.yield %next : tensor<8x8xi32>
  }
  return %last : tensor<8x8xi32>
}

func.func @flags(%x: memref<6x208xi1>, %y: memref<6x208xi1>, %odd: memref<6xi1>) {
  linalg.reduce { arith.xori } ins(%x : memref<6x208xi1>) outs(%odd : memref<6xi1>) dimensions = [1]
  linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %odd : memref<6x208xi1>, memref<6xi1>) outs(%y : memref<6x208xi1>) {
  ^bb0(%a: i1, %b: i1, %old: i1):
    %new = arith.xori %a, %b : i1
    linalg.yield %new : i1
  }
  return
}

// Nibbles that index a table, picked by the body's own arithmetic on the loop's index.
func.func @table(%x: memref<192xi32>, %packed: memref<21x96xi8>, %levels: memref<16xi32>, %y: memref<21xi32>) {
  %c2 = arith.constant 2 : index
  %four = arith.constant 4 : i8
  %mask = arith.constant 15 : i8
  linalg.generic {indexing_maps = [#column, affine_map<(n, k) -> (n, k floordiv 2)>, #row],
                  iterator_types = ["parallel", "reduction"]}
      ins(%x, %packed : memref<192xi32>, memref<21x96xi8>) outs(%y : memref<21xi32>) {
  ^bb0(%a: i32, %byte: i8, %sum: i32):
    %k = linalg.index 1 : index
    %half = arith.remui %k, %c2 : index
    %small = arith.index_cast %half : index to i8
    %by = arith.muli %small, %four : i8
    %moved = arith.shrui %byte, %by : i8
    %nibble = arith.andi %moved, %mask : i8
    %at = arith.index_castui %nibble : i8 to index
    %weight = memref.load %levels[%at] : memref<16xi32>
    %product = arith.muli %a, %weight : i32
    %more = arith.addi %sum, %product : i32
    linalg.yield %more : i32
  }
  return
}

// Each of these ops names an operand as the place for its result.
func.func @arithmetic(%x: tensor<?x12xi16>) -> (tensor<?xi16>, tensor<?x12xi16>) {
  %square = arith.muli %x, %x : tensor<?x12xi16>
  %sum = arith.addi %square, %x : tensor<?x12xi16>
  %flat = tensor.collapse_shape %sum [[0, 1]] : tensor<?x12xi16> into tensor<?xi16>
  %twice = arith.addi %flat, %flat : tensor<?xi16>
  return %twice, %square : tensor<?xi16>, tensor<?x12xi16>
}
