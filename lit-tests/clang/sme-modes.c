// Each function sees the vector length that clang's own build gives it: 4 words in SVE, and 8 when streaming.
// RUN: %{versus-clang} arm-sme "%{qemu-sme},sve-default-vector-length=16" -march=armv8-a+sme+sve -g | FileCheck %s

#include <arm_sme.h>
#include <stdio.h>
#define APART __attribute__((noinline))

APART long plain(void) { return svcntw(); }
APART long streaming(void) __arm_streaming { return svcntw(); }
APART __arm_locally_streaming long local(void) { return svcntw(); }
APART __arm_locally_streaming long both(void) __arm_streaming { return svcntw(); }
APART long either(void) __arm_streaming_compatible { return svcntw(); }
APART __arm_locally_streaming long either_local(void) __arm_streaming_compatible { return svcntw(); }
APART __arm_locally_streaming long either_from_streaming(void) { return either(); }

APART int total(svint32_t x) __arm_streaming_compatible { return svaddv(svptrue_b32(), x); }
APART svint32_t count_up(int from) __arm_streaming_compatible { return svindex_s32(from, 1); }
APART __arm_locally_streaming int total_streaming(void) { return total(count_up(1)); }

// Clearing ZA needs no streaming mode, so this keeps SVE's length.
APART __arm_new("za") long owner(void) {
  svzero_za();
  return svcntw();
}

// Streaming mode has no gathers.
APART int gather(const int *from) {
  return svaddv(svptrue_b32(), svld1_gather_index(svptrue_b32(), from, svindex_s32(0, 2)));
}

typedef long (*Streaming)(void) __arm_streaming;
typedef long (*Either)(void) __arm_streaming_compatible;
Streaming table[] = {streaming, both};
APART long call(Streaming f) { return f() + 100; }
APART long call_last(Streaming f) { return f(); }
APART __arm_locally_streaming long call_either(Either f) { return f() + 100; }

long at_start;
__attribute__((constructor)) void start(void) { at_start = local(); }

int main(void) {
  // CHECK: constructor 8
  printf("constructor %ld\n", at_start);
  // CHECK: direct 4 8 8 8
  printf("direct %ld %ld %ld %ld\n", plain(), streaming(), local(), both());
  // CHECK: compatible 4 8 8
  printf("compatible %ld %ld %ld\n", either(), either_from_streaming(), either_local());
  // CHECK: scalable arguments 10 36
  printf("scalable arguments %d %d\n", total(count_up(1)), total_streaming());
  // CHECK: owner 4 gather 16
  printf("owner %ld gather %d\n", owner(), gather((int[]){1, 2, 3, 4, 5, 6, 7, 8}));
  // CHECK: indirect 108 8 108
  printf("indirect %ld %ld %ld\n", call(table[0]), call_last(table[1]), call_either(either));
}
