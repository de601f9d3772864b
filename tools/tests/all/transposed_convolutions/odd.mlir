// A result without dimensions.
func.func @dot(%x: tensor<2xf32>, %s: tensor<f32>) -> tensor<f32> {
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %z = tensor.insert_slice %x into %zeros[1] [2] [2] : tensor<2xf32> into tensor<4xf32>
  %y = linalg.dot ins(%z, %w : tensor<4xf32>, tensor<4xf32>) outs(%s : tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// A dynamic number of images that is a constant.
func.func @constant_batch(%x: tensor<?x1x4xf32>, %s: tensor<?x2x8xf32>) -> tensor<?x2x8xf32> {
  %w = arith.constant dense<[[[1.0, 2.0]], [[3.0, 4.0]]]> : tensor<2x1x2xf32>
  %n = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty(%n) : tensor<?x1x9xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<?x1x9xf32>) -> tensor<?x1x9xf32>
  %z = tensor.insert_slice %x into %zeros[0, 0, 1] [%n, 1, 4] [1, 1, 2] : tensor<?x1x4xf32> into tensor<?x1x9xf32>
  %y = linalg.conv_1d_ncw_fcw ins(%z, %w : tensor<?x1x9xf32>, tensor<2x1x2xf32>) outs(%s : tensor<?x2x8xf32>) -> tensor<?x2x8xf32>
  return %y : tensor<?x2x8xf32>
}

// The image and the sum are carried by a loop, and the spread image has a second user.
!x = tensor<1x2x4xf32>
!y = tensor<1x2x8xf32>
!z = tensor<1x2x9xf32>
func.func @carried(%x0: !x, %s: !y) -> (!y, !z) {
  %w = arith.constant dense<[[[1.0, 2.0], [0.0, -1.0]], [[3.0, 1.0], [-2.0, 1.0]]]> : tensor<2x2x2xf32>
  %zeros = arith.constant dense<0.0> : !z
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:3 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %x0, %sum = %s, %last = %zeros) -> (!x, !y, !z) {
    %z = tensor.insert_slice %x into %zeros[0, 0, 1] [1, 2, 4] [1, 1, 2] : !x into !z
    %y = linalg.conv_1d_ncw_fcw ins(%z, %w : !z, tensor<2x2x2xf32>) outs(%sum : !y) -> !y
    %next = tensor.extract_slice %y[0, 0, 2] [1, 2, 4] [1, 1, 1] : !y to !x
    scf.yield %next, %y, %z : !x, !y, !z
  }
  return %r#1, %r#2 : !y, !z
}
