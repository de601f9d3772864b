// Code that asks before it uses SME, or is indifferent to ZA, runs on a core that has none.
// RUN: %{versus-clang} arm-sme "qemu-execve-aarch64 -cpu cortex-a72" -march=armv8-a | FileCheck %s

#include <arm_sme.h>
#include <stdio.h>

__attribute__((noinline)) void report(void) __arm_agnostic("sme_za_state") {
  // CHECK: has 0
  printf("has %d\n", __arm_has_sme());
}

int main(void) {
  __arm_za_disable();
  report();
}
