// Power10's builtins, with debug information.
// RUN: %{versus-clang} ppc-mma "%{qemu-mma}" -mcpu=pwr10 -g | FileCheck %s

#include <stdio.h>

typedef __vector unsigned char Row;

__attribute__((noinline)) void floats(Row *a, Row *b, long depth, void *c) {
  __vector_quad sum;
  __builtin_mma_xxsetaccz(&sum);
  for (long k = 0; k < depth; k++) __builtin_mma_xvf32gerpp(&sum, a[k], b[k]);
  __builtin_mma_disassemble_acc(c, &sum);
}

__attribute__((noinline)) void doubles(const __vector_pair *a, Row *b, void *c) {
  __vector_pair column = __builtin_vsx_lxvp(0L, a);
  __vector_quad sum;
  __builtin_mma_xvf64ger(&sum, column, b[0]);
  __builtin_mma_pmxvf64gerpp(&sum, column, b[1], 0xf, 0x1);
  __builtin_mma_disassemble_acc(c, &sum);
}

int main(void) {
  _Alignas(32) float a[12], b[12], c[16];
  for (int i = 0; i < 12; i++) a[i] = i, b[i] = 12 - i;
  floats((Row *)a, (Row *)b, 3, c);
  // CHECK: 64 52 40 28 88 73 58 43 112 94 76 58 136 115 94 73
  for (int i = 0; i < 16; i++) printf("%g ", c[i]);
  _Alignas(32) double x[4] = {1, 2, 3, 4}, y[4] = {1, 2, 10, 20}, z[8];
  doubles((__vector_pair *)x, (Row *)y, z);
  // CHECK-SAME: 11 0 22 0 33 0 44 0
  for (int i = 0; i < 8; i++) printf("%g ", z[i]);
}
