!t = tensor<4xi32>
!m = tensor<2x2xi32>
!v = vector<2x2xi32>
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#sum = {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
#max = {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<maxsi>}

func.func private @in_tensor(%v: !v) -> !m {
  %0 = arith.constant 0 : index
  %empty = tensor.empty() : !m
  %full = vector.transfer_write %v, %empty[%0, %0] : !v, !m
  return %full : !m
}

func.func @zero_factor() -> !m {
  %zeros = arith.constant dense<0> : !v
  %a = arith.constant dense<[[1, 2], [3, 4]]> : !v
  %product = vector.contract #sum %a, %zeros, %zeros : !v, !v into !v
  %sum = arith.addi %product, %a : !v
  %result = func.call @in_tensor(%sum) : (!v) -> !m
  return %result : !m
}

func.func @added_to_maximum() -> !m {
  %zeros = arith.constant dense<0> : !v
  %a = arith.constant dense<[[1, 2], [3, 4]]> : !v
  %greatest = vector.contract #max %a, %a, %zeros : !v, !v into !v
  %sum = arith.addi %greatest, %a : !v
  %result = func.call @in_tensor(%sum) : (!v) -> !m
  return %result : !m
}

func.func @yielded_twice() -> (!t, !t) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %2 = arith.constant 2 : index
  %start = arith.constant dense<[1, 2, 3, 4]> : !t
  %x, %y = scf.for %i = %0 to %2 step %1 iter_args(%a = %start, %b = %start) -> (!t, !t) {
    %empty = tensor.empty() : !t
    %sum = linalg.add ins(%a, %b : !t, !t) outs(%empty : !t) -> !t
    scf.yield %sum, %sum : !t, !t
  }
  %new = arith.constant dense<99> : tensor<1xi32>
  %updated = tensor.insert_slice %new into %y[0] [1] [1] : tensor<1xi32> into !t
  return %x, %updated : !t, !t
}

func.func @map_of_first_elements() -> tensor<2xi32> {
  %a = arith.constant dense<[1, 2, 3, 4]> : !t
  %empty = tensor.empty() : !t
  %squares = linalg.mul ins(%a, %a : !t, !t) outs(%empty : !t) -> !t
  %first = tensor.extract_slice %squares[0] [2] [1] : !t to tensor<2xi32>
  %doubled = arith.addi %first, %first : tensor<2xi32>
  return %doubled : tensor<2xi32>
}

func.func @masked_after_unmasked() -> (!m, !m) {
  %a = arith.constant dense<[[1, 2], [3, 4]]> : !v
  %mask = vector.constant_mask [2, 2, 1] : vector<2x2x2xi1>
  %whole = vector.contract #sum %a, %a, %a : !v, !v into !v
  %part = vector.mask %mask { vector.contract #sum %a, %a, %a : !v, !v into !v } : vector<2x2x2xi1> -> !v
  %first = func.call @in_tensor(%whole) : (!v) -> !m
  %second = func.call @in_tensor(%part) : (!v) -> !m
  return %first, %second : !m, !m
}

func.func @masked_reduction_after_unmasked() -> !m {
  %a = arith.constant dense<[[1, 2], [3, 4]]> : !v
  %start = arith.constant dense<10> : vector<2xi32>
  %mask = vector.constant_mask [2, 1] : vector<2x2xi1>
  %whole = vector.multi_reduction <add>, %a, %start [1] : !v to vector<2xi32>
  %part = vector.mask %mask { vector.multi_reduction <add>, %a, %start [1] : !v to vector<2xi32> } : vector<2x2xi1> -> vector<2xi32>
  %rest = arith.subi %whole, %part : vector<2xi32>
  %rows = vector.broadcast %rest : vector<2xi32> to !v
  %result = func.call @in_tensor(%rows) : (!v) -> !m
  return %result : !m
}

func.func @padded_at_a_changing_offset() -> !m {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %row = arith.constant dense<[[1, 2]]> : tensor<1x2xi32>
  %b = arith.constant dense<[[1, 2], [3, 4]]> : !m
  %total = scf.for %i = %0 to %2 step %1 iter_args(%sum = %b) -> !m {
    %empty = tensor.empty() : !m
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : !m) -> !m
    %padded = tensor.insert_slice %row into %zeros[%i, 0] [1, 2] [1, 1] : tensor<1x2xi32> into !m
    %next = linalg.matmul ins(%padded, %b : !m, !m) outs(%sum : !m) -> !m
    scf.yield %next : !m
  }
  return %total : !m
}
