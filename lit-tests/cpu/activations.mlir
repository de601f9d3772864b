// The polynomials need no libm, and stay within the documented distance of f64's results.
// RUN: matrix-compile %s --target native --emit llvm | FileCheck %s --check-prefix=CALLS
// RUN: matrix-run %s --target native | FileCheck %s
// RUN: matrix-run %s --target x86 | FileCheck %s
// CALLS-NOT: {{@(expf|logf|erff|tanhf|llvm.exp.f32|llvm.tanh.f32)}}

!line = memref<200000xf32>
#same = affine_map<(i) -> (i)>

// The error in units of the last place of the exact value, or of the smallest normal number.
func.func private @worse(%so_far: f64, %got: f32, %exact: f64) -> f64 {
  %exponent_bits = arith.constant 0x7F800000 : i32
  %smallest = arith.constant 1.17549435e-38 : f64
  %epsilon = arith.constant 1.1920928955078125e-7 : f64
  %near = arith.truncf %exact : f64 to f32
  %bits = arith.bitcast %near : f32 to i32
  %power_bits = arith.andi %bits, %exponent_bits : i32
  %power = arith.bitcast %power_bits : i32 to f32
  %wide_power = arith.extf %power : f32 to f64
  %place = arith.mulf %wide_power, %epsilon : f64
  %unit = arith.maximumf %place, %smallest : f64
  %wide = arith.extf %got : f32 to f64
  %difference = arith.subf %wide, %exact : f64
  %distance = math.absf %difference : f64
  %units = arith.divf %distance, %unit : f64
  %worst = arith.maximumf %so_far, %units : f64
  return %worst : f64
}

// CHECK-COUNT-4: {{^[0-5]$}}
func.func @main() -> (f64, f64, f64, f64) {
  %x = memref.alloc() : !line
  %exp = memref.alloc() : !line
  %erf = memref.alloc() : !line
  %tanh = memref.alloc() : !line
  %log = memref.alloc() : !line
  // Cubes from -88 to 88, which are dense near zero.
  %middle = arith.constant 100000.0 : f32
  %scale = arith.constant 4.447e-5 : f32
  linalg.generic {indexing_maps = [#same, #same, #same, #same, #same], iterator_types = ["parallel"]}
      outs(%x, %exp, %erf, %tanh, %log : !line, !line, !line, !line, !line) {
  ^bb0(%0: f32, %1: f32, %2: f32, %3: f32, %4: f32):
    %i = linalg.index 0 : index
    %whole = arith.index_cast %i : index to i32
    %number = arith.sitofp %whole : i32 to f32
    %centred = arith.subf %number, %middle : f32
    %root = arith.mulf %centred, %scale : f32
    %square = arith.mulf %root, %root : f32
    %cube = arith.mulf %square, %root : f32
    %a = math.exp %cube : f32
    %b = math.erf %cube : f32
    %c = math.tanh %cube : f32
    %d = math.log %a : f32
    linalg.yield %cube, %a, %b, %c, %d : f32, f32, f32, f32, f32
  }
  %zero = arith.constant 0.0 : f64
  %worst:4 = affine.for %i = 0 to 200000 iter_args(%a = %zero, %b = %zero, %c = %zero, %d = %zero) -> (f64, f64, f64, f64) {
    %narrow = memref.load %x[%i] : !line
    %wide = arith.extf %narrow : f32 to f64
    %got_exp = memref.load %exp[%i] : !line
    %got_erf = memref.load %erf[%i] : !line
    %got_tanh = memref.load %tanh[%i] : !line
    %exact_exp = math.exp %wide : f64
    %exact_erf = math.erf %wide : f64
    %exact_tanh = math.tanh %wide : f64
    %0 = func.call @worse(%a, %got_exp, %exact_exp) : (f64, f32, f64) -> f64
    %1 = func.call @worse(%b, %got_erf, %exact_erf) : (f64, f32, f64) -> f64
    %2 = func.call @worse(%c, %got_tanh, %exact_tanh) : (f64, f32, f64) -> f64
    // The least powers are 0, whose logarithm is no number to measure from.
    %power = arith.extf %got_exp : f32 to f64
    %exact_log = math.log %power : f64
    %got_log = memref.load %log[%i] : !line
    %worse = func.call @worse(%d, %got_log, %exact_log) : (f64, f32, f64) -> f64
    %is_positive = arith.cmpf ogt, %power, %zero : f64
    %3 = arith.select %is_positive, %worse, %d : f64
    affine.yield %0, %1, %2, %3 : f64, f64, f64, f64
  }
  %exp_units = math.ceil %worst#0 : f64
  %erf_units = math.ceil %worst#1 : f64
  %tanh_units = math.ceil %worst#2 : f64
  %log_units = math.ceil %worst#3 : f64
  return %exp_units, %erf_units, %tanh_units, %log_units : f64, f64, f64, f64
}

// RUN: matrix-run %s --target native --entry extremes | FileCheck %s --check-prefix=EXTREMES
// EXTREMES: ( 0, 0, 1, inf, inf, {{-?}}NaN )
// EXTREMES: ( -1, -1, 0, 1, 1, {{-?}}NaN )
// EXTREMES: ( -1, -1, 0, 1, 1, {{-?}}NaN )
func.func @extremes() -> (vector<6xf32>, vector<6xf32>, vector<6xf32>) {
  %x = arith.constant dense<[0xFF800000, -200.0, 0.0, 200.0, 0x7F800000, 0x7FC00000]> : tensor<6xf32>
  %exp = linalg.exp ins(%x : tensor<6xf32>) outs(%x : tensor<6xf32>) -> tensor<6xf32>
  %erf = linalg.erf ins(%x : tensor<6xf32>) outs(%x : tensor<6xf32>) -> tensor<6xf32>
  %tanh = linalg.tanh ins(%x : tensor<6xf32>) outs(%x : tensor<6xf32>) -> tensor<6xf32>
  %i = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %a = vector.transfer_read %exp[%i], %pad : tensor<6xf32>, vector<6xf32>
  %b = vector.transfer_read %erf[%i], %pad : tensor<6xf32>, vector<6xf32>
  %c = vector.transfer_read %tanh[%i], %pad : tensor<6xf32>, vector<6xf32>
  return %a, %b, %c : vector<6xf32>, vector<6xf32>, vector<6xf32>
}
