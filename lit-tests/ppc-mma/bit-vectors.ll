; Imported IR may do with <512 x i1> and <256 x i1> what LLVM itself would abort on or read as zeros.
; RUN: split-file %s %t
; RUN: matrix-translate --import-llvm %t/code.ll -o %t/code.mlir
; RUN: matrix-translate --mlir-to-llvmir %t/code.mlir | FileCheck %s --check-prefix=AGAIN
; RUN: matrix-compile %t/code.mlir --target ppc-mma -O0 --emit obj -o %t/code.o
; RUN: %{cc-mma} %t/main.c %t/code.o -o %t/main && %{qemu-mma} %t/main | FileCheck %s
; RUN: matrix-compile %t/code.mlir --target ppc-mma -O3 --emit obj -o %t/code.o
; RUN: %{cc-mma} %t/main.c %t/code.o -o %t/main && %{qemu-mma} %t/main | FileCheck %s

; AGAIN-DAG: load <512 x i1>
; AGAIN-DAG: phi <512 x i1>
; AGAIN-DAG: store <256 x i1>
; CHECK: reloaded: 1 4 7 10 10 14 18 22 19 24 29 34 28 34 40 46
; CHECK: cast: 1 4 7 10 10 14 18 22 19 24 29 34 28 34 40 46
; CHECK: zero: 1 2 3 4 2 4 6 8 3 6 9 12 4 8 12 16
; CHECK: pair: 4 5 6 7 0 1 2 3 8 9 10 11 12 13 14 15

;--- code.ll
@x = constant <4 x float> <float 1.0, float 2.0, float 3.0, float 4.0>

define void @reloaded(ptr %p) {
  %data = load <16 x float>, ptr %p, align 4
  %doubled = fadd <16 x float> %data, %data
  store <16 x float> %doubled, ptr %p, align 4
  %acc = load <512 x i1>, ptr %p, align 4
  %x = load <16 x i8>, ptr @x
  %sum = call <512 x i1> @llvm.ppc.mma.xvf32gerpp(<512 x i1> %acc, <16 x i8> %x, <16 x i8> %x)
  store <512 x i1> %sum, ptr %p, align 4
  ret void
}

define void @cast(ptr %p) {
  %data = load <16 x float>, ptr %p, align 4
  %doubled = fadd <16 x float> %data, %data
  %acc = bitcast <16 x float> %doubled to <512 x i1>
  %x = load <16 x i8>, ptr @x
  %sum = call <512 x i1> @llvm.ppc.mma.xvf32gerpp(<512 x i1> %acc, <16 x i8> %x, <16 x i8> %x)
  %floats = bitcast <512 x i1> %sum to <16 x float>
  store <16 x float> %floats, ptr %p, align 4
  ret void
}

define void @zero(ptr %p) {
entry:
  %x = load <16 x i8>, ptr @x
  %given = icmp ne ptr %p, null
  br i1 %given, label %add, label %load
load:
  %loaded = load <512 x i1>, ptr @x, align 4
  br label %add
add:
  %acc = phi <512 x i1> [zeroinitializer, %entry], [%loaded, %load]
  %sum = call <512 x i1> @llvm.ppc.mma.xvf32gerpp(<512 x i1> %acc, <16 x i8> %x, <16 x i8> %x)
  %chosen = select i1 %given, <512 x i1> %sum, <512 x i1> undef
  store <512 x i1> %chosen, ptr %p, align 4
  ret void
}

; Little-endian, the intrinsic that assembles takes its halves in the other order than the one that disassembles gives them.
define void @pair(ptr %p) {
  %pair = load <256 x i1>, ptr %p, align 4
  %halves = call { <16 x i8>, <16 x i8> } @llvm.ppc.vsx.disassemble.pair(<256 x i1> %pair)
  %first = extractvalue { <16 x i8>, <16 x i8> } %halves, 0
  %second = extractvalue { <16 x i8>, <16 x i8> } %halves, 1
  %swapped = call <256 x i1> @llvm.ppc.vsx.assemble.pair(<16 x i8> %first, <16 x i8> %second)
  store <256 x i1> %swapped, ptr %p, align 4
  ret void
}

;--- main.c
#include <stdio.h>

void reloaded(float *), cast(float *), zero(float *), pair(float *);

static void show(const char *name, void (*function)(float *)) {
  float data[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  function(data);
  printf("%s:", name);
  for (int i = 0; i < 16; i++)
    printf(" %g", data[i]);
  puts("");
}

int main(void) { show("reloaded", reloaded), show("cast", cast), show("zero", zero), show("pair", pair); }
