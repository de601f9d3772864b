// Each function takes an index and two matrices, and gives a tensor or else writes the second.

!tensor = tensor<4x4xi32>
!memref = memref<4x4xi32>
!vector = vector<4x4xi32>
#same = affine_map<(i, j) -> (i, j)>
#pointwise = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

func.func @extension_read_through_a_view(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %bytes = arith.trunci %x : !tensor to tensor<4x4xi8>
  %wide = arith.extsi %bytes : tensor<4x4xi8> to !tensor
  %top = tensor.extract_slice %wide[0, 0] [2, 4] [1, 1] : !tensor to tensor<2x4xi32>
  %start = tensor.extract_slice %y[0, 0] [2, 4] [1, 1] : !tensor to tensor<2x4xi32>
  %sum = linalg.matmul ins(%top, %wide : tensor<2x4xi32>, !tensor) outs(%start : tensor<2x4xi32>) -> tensor<2x4xi32>
  %all = tensor.insert_slice %sum into %y[0, 0] [2, 4] [1, 1] : tensor<2x4xi32> into !tensor
  return %all : !tensor
}

func.func @total_read_by_the_next_trip(%n: index, %x: !memref, %y: !memref) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %total = memref.alloc() : !memref
  %square = memref.alloc() : !memref
  scf.for %trip = %c0 to %n step %c1 {
    %is_later = arith.cmpi ne, %trip, %c0 : index
    linalg.fill ins(%zero : i32) outs(%square : !memref)
    linalg.matmul ins(%x, %x : !memref, !memref) outs(%square : !memref)
    linalg.generic #pointwise ins(%square : !memref) outs(%total : !memref) {
    ^bb0(%new: i32, %old: i32):
      %kept = arith.select %is_later, %old, %zero : i32
      %sum = arith.addi %kept, %new : i32
      linalg.yield %sum : i32
    }
    linalg.generic #pointwise ins(%total : !memref) outs(%y : !memref) {
    ^bb0(%sum: i32, %unused: i32):
      %negated = arith.subi %zero, %sum : i32
      linalg.yield %negated : i32
    }
  }
  memref.dealloc %total : !memref
  memref.dealloc %square : !memref
  return
}

func.func @old_sum_is_a_factor(%n: index, %x: !memref, %y: !memref) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0> : !vector
  %padding = arith.constant 0 : i32
  %factor = vector.transfer_read %x[%c0, %c0], %padding {in_bounds = [true, true]} : !memref, !vector
  %sums:2 = scf.for %trip = %c0 to %n step %c1 iter_args(%first = %zeros, %second = %zeros) -> (!vector, !vector) {
    %next_first = vector.contract #matmul %factor, %factor, %first : !vector, !vector into !vector
    %next_second = vector.contract #matmul %factor, %first, %second : !vector, !vector into !vector
    scf.yield %next_first, %next_second : !vector, !vector
  }
  %both = arith.addi %sums#0, %sums#1 : !vector
  vector.transfer_write %both, %y[%c0, %c0] {in_bounds = [true, true]} : !vector, !memref
  return
}

func.func @unsigned_loop_past_the_sign_bit(%n: index, %x: !memref, %y: !memref) {
  %c0 = arith.constant 0 : index
  %start = arith.constant 32000 : i16
  %end = arith.constant 65500 : i16
  %step = arith.constant 10000 : i16
  %padding = arith.constant 0 : i32
  %factor = vector.transfer_read %x[%c0, %c0], %padding {in_bounds = [true, true]} : !memref, !vector
  %old = vector.transfer_read %y[%c0, %c0], %padding {in_bounds = [true, true]} : !memref, !vector
  %new = scf.for unsigned %i = %start to %end step %step iter_args(%sum = %old) -> !vector : i16 {
    %next = vector.contract #matmul %factor, %factor, %sum : !vector, !vector into !vector
    scf.yield %next : !vector
  }
  vector.transfer_write %new, %y[%c0, %c0] {in_bounds = [true, true]} : !vector, !memref
  return
}

func.func @masked_read_written_whole(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %c0 = arith.constant 0 : index
  %padding = arith.constant -9 : i32
  %mask = vector.create_mask %n, %n : vector<4x4xi1>
  %corner = vector.transfer_read %x[%c0, %c0], %padding, %mask {in_bounds = [true, true]} : !tensor, !vector
  %all = vector.transfer_write %corner, %y[%c0, %c0] {in_bounds = [true, true]} : !vector, !tensor
  return %all : !tensor
}

func.func @whole_read_written_masked(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %c0 = arith.constant 0 : index
  %padding = arith.constant -9 : i32
  %mask = vector.create_mask %n, %n : vector<4x4xi1>
  %whole = vector.transfer_read %x[%c0, %c0], %padding {in_bounds = [true, true]} : !tensor, !vector
  %all = vector.transfer_write %whole, %y[%c0, %c0], %mask {in_bounds = [true, true]} : !vector, !tensor
  return %all : !tensor
}

func.func @masked_write_keeps_the_rest(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %c0 = arith.constant 0 : index
  %fives = arith.constant dense<5> : !vector
  %mask = vector.create_mask %n, %n : vector<4x4xi1>
  %all = vector.transfer_write %fives, %y[%c0, %c0], %mask : !vector, !tensor
  return %all : !tensor
}

func.func private @sum_twice(%x: !tensor, %y: !tensor) -> (!tensor, !tensor) {
  %sum = arith.addi %x, %y : !tensor
  return %sum, %sum : !tensor, !tensor
}

func.func @one_of_two_results_updated(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %sums:2 = call @sum_twice(%x, %y) : (!tensor, !tensor) -> (!tensor, !tensor)
  %updated = linalg.matmul ins(%x, %x : !tensor, !tensor) outs(%sums#0 : !tensor) -> !tensor
  %difference = arith.subi %updated, %sums#1 : !tensor
  return %difference : !tensor
}

func.func @reduced_into_the_first_row(%n: index, %x: !tensor, %y: !tensor) -> !tensor {
  %terms = tensor.extract_slice %x[0, 0] [%n, 4] [1, 1] : !tensor to tensor<?x4xi32>
  %start = tensor.extract_slice %y[0, 0] [%n, 4] [1, 1] : !tensor to tensor<?x4xi32>
  %sums = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (0, j)>], iterator_types = ["reduction", "parallel"]}
      ins(%terms : tensor<?x4xi32>) outs(%start : tensor<?x4xi32>) {
  ^bb0(%term: i32, %old: i32):
    %sum = arith.addi %old, %term : i32
    linalg.yield %sum : i32
  } -> tensor<?x4xi32>
  %centred = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (0, j)>, #same], iterator_types = ["parallel", "parallel"]}
      ins(%terms, %sums : tensor<?x4xi32>, tensor<?x4xi32>) outs(%sums : tensor<?x4xi32>) {
  ^bb0(%term: i32, %sum: i32, %unused: i32):
    %difference = arith.subi %term, %sum : i32
    linalg.yield %difference : i32
  } -> tensor<?x4xi32>
  %all = tensor.insert_slice %centred into %y[0, 0] [%n, 4] [1, 1] : tensor<?x4xi32> into !tensor
  return %all : !tensor
}
