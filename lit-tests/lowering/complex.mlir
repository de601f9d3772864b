// Named linalg ops work on complex numbers.
// RUN: matrix-run %s --target native | FileCheck %s
// RUN: matrix-run %s --target arm-sme | FileCheck %s
// RUN: matrix-run %s --target ppc-mma | FileCheck %s
// RUN: matrix-run %s --target native --check | FileCheck %s --check-prefix=REFERENCE
// REFERENCE: matches the reference

!square = tensor<2x2xcomplex<f32>>

func.func @main() -> (f32, f32, f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = arith.constant dense<[[(1.0, 2.0), (3.0, -1.0)], [(0.0, 1.0), (2.0, 2.0)]]> : !square
  %zero = complex.constant [0.0 : f32, 0.0 : f32] : complex<f32>
  %empty = tensor.empty() : !square
  %zeros = linalg.fill ins(%zero : complex<f32>) outs(%empty : !square) -> !square
  %product = linalg.matmul ins(%a, %a : !square, !square) outs(%zeros : !square) -> !square
  %sum = linalg.add ins(%product, %a : !square, !square) outs(%empty : !square) -> !square
  %corner = tensor.extract %sum[%c0, %c1] : !square
  // CHECK: {{^}}16{{$}}
  // CHECK-NEXT: {{^}}8{{$}}
  %re = complex.re %corner : complex<f32>
  %im = complex.im %corner : complex<f32>

  %v = arith.constant dense<[(1.0, 2.0), (3.0, -4.0)]> : tensor<2xcomplex<f64>>
  %start = arith.constant dense<(0.5, 0.0)> : tensor<complex<f64>>
  %dot = linalg.dot ins(%v, %v : tensor<2xcomplex<f64>>, tensor<2xcomplex<f64>>) outs(%start : tensor<complex<f64>>) -> tensor<complex<f64>>
  %total = tensor.extract %dot[] : tensor<complex<f64>>
  // CHECK-NEXT: {{^}}-9.5{{$}}
  // CHECK-NEXT: {{^}}-20{{$}}
  %wide_re = complex.re %total : complex<f64>
  %wide_im = complex.im %total : complex<f64>
  return %re, %im, %wide_re, %wide_im : f32, f32, f64, f64
}
