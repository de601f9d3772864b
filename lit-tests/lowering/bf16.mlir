// bf16 gives the same bits on every CPU, and needs nothing that libgcc 12 lacks.
// RUN: split-file %s %t
// RUN: matrix-compile %t/code.mlir --target native --emit obj -o %t/native.o
// RUN: clang %t/main.c %t/native.o -lm -o %t/native && %t/native | FileCheck %s
// RUN: matrix-compile %t/code.mlir --target ppc-mma --emit obj -o %t/mma.o
// RUN: %{cc-mma} %t/main.c %t/mma.o -lm -o %t/mma && %{qemu-mma} %t/mma | FileCheck %s
// RUN: matrix-compile %t/code.mlir --target ppc-mma -O0 --emit obj -o %t/mma.o
// RUN: %{cc-mma} %t/main.c %t/mma.o -lm -o %t/mma && %{qemu-mma} %t/mma | FileCheck %s
// RUN: matrix-compile %t/code.mlir --target arm-sme --emit obj -o %t/sme.o
// RUN: %{cc-sme} %t/main.c %t/sme.o -lm -o %t/sme && %{qemu-sme} %t/sme | FileCheck %s

// Ties go to even. Just past a tie goes up, though f32 can't tell it from the tie.
// CHECK: rounded 3f80 3f82 3f81 bf81 7f80 0001 7fc0
// CHECK: integer 4e81
// 256 + 1 is 256 in bf16, however often it is added.
// CHECK: sum 256
// CHECK: root 1.4140625
// CHECK: table -2.5 3
// A subnormal and a signalling NaN cross a call and a loop as they are.
// CHECK: passed 0001 7f81

//--- code.mlir
func.func @rounded(%x: f64) -> i32 {
  %y = arith.truncf %x : f64 to bf16
  %bits = arith.bitcast %y : bf16 to i16
  %word = arith.extui %bits : i16 to i32
  return %word : i32
}

func.func @integer(%x: i32) -> i32 {
  %y = arith.sitofp %x : i32 to bf16
  %bits = arith.bitcast %y : bf16 to i16
  %word = arith.extui %bits : i16 to i32
  return %word : i32
}

func.func private @add(%a: bf16, %b: bf16) -> bf16 {
  %sum = arith.addf %a, %b : bf16
  return %sum : bf16
}

func.func @sum(%n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : bf16
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %one) -> bf16 {
    %next = func.call @add(%sum, %one) : (bf16, bf16) -> bf16
    scf.yield %next : bf16
  }
  %wide = arith.extf %sum : bf16 to f64
  return %wide : f64
}

func.func private @both(%lanes: vector<2x4xbf16>, %x: bf16) -> (vector<2x4xbf16>, bf16) {
  return %lanes, %x : vector<2x4xbf16>, bf16
}

func.func @root(%x: f32) -> f32 {
  %narrow = arith.truncf %x : f32 to bf16
  %lanes = vector.broadcast %narrow : bf16 to vector<2x4xbf16>
  %same:2 = call @both(%lanes, %narrow) : (vector<2x4xbf16>, bf16) -> (vector<2x4xbf16>, bf16)
  %roots = math.sqrt %same#0 : vector<2x4xbf16>
  %floor = arith.constant dense<[[0.5, 1.0, 1.25, 0.0], [0.0, 0.0, 1.0, 2.0]]> : vector<2x4xbf16>
  %above = arith.maximumf %roots, %floor : vector<2x4xbf16>
  %root = vector.extract %above[1, 2] : bf16 from vector<2x4xbf16>
  %wide = arith.extf %root : bf16 to f32
  return %wide : f32
}

memref.global "private" constant @numbers : memref<2xbf16> = dense<[-2.5, 3.0]>

func.func @table(%i: index) -> f32 {
  %numbers = memref.get_global @numbers : memref<2xbf16>
  %number = memref.load %numbers[%i] : memref<2xbf16>
  %wide = arith.extf %number : bf16 to f32
  return %wide : f32
}

func.func @after_loop(%x: bf16, %n: index) -> bf16 attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    func.call @opaque() : () -> ()
  }
  return %x : bf16
}

func.func private @opaque()

func.func @passed(%word: i32, %n: index) -> i32 {
  %bits = arith.trunci %word : i32 to i16
  %x = arith.bitcast %bits : i16 to bf16
  %y = call @after_loop(%x, %n) : (bf16, index) -> bf16
  %back = arith.bitcast %y : bf16 to i16
  %wide = arith.extui %back : i16 to i32
  return %wide : i32
}

//--- main.c
#include <stdio.h>

void opaque(void) {}
int rounded(double), integer(int), passed(int, long);
double sum(long);
float root(float), table(long);

int main(void) {
  double cases[] = {0x1.01p0, 0x1.03p0, 0x1.0100000001p0, -0x1.0100000001p0, 1e300, 0x1p-133, __builtin_nan("")};
  printf("rounded");
  for (int i = 0; i < 7; i++)
    printf(" %04x", rounded(cases[i]));
  printf("\ninteger %04x\n", integer(0x40400001));
  printf("sum %g\nroot %.7f\ntable %g %g\n", sum(1000), root(2), table(0), table(1));
  printf("passed %04x %04x\n", passed(0x0001, 3), passed(0x7f81, 3));
}
