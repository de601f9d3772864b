// ZA and ZT0 hold what the ACLE says across every kind of call, on a core without SVE.
// RUN: %{versus-clang} arm-sme2 "%{qemu-sme}" -march=armv8-a+sme2 | FileCheck %s

#include <arm_sme.h>
#include <stdio.h>
#define APART __attribute__((noinline))

enum { SIDE = 8, ROW_BYTES = 32 };

APART void add_product(int x) __arm_streaming __arm_inout("za") {
  svmopa_za32_m(0, svptrue_b32(), svptrue_b32(), svdup_f32(x), svcvt_f32_x(svptrue_b32(), svindex_s32(1, 1)));
}

APART int row_sum(void) __arm_streaming __arm_in("za") {
  return svaddv(svptrue_b32(), svread_hor_za32_m(svdup_f32(0), svptrue_b32(), 0, 1));
}

APART void clear(void) __arm_streaming_compatible __arm_out("za") { svzero_za(); }

APART int borrow(void) __arm_streaming __arm_preserves("za") {
  char saved[ROW_BYTES][ROW_BYTES];
  for (int i = 0; i < ROW_BYTES; i++) svstr_za(i, saved[i]);
  clear();
  add_product(100);
  int sum = row_sum();
  for (int i = 0; i < ROW_BYTES; i++) svldr_za(i, saved[i]);
  return sum;
}

APART void set_table(int first) __arm_streaming_compatible __arm_out("zt0") __arm_preserves("za") {
  int table[16];
  for (int i = 0; i < 16; i++) table[i] = first + i;
  svldr_zt(0, table);
}

APART int look_up(void) __arm_streaming __arm_in("zt0") __arm_preserves("za") {
  return svaddv(svptrue_b32(), svluti4_lane_zt_s32(0, svdup_u8(0x21), 0));
}

APART __arm_new("za", "zt0") __arm_locally_streaming void scribble(void) {
  add_product(7);
  set_table(1000);
}

APART void agnostic(void) __arm_agnostic("sme_za_state") { scribble(); }

void (*volatile shared)(int) __arm_streaming __arm_inout("za") = add_product;
void (*volatile private)(void) = scribble;
void (*volatile indifferent)(void) __arm_agnostic("sme_za_state") = agnostic;

APART __arm_new("za", "zt0") __arm_locally_streaming void keep_state(void) {
  set_table(10);
  add_product(1);
  // CHECK: direct 36 92
  printf("direct %d %d\n", row_sum(), look_up());
  shared(2);
  // CHECK: indirect 108
  printf("indirect %d\n", row_sum());
  int borrowed = borrow();
  // CHECK: preserved 3600 108
  printf("preserved %d %d\n", borrowed, row_sum());
  private();
  // CHECK: lazily saved 108 92
  printf("lazily saved %d %d\n", row_sum(), look_up());
  agnostic();
  indifferent();
  // CHECK: agnostic 108 92
  printf("agnostic %d %d\n", row_sum(), look_up());
}

APART int first_entry(void) __arm_in("zt0") {
  int table[16];
  svstr_zt(0, table);
  return table[0];
}

APART __arm_new("zt0") int table_alone(void) {
  svldr_zt(0, (int[16]){172});
  scribble();
  return first_entry();
}

// Four rows at once, with tuples and a predicate that is a counter.
APART __arm_new("za") __arm_locally_streaming void multiply_rows(int slice, const float *x, float *out) {
  svcount_t all = svptrue_c32();
  svfloat32x4_t rows = svld1_x4(all, x);
  svmla_za32_vg1x4(slice, rows, svdup_f32(2));
  svmla_za32_vg1x4(slice, rows, rows);
  svst1(all, out, svread_za32_f32_vg1x4(slice));
}

APART __arm_locally_streaming long find(const char *text, long length) {
  char copy[16];
  __arm_sc_memcpy(copy, text, length);
  return __arm_sc_memchr(copy, 'z', length) ? -1 : (char *)__arm_sc_memchr(copy, 't', length) - copy;
}

int main(void) {
  keep_state();
  agnostic();
  // CHECK: table alone 172
  printf("table alone %d\n", table_alone());
  float x[4 * SIDE], out[4 * SIDE];
  for (int i = 0; i < 4 * SIDE; i++) x[i] = i;
  multiply_rows(1, x, out);
  // CHECK: rows 3 120 1023
  printf("rows %g %g %g\n", out[1], out[10], out[31]);
  __arm_za_disable();
  // CHECK: routines 2 1 0
  printf("routines %ld %d %d\n", find("matrix", 6), __arm_has_sme(), __arm_in_streaming_mode());
}
