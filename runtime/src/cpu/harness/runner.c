// The functions that programs written for mlir-runner call, with the same output.
// They are weak, so a program may define its own.
#define EXPORT __attribute__((weak))

static double from_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31 ? (fraction ? __builtin_nan("") : __builtin_inf())
                : exponent     ? (1024 + fraction) * 0x1p-25 * (1u << exponent)
                               : fraction * 0x1p-24;
  return bits >> 15 ? -size : size;
}

static double from_bf16(uint16_t bits) { return (union { uint32_t bits; float value; }){(uint32_t)bits << 16}.value; }

EXPORT void printI64(int64_t value) { printf("%ld", value); }
EXPORT void printU64(uint64_t value) { printf("%lu", value); }
EXPORT void printF64(double value) { printf("%g", value); }
EXPORT void printF32(float value) { printf("%g", value); }
EXPORT void printF16(uint16_t bits) { printf("%g", from_f16(bits)); }
EXPORT void printBF16(uint16_t bits) { printf("%g", from_bf16(bits)); }
EXPORT void printString(const char *text) { printf("%s", text); }
EXPORT void printOpen(void) { printf("( "); }
EXPORT void printClose(void) { printf(" )"); }
EXPORT void printComma(void) { printf(", "); }
EXPORT void printNewline(void) { printf("\n"); }
EXPORT int64_t _mlir_ciface_nanoTime(void) { return nanoseconds(); }
EXPORT int64_t nanoTime(void) { return nanoseconds(); }
EXPORT double rtclock(void) { return nanoseconds() * 1e-9; }
#if __STDC_HOSTED__
EXPORT void printFlops(double flops) { fprintf(stderr, "%lf GFLOPS\n", flops / 1e9); }
#endif
#ifdef __aarch64__
#include <sys/prctl.h>

static void set_vector_length(int option, uint32_t bits) {
  if ((prctl(option, bits / 8, 0, 0, 0) & PR_SVE_VL_LEN_MASK) == bits / 8) return;
  fprintf(stderr, "this CPU has no vectors of %u bits\n", bits);
  abort();
}

EXPORT void setArmVLBits(uint32_t bits) { set_vector_length(PR_SVE_SET_VL, bits); }
EXPORT void setArmSVLBits(uint32_t bits) { set_vector_length(PR_SME_SET_VL, bits); }
#endif

struct descriptor {
  char *allocation, *data;
  int64_t offset, sizes_then_strides[];
};

struct unranked {
  int64_t rank;
  struct descriptor *descriptor;
};

enum type { I8, I16, I32, I64, Ind, F16, BF16, F32, F64 };

static void print_element(enum type type, void *data, int64_t at) {
  switch (type) {
  case I8: return (void)printf("%s", (char[2]){((char *)data)[at]});
  case I16: return printI64(((int16_t *)data)[at]);
  case I32: return printI64(((int32_t *)data)[at]);
  case I64: return printI64(((int64_t *)data)[at]);
  case Ind: return printU64(((uint64_t *)data)[at]);
  case F16: return printF16(((uint16_t *)data)[at]);
  case BF16: return printBF16(((uint16_t *)data)[at]);
  case F32: return printF32(((float *)data)[at]);
  case F64: return printF64(((double *)data)[at]);
  }
}

static void print_rows(enum type type, struct unranked memref, int64_t depth, int64_t at) {
  int64_t *layout = memref.descriptor->sizes_then_strides;
  if (depth == memref.rank) return print_element(type, memref.descriptor->data, at);
  printf("[");
  for (int64_t i = 0; i < layout[depth]; i++) {
    if (i) printf("%s", depth + 1 < memref.rank ? ", \n" : ", ");
    for (int64_t space = 0; i && space <= depth; space++) printf(" ");
    print_rows(type, memref, depth + 1, at + i * layout[memref.rank + depth]);
  }
  printf("]");
}

static void print_list(const char *name, int64_t *numbers, int64_t count) {
  printf(" %s = [", name);
  for (int64_t i = 0; i < count; i++) printf("%s%ld", i ? ", " : "", numbers[i]);
  printf("]");
}

static void print_shape(const char *kind, struct unranked memref) {
  struct descriptor *descriptor = memref.descriptor;
  printf("%s base@ = 0x%lx rank = %ld offset = %ld", kind, (uint64_t)descriptor->data, memref.rank, descriptor->offset);
  print_list("sizes", descriptor->sizes_then_strides, memref.rank);
  print_list("strides", descriptor->sizes_then_strides + memref.rank, memref.rank);
}

static void print_memref(const char *kind, enum type type, struct unranked memref) {
  print_shape(kind, memref);
  printf(" data = \n%s", memref.rank ? "" : "[");
  print_rows(type, memref, 0, memref.descriptor->offset);
  printf("%s\n", memref.rank ? "" : "]");
}

static void print_unranked(enum type type, int64_t rank, void *descriptor) {
  print_memref("Unranked Memref", type, (struct unranked){rank, descriptor});
}

#define RANKED(rank, type) \
  EXPORT void _mlir_ciface_printMemref##rank##d##type(void *memref) { print_memref("Memref", type, (struct unranked){rank, memref}); }
#define PRINTERS(type) \
  EXPORT void printMemref##type(int64_t rank, void *descriptor) { print_unranked(type, rank, descriptor); } \
  EXPORT void _mlir_ciface_printMemref##type(struct unranked *memref) { print_unranked(type, memref->rank, memref->descriptor); } \
  EXPORT void _mlir_ciface_printMemrefShape##type(struct unranked *memref) { print_shape("Unranked Memref", *memref), printf("\n"); }

PRINTERS(I8) PRINTERS(I16) PRINTERS(I32) PRINTERS(I64) PRINTERS(Ind)
PRINTERS(F16) PRINTERS(BF16) PRINTERS(F32) PRINTERS(F64)
RANKED(0, F32) RANKED(1, F32) RANKED(2, F32) RANKED(3, F32) RANKED(4, F32)
RANKED(1, I8) RANKED(1, I32) RANKED(1, I64) RANKED(1, Ind) RANKED(1, F64)

static void copy_rows(int64_t bytes, int64_t rank, int64_t depth, struct descriptor *from, int64_t source,
                      struct descriptor *to, int64_t target) {
  if (depth == rank) return (void)__builtin_memcpy(to->data + target * bytes, from->data + source * bytes, bytes);
  for (int64_t i = 0; i < from->sizes_then_strides[depth]; i++)
    copy_rows(bytes, rank, depth + 1, from, source + i * from->sizes_then_strides[rank + depth], to,
              target + i * to->sizes_then_strides[rank + depth]);
}

EXPORT void memrefCopy(int64_t bytes, struct unranked *from, struct unranked *to) {
  copy_rows(bytes, from->rank, 0, from->descriptor, from->descriptor->offset, to->descriptor, to->descriptor->offset);
}
