// A caller's dormant ZA survives every kind of function that uses ZA, and so does a function's own across its calls.
// RUN: split-file %s %t
// RUN: matrix-compile %t/code.mlir --target arm-sme --emit obj -o %t/code.o
// RUN: %{cc-sme} %t/main.c %t/code.o -o %t/main && %{qemu-sme} %t/main | FileCheck %s
// RUN: matrix-compile %t/code.mlir --target arm-sme2 -O0 --emit asm -o %t/code.s
// RUN: %{cc-sme} %t/main.c %t/code.s -o %t/main && %{qemu-sme} %t/main | FileCheck %s
// RUN: llvm-nm %t/code.o | FileCheck %s --check-prefix=SYMBOLS --implicit-check-not="U __arm"

// CHECK: marked: saved, gave 7
// CHECK: old_name: saved, gave 7
// CHECK: unmarked: saved, gave 7
// CHECK: by_hand: saved, gave 7
// CHECK: contracts: saved, gave 12
// CHECK: keeps_tile: saved, gave 19
// CHECK: calls_out: saved, gave 7
// CHECK: untouched: still dormant, gave 7
// SYMBOLS-DAG: W __arm_tpidr2_restore
// SYMBOLS-DAG: W __arm_tpidr2_save

//--- code.mlir
func.func private @put(%x: f32) attributes {arm_inout_za} {
  %slice = arith.constant 1 : i32
  %all = arith.constant dense<true> : vector<[4]xi1>
  %lanes = vector.broadcast %x : f32 to vector<[4]xf32>
  "arm_sme.intr.write.horiz"(%slice, %all, %lanes) {tile_id = 0 : i32} : (i32, vector<[4]xi1>, vector<[4]xf32>) -> ()
  return
}

func.func private @get() -> f32 attributes {arm_in_za} {
  %slice = arith.constant 1 : i32
  %all = arith.constant dense<true> : vector<[4]xi1>
  %zeros = arith.constant dense<0.0> : vector<[4]xf32>
  %lanes = "arm_sme.intr.read.horiz"(%zeros, %all, %slice) {tile_id = 0 : i32} : (vector<[4]xf32>, vector<[4]xi1>, i32) -> vector<[4]xf32>
  %x = vector.extract %lanes[2] : f32 from vector<[4]xf32>
  return %x : f32
}

func.func @marked(%x: f32) -> f32 attributes {arm_za} {
  call @put(%x) : (f32) -> ()
  %y = call @get() : () -> f32
  return %y : f32
}

func.func @old_name(%x: f32) -> f32 attributes {aarch64_pstate_za_new} {
  call @put(%x) : (f32) -> ()
  %y = call @get() : () -> f32
  return %y : f32
}

func.func @unmarked(%x: f32) -> f32 {
  call @put(%x) : (f32) -> ()
  %y = call @get() : () -> f32
  return %y : f32
}

func.func @by_hand(%x: f32) -> f32 {
  "arm_sme.intr.za.enable"() : () -> ()
  call @put(%x) : (f32) -> ()
  "arm_sme.intr.za.disable"() : () -> ()
  "arm_sme.intr.za.enable"() : () -> ()
  %zero = call @get() : () -> f32
  "arm_sme.intr.za.disable"() : () -> ()
  %y = arith.addf %x, %zero : f32
  return %y : f32
}

memref.global @twos : memref<3x3xf32> = dense<2.0>
memref.global @sums : memref<3x3xf32> = dense<0.0>

func.func @contracts(%x: f32) -> f32 attributes {arm_za} {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %a = memref.get_global @twos : memref<3x3xf32>
  %c = memref.get_global @sums : memref<3x3xf32>
  linalg.fill ins(%zero : f32) outs(%c : memref<3x3xf32>)
  linalg.matmul ins(%a, %a : memref<3x3xf32>, memref<3x3xf32>) outs(%c : memref<3x3xf32>)
  %y = memref.load %c[%c1, %c1] : memref<3x3xf32>
  return %y : f32
}

func.func @keeps_tile(%x: f32) -> f32 attributes {arm_za} {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  call @put(%x) : (f32) -> ()
  %a = memref.get_global @twos : memref<3x3xf32>
  %c = memref.get_global @sums : memref<3x3xf32>
  linalg.fill ins(%zero : f32) outs(%c : memref<3x3xf32>)
  linalg.matmul ins(%a, %a : memref<3x3xf32>, memref<3x3xf32>) outs(%c : memref<3x3xf32>)
  %sum = memref.load %c[%c1, %c1] : memref<3x3xf32>
  %kept = call @get() : () -> f32
  %y = arith.addf %sum, %kept : f32
  return %y : f32
}

func.func private @use_za_elsewhere()

func.func @calls_out(%x: f32) -> f32 attributes {arm_za} {
  call @put(%x) : (f32) -> ()
  call @use_za_elsewhere() : () -> ()
  %y = call @get() : () -> f32
  return %y : f32
}

func.func @untouched(%x: f32) -> f32 {
  return %x : f32
}

//--- main.c
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 32 };
typedef float Function(float);
Function _mlir_ciface_marked, _mlir_ciface_old_name, _mlir_ciface_unmarked, _mlir_ciface_by_hand, _mlir_ciface_contracts,
    _mlir_ciface_keeps_tile, _mlir_ciface_calls_out, _mlir_ciface_untouched;

void use_za_elsewhere(void) { _mlir_ciface_unmarked(99); }

static void check(const char *name, Function *function) {
  _Alignas(16) uint8_t contents[BYTES][BYTES], buffer[BYTES][BYTES] = {0};
  _Alignas(16) struct { void *buffer; uint16_t slices; uint8_t reserved[6]; } block = {buffer, BYTES}, *pending;
  uint64_t state;
  __asm__ volatile("smstart za");
  for (int row = 0; row < BYTES; row++) {
    for (int column = 0; column < BYTES; column++)
      contents[row][column] = 7 * row + column + 1;
    __asm__ volatile("mov w12, %w0\nldr za[w12, 0], [%1]" ::"r"(row), "r"(contents[row]) : "x12", "memory");
  }
  __asm__ volatile("msr TPIDR2_EL0, %0" ::"r"(&block) : "memory");
  float result = function(7);
  __asm__ volatile("mrs %0, TPIDR2_EL0\nmrs %1, SVCR\nmsr TPIDR2_EL0, xzr\nsmstop za" : "=&r"(pending), "=&r"(state)::"memory");
  int saved = !pending && state == 0 && !memcmp(buffer, contents, sizeof buffer);
  printf("%s: %s, gave %g\n", name, saved ? "saved" : pending == &block && state == 2 ? "still dormant" : "LOST", result);
}

#define CHECK(name) check(#name, _mlir_ciface_##name)

int main(void) {
  CHECK(marked), CHECK(old_name), CHECK(unmarked), CHECK(by_hand);
  CHECK(contracts), CHECK(keeps_tile), CHECK(calls_out), CHECK(untouched);
}
