// Copies and fills of any length work in streaming mode, and a function may be compatible with both modes.
// RUN: split-file %s %t
// RUN: matrix-compile %t/code.mlir --target arm-sme --emit obj -o %t/code.o
// RUN: llvm-nm %t/code.o | FileCheck %s --check-prefix=SYMBOLS --implicit-check-not=__arm
// RUN: %{cc-sme} %t/main.c %t/code.o -o %t/main && %{qemu-sme} %t/main | FileCheck %s

// SYMBOLS: W __arm_get_current_vg
// SYMBOLS: W __arm_sc_memcpy
// SYMBOLS: W __arm_sc_memmove
// SYMBOLS: W __arm_sc_memset
// SYMBOLS: W __arm_sme_state
// CHECK: 0 wrong
// CHECK: called in mode 0
// CHECK: called in mode 0

//--- code.mlir
llvm.func @copy(%to: !llvm.ptr, %from: !llvm.ptr, %count: i64) attributes {arm_locally_streaming} {
  "llvm.intr.memcpy"(%to, %from, %count) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  llvm.return
}

llvm.func @move(%to: !llvm.ptr, %from: !llvm.ptr, %count: i64) attributes {arm_locally_streaming} {
  "llvm.intr.memmove"(%to, %from, %count) {isVolatile = false} : (!llvm.ptr, !llvm.ptr, i64) -> ()
  llvm.return
}

llvm.func @fill(%to: !llvm.ptr, %byte: i8, %count: i64) attributes {arm_locally_streaming} {
  "llvm.intr.memset"(%to, %byte, %count) {isVolatile = false} : (!llvm.ptr, i8, i64) -> ()
  llvm.return
}

llvm.func @report()

llvm.func @either() attributes {arm_streaming_compatible, no_inline} {
  llvm.call @report() : () -> ()
  llvm.return
}

llvm.func @from_streaming() attributes {arm_locally_streaming} {
  llvm.call @either() : () -> ()
  llvm.return
}

//--- main.c
#include <stdio.h>
#include <string.h>

void copy(char *, char *, long), move(char *, char *, long), fill(char *, char, long), either(void), from_streaming(void);

void report(void) {
  long state;
  __asm__ volatile("mrs %0, SVCR" : "=r"(state));
  printf("called in mode %ld\n", state);
}

int main(void) {
  int wrong = 0;
  for (int count = 0; count < 50; count++)
    for (int to = 0; to < 40; to++) {
      char ours[200], libc[200];
      for (int i = 0; i < 200; i++)
        ours[i] = libc[i] = i;
      move(ours + to, ours + 19, count), memmove(libc + to, libc + 19, count);
      copy(ours + 100, ours + to, count), memcpy(libc + 100, libc + to, count);
      fill(ours + 150, -3, count), memset(libc + 150, -3, count);
      wrong += memcmp(ours, libc, 200) != 0;
    }
  printf("%d wrong\n", wrong);
  either();
  from_streaming();
}
