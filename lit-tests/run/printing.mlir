// A whole program prints what it prints under mlir-runner, on every CPU.
// RUN: matrix-run %s --target native | FileCheck %s --strict-whitespace
// RUN: matrix-run %s --target arm-sme | FileCheck %s --strict-whitespace
// RUN: matrix-run %s --target ppc-mma | FileCheck %s --strict-whitespace
// RUN: matrix-run %s --target ppc-mma --triple powerpc64-unknown-linux-gnu | FileCheck %s --strict-whitespace

func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefI32(tensor<*xi32>) attributes {llvm.emit_c_interface}
func.func private @printMemrefF16(memref<*xf16>) attributes {llvm.emit_c_interface}

memref.global constant @halves : memref<3xf16> = dense<[-0.5, 65504.0, 5.96e-08]>

func.func @main() -> i32 {
  // CHECK: ( ( 1.5, -2, 1e+06 ), ( 0.000123457, 1e-05, inf ) )
  %floats = arith.constant dense<[[1.5, -2.0, 999999.7], [0.00012345678, 0.00001, 0x7F800000]]> : vector<2x3xf32>
  vector.print %floats : vector<2x3xf32>
  // CHECK-NEXT: ( -128, 7 )
  %bytes = arith.constant dense<[-128, 7]> : vector<2xi8>
  vector.print %bytes : vector<2xi8>
  // CHECK-NEXT: -3.5
  %brain = arith.constant -3.5 : bf16
  vector.print %brain : bf16
  // CHECK-NEXT: words
  vector.print str "words\n"

  // CHECK-NEXT: Unranked Memref base@ = 0x{{[0-9a-f]+}} rank = 2 offset = 0 sizes = [2, 2] strides = [2, 1] data =
  // CHECK-NEXT{LITERAL}: [[7,   10],
  // CHECK-NEXT: {{^}} [15,   22]]
  %a = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %zeros = arith.constant dense<0> : tensor<2x2xi32>
  %square = linalg.matmul ins(%a, %a : tensor<2x2xi32>, tensor<2x2xi32>) outs(%zeros : tensor<2x2xi32>) -> tensor<2x2xi32>
  %any_square = tensor.cast %square : tensor<2x2xi32> to tensor<*xi32>
  call @printMemrefI32(%any_square) : (tensor<*xi32>) -> ()

  // CHECK-NEXT: rank = 0 offset = 0 sizes = [] strides = [] data =
  // CHECK-NEXT: [0.25]
  %cell = memref.alloca() : memref<f32>
  %quarter = arith.constant 0.25 : f32
  memref.store %quarter, %cell[] : memref<f32>
  %any_cell = memref.cast %cell : memref<f32> to memref<*xf32>
  call @printMemrefF32(%any_cell) : (memref<*xf32>) -> ()

  // CHECK: [-0.5,  65504,  5.96046e-08]
  %halves = memref.get_global @halves : memref<3xf16>
  %any_halves = memref.cast %halves : memref<3xf16> to memref<*xf16>
  call @printMemrefF16(%any_halves) : (memref<*xf16>) -> ()

  // CHECK-NEXT: 42
  %status = arith.constant 42 : i32
  return %status : i32
}
