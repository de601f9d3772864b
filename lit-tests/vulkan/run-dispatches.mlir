// Linalg ops that are no contractions, run against the reference lowering.
// DEFINE: %{run} = env MATRIX_VULKAN_VALIDATE=1 matrix-run %s --target vulkan --check --size 37 --entry
// RUN: %{run} layer_norm
// RUN: %{run} softmax
// RUN: %{run} arg_max
// RUN: %{run} totals
// RUN: %{run} rearrange
// RUN: %{run} gather
// RUN: %{run} pool
// RUN: %{run} constants
// RUN: %{run} flatten

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @layer_norm(%x: tensor<?x200xf32>) -> tensor<?x200xf16> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %count = arith.constant 200.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x200xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.generic {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x200xf32>) outs(%zeros : tensor<?xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %square = arith.mulf %a, %a : f32
    %more = arith.addf %sum, %square : f32
    linalg.yield %more : f32
  } -> tensor<?xf32>
  %out = tensor.empty(%rows) : tensor<?x200xf16>
  %y = linalg.generic {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares : tensor<?x200xf32>, tensor<?xf32>) outs(%out : tensor<?x200xf16>) {
  ^bb0(%a: f32, %sum: f32, %unused: f16):
    %mean = arith.divf %sum, %count : f32
    %scale = math.rsqrt %mean : f32
    %scaled = arith.mulf %a, %scale : f32
    %half = arith.truncf %scaled : f32 to f16
    linalg.yield %half : f16
  } -> tensor<?x200xf16>
  return %y : tensor<?x200xf16>
}

func.func @softmax(%x: tensor<3x?x?xf32>) -> tensor<3x?x?xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<3x?x?xf32>) outs(%x : tensor<3x?x?xf32>) -> tensor<3x?x?xf32>
  return %y : tensor<3x?x?xf32>
}

func.func @arg_max(%x: memref<?x?xi8>, %best: memref<?xi8>, %where: memref<?xindex>) {
  linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : memref<?x?xi8>) outs(%best, %where : memref<?xi8>, memref<?xindex>) {
  ^bb0(%a: i8, %old: i8, %at: index):
    %wins = arith.cmpi sgt, %a, %old : i8
    %j = linalg.index 1 : index
    %new:2 = scf.if %wins -> (i8, index) {
      scf.yield %a, %j : i8, index
    } else {
      scf.yield %old, %at : i8, index
    }
    linalg.yield %new#0, %new#1 : i8, index
  }
  return
}

func.func @totals(%x: memref<?x5x?xi32>, %sum: memref<5xi32>, %least: memref<i32>, %mixed: memref<?xi32>) {
  linalg.reduce { arith.addi } ins(%x : memref<?x5x?xi32>) outs(%sum : memref<5xi32>) dimensions = [0, 2]
  linalg.reduce { arith.minui } ins(%x : memref<?x5x?xi32>) outs(%least : memref<i32>) dimensions = [0, 1, 2]
  linalg.reduce { arith.xori } ins(%x : memref<?x5x?xi32>) outs(%mixed : memref<?xi32>) dimensions = [1, 2]
  return
}

func.func @rearrange(%x: tensor<?x6x4xi16>, %pad: i16) -> (tensor<?x?xi16>, tensor<?x6x4xi16>, tensor<?x3xi16>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x6x4xi16>
  %empty = tensor.empty(%n) : tensor<4x?x6xi16>
  %turned = linalg.transpose ins(%x : tensor<?x6x4xi16>) outs(%empty : tensor<4x?x6xi16>) permutation = [2, 0, 1]
  %flat = tensor.collapse_shape %turned [[0, 1], [2]] : tensor<4x?x6xi16> into tensor<?x6xi16>
  %padded = tensor.pad %flat low[1, %n] high[2, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %pad : i16
  } : tensor<?x6xi16> to tensor<?x?xi16>
  %slice = tensor.extract_slice %x[0, 1, 2] [%n, 3, 1] [1, 2, 1] : tensor<?x6x4xi16> to tensor<?x3xi16>
  return %padded, %x, %slice : tensor<?x?xi16>, tensor<?x6x4xi16>, tensor<?x3xi16>
}

// The hash needs all 64 bits of an index.
func.func @gather(%table: tensor<11x8xf16>, %ids: tensor<20xi32>) -> tensor<20x8xf16> {
  %rows = arith.constant 11 : index
  %prime = arith.constant 2654435761 : index
  %empty = tensor.empty() : tensor<20x8xf16>
  %y = linalg.generic {indexing_maps = [#row, #all], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<20xi32>) outs(%empty : tensor<20x8xf16>) {
  ^bb0(%id: i32, %unused: f16):
    %j = linalg.index 1 : index
    %wide = arith.index_castui %id : i32 to index
    %hash = arith.muli %wide, %prime : index
    %i = arith.remui %hash, %rows : index
    %element = tensor.extract %table[%i, %j] : tensor<11x8xf16>
    linalg.yield %element : f16
  } -> tensor<20x8xf16>
  return %y : tensor<20x8xf16>
}

func.func @pool(%x: memref<2x9x9x3xf32>, %window: memref<3x3xf32>, %y: memref<2x4x4x3xf32>) {
  linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%x, %window : memref<2x9x9x3xf32>, memref<3x3xf32>) outs(%y : memref<2x4x4x3xf32>)
  return
}

func.func @constants(%x: tensor<2x9xi32>) -> (tensor<2x9xi32>, tensor<3xbf16>) {
  %mask = arith.constant dense<[[true, false, false, true, true, false, true, false, true],
                                [false, false, true, true, false, true, true, true, false]]> : tensor<2x9xi1>
  %sevens = arith.constant dense<7> : tensor<2x9xi32>
  %weights = arith.constant dense<[1.5, -2.0, 3.25]> : tensor<3xbf16>
  %y = arith.select %mask, %x, %sevens : tensor<2x9xi1>, tensor<2x9xi32>
  return %y, %weights : tensor<2x9xi32>, tensor<3xbf16>
}

func.func @flatten(%x: memref<4x6xf32>, %y: memref<24xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 6, i mod 6)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : memref<4x6xf32>) outs(%y : memref<24xf32>) {
  ^bb0(%a: f32, %unused: f32):
    linalg.yield %a : f32
  }
  return
}
