// Scalar arithmetic in kernels, and scalars and control flow round them.
// DEFINE: %{run} = env MATRIX_VULKAN_VALIDATE=1 matrix-run %s --target vulkan --check --size 7 --entry
// RUN: %{run} functions
// RUN: %{run} narrow_types
// RUN: %{run} arguments
// RUN: %{run} read_back
// RUN: %{run} loops
// RUN: %{run} layers
// RUN: %{run} vectors
// RUN: %{run} nothing

func.func @functions(%x: tensor<300xf32>, %h: tensor<300xf16>)
    -> (tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf16>) {
  %four = arith.constant dense<4.0> : tensor<300xf32>
  %wide = arith.mulf %x, %four : tensor<300xf32>
  %erf = math.erf %wide : tensor<300xf32>
  %tanh = math.tanh %wide : tensor<300xf32>
  %expm1 = math.expm1 %x : tensor<300xf32>
  %log1p = math.log1p %x : tensor<300xf32>
  %trunc = math.trunc %wide : tensor<300xf32>
  %exp2 = math.exp2 %wide : tensor<300xf32>
  %exp = math.exp %h : tensor<300xf16>
  return %erf, %tanh, %expm1, %log1p, %trunc, %exp2, %exp
      : tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf32>, tensor<300xf16>
}

func.func @narrow_types(%a: tensor<200xbf16>, %b: tensor<200xbf16>, %p: tensor<200xi4>, %q: tensor<200xi4>)
    -> (tensor<200xi16>, tensor<200xi4>, tensor<200xi32>, tensor<200xi1>) {
  %product = arith.mulf %a, %b : tensor<200xbf16>
  %sum = arith.addf %product, %a : tensor<200xbf16>
  %bits = arith.bitcast %sum : tensor<200xbf16> to tensor<200xi16>
  %wrapped = arith.muli %p, %q : tensor<200xi4>
  %larger = arith.maxui %wrapped, %p : tensor<200xi4>
  %wide = arith.extui %larger : tensor<200xi4> to tensor<200xi32>
  %less = arith.cmpi ult, %p, %q : tensor<200xi4>
  return %bits, %larger, %wide, %less : tensor<200xi16>, tensor<200xi4>, tensor<200xi32>, tensor<200xi1>
}

func.func @arguments(%flag: i1, %byte: i8, %long: i64, %half: f16, %brain: bf16, %double: f64, %size: index) -> (i64, f64) {
  %a = arith.extsi %byte : i8 to i64
  %b = arith.index_cast %size : index to i64
  %c = arith.muli %a, %long : i64
  %d = arith.select %flag, %a, %b : i64
  %e = arith.addi %c, %d : i64
  %f = arith.extf %half : f16 to f64
  %g = arith.extf %brain : bf16 to f64
  %h = arith.subf %f, %g : f64
  %i = arith.mulf %h, %double : f64
  return %e, %i : i64, f64
}

// The element is read before the fill, and used after it.
func.func @read_back(%x: memref<?xi32>, %y: memref<?xi32>) -> i32 {
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9 : i32
  %old = memref.load %x[%c1] : memref<?xi32>
  linalg.fill ins(%nine : i32) outs(%x : memref<?xi32>)
  %sum = arith.addi %old, %nine : i32
  memref.store %sum, %y[%c1] : memref<?xi32>
  return %old : i32
}

func.func private @double(%row: memref<?xi32, strided<[1], offset: ?>>) {
  linalg.add ins(%row, %row : memref<?xi32, strided<[1], offset: ?>>, memref<?xi32, strided<[1], offset: ?>>)
      outs(%row : memref<?xi32, strided<[1], offset: ?>>)
  return
}

func.func @loops(%x: memref<?x?xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c1, %b = %c2) -> (index, index) {
    %length = affine.min affine_map<(a)[n] -> (a, n)>(%a)[%n]
    %row = memref.subview %x[%i, 0] [1, %length] [1, 1] : memref<?x?xi32> to memref<?xi32, strided<[1], offset: ?>>
    %skipped = arith.cmpi eq, %i, %c2 : index
    scf.if %skipped {
    } else {
      func.call @double(%row) : (memref<?xi32, strided<[1], offset: ?>>) -> ()
    }
    %next = arith.addi %a, %b : index
    scf.yield %b, %next : index, index
  }
  return
}

func.func @layers(%x: tensor<9x9xi32>, %w: tensor<9x9xi32>) -> tensor<9x9xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%last = %x) -> tensor<9x9xi32> {
    %next = linalg.matmul ins(%last, %w : tensor<9x9xi32>, tensor<9x9xi32>) outs(%w : tensor<9x9xi32>) -> tensor<9x9xi32>
    scf.yield %next : tensor<9x9xi32>
  }
  return %y : tensor<9x9xi32>
}

func.func @vectors(%a: vector<16x8xf16>, %b: vector<8x16xf16>, %c: vector<16x16xf32>) -> vector<16x16xf32> {
  %d = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                        iterator_types = ["parallel", "parallel", "reduction"]}
      %a, %b, %c : vector<16x8xf16>, vector<8x16xf16> into vector<16x16xf32>
  return %d : vector<16x16xf32>
}

func.func @nothing(%x: memref<4xf32>) {
  return
}
