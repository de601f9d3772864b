// Operands for a row-major C += A·B or C = relu(A·B + bias), and the two ways to compute it.
//   FACTOR, SUM   the C types; with BFLOAT, a factor is the top half of a float
//   DENSE         the second form
//   GEMM, GEMV    the CBLAS functions to compare with
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  void *allocated, *aligned;
  int64_t offset, sizes[2], strides[2];
} Matrix;

void _mlir_ciface_kernel(Matrix *a, Matrix *b, Matrix *bias, Matrix *c);

static int m, n, k;
static Matrix a, b, bias, c;

// Small whole numbers, so that every order of summation is exact.
static int element(int64_t row, int64_t column, int which) {
  return (row * (5 + 2 * which) + column * 3 + row * column % 7) % 9 - 4;
}

static Matrix matrix(int64_t rows, int64_t columns, size_t size) {
  void *data = aligned_alloc(64, (rows * columns * size / 64 + 1) * 64);
  return (Matrix){data, data, 0, {rows, columns}, {columns, 1}};
}

static Matrix factor(int64_t rows, int64_t columns, int which) {
  Matrix made = matrix(rows, columns, sizeof(FACTOR));
  for (int64_t i = 0; i < rows * columns; i++) {
    float value = element(i / columns, i % columns, which);
#ifdef BFLOAT
    memcpy((FACTOR *)made.aligned + i, (char *)&value + 2, 2);
#else
    ((FACTOR *)made.aligned)[i] = value;
#endif
  }
  return made;
}

static void clear_sums(void) { memset(c.aligned, 0, sizeof(SUM) * m * n); }

static void set_up(char **sizes) {
  m = atoi(sizes[0]), n = atoi(sizes[1]), k = atoi(sizes[2]);
  a = factor(m, k, 0), b = factor(k, n, 1);
  bias = matrix(1, n, sizeof(SUM)), c = matrix(m, n, sizeof(SUM));
  for (int j = 0; j < n; j++)
    ((SUM *)bias.aligned)[j] = element(0, j, 2);
  clear_sums();
}

// Exits unless a sample of C is what so many calls should have left.
static void check(int calls) {
  for (int64_t i = 0; i < (int64_t)m * n; i += m * n / 499 + 1) {
    int expected = 0;
    for (int j = 0; j < k; j++)
      expected += element(i / n, j, 0) * element(j, i % n, 1);
#ifdef DENSE
    expected += element(0, i % n, 2);
    expected = expected > 0 ? expected : 0;
#else
    expected *= calls;
#endif
    if (((SUM *)c.aligned)[i] != expected) {
      fprintf(stderr, "element %ld is wrong\n", (long)i);
      exit(1);
    }
  }
}

static void call_ours(void) { _mlir_ciface_kernel(&a, &b, &bias, &c); }

#ifdef GEMM
enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE };
void GEMM(int, int, int, int, int, int, SUM, FACTOR *, int, FACTOR *, int, SUM, SUM *, int);
void GEMV(int, int, int, int, SUM, FACTOR *, int, FACTOR *, int, SUM, SUM *, int);

static void call_blas(void) {
  SUM *restrict sums = c.aligned;
#ifdef DENSE
  const SUM *restrict offsets = bias.aligned;
  GEMM(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, 1, a.aligned, k, b.aligned, n, 0, sums, n);
  for (int i = 0; i < m; i++, sums += n)
    for (int j = 0; j < n; j++)
      sums[j] = sums[j] + offsets[j] > 0 ? sums[j] + offsets[j] : 0;
#else
  if (n == 1)
    GEMV(ROW_MAJOR, NO_TRANSPOSE, m, k, 1, a.aligned, k, b.aligned, 1, 1, sums, 1);
  else if (m == 1)
    GEMV(ROW_MAJOR, TRANSPOSE, k, n, 1, b.aligned, n, a.aligned, 1, 1, sums, 1);
  else
    GEMM(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, m, n, k, 1, a.aligned, k, b.aligned, n, 1, sums, n);
#endif
}
#endif
