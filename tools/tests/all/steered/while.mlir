!t = tensor<4xi32>

func.func @yielded_twice() -> (!t, !t) {
  %0 = arith.constant 0 : index
  %bound = arith.constant 4 : i32
  %start = arith.constant dense<[1, 2, 3, 4]> : !t
  %x, %y = scf.while (%a = %start, %b = %start) : (!t, !t) -> (!t, !t) {
    %empty = tensor.empty() : !t
    %sum = linalg.add ins(%a, %b : !t, !t) outs(%empty : !t) -> !t
    %first = tensor.extract %sum[%0] : !t
    %goes_on = arith.cmpi slt, %first, %bound : i32
    scf.condition(%goes_on) %sum, %sum : !t, !t
  } do {
  ^bb0(%a: !t, %b: !t):
    scf.yield %a, %b : !t, !t
  }
  %new = arith.constant dense<99> : tensor<1xi32>
  %updated = tensor.insert_slice %new into %y[0] [1] [1] : tensor<1xi32> into !t
  return %x, %updated : !t, !t
}
