#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 301, K = 131, THREADS = 3 };

typedef struct { void *allocated, *aligned; int64_t offset, size, stride; } Bytes;
typedef struct { void *allocated, *aligned; int64_t offset, sizes[2], strides[2]; } Matrix;
void _mlir_ciface_layer_pack_1(Bytes *packed, Matrix *w);
void _mlir_ciface_layer_packed(Matrix *x, Bytes *packed, Matrix *y);

static int64_t parts_used;

#ifndef NO_POOL
typedef struct { void (*task)(void *, int64_t, int64_t); void *context; int64_t part; } Job;

static void *work(void *argument) {
  Job *job = argument;
  job->task(job->context, job->part, parts_used);
  return NULL;
}

void matrix_parallel_for(void (*task)(void *, int64_t, int64_t), void *context, int64_t most_parts) {
  pthread_t threads[THREADS];
  Job jobs[THREADS];
  parts_used = most_parts < THREADS ? most_parts : THREADS;
  for (int i = 0; i < parts_used; i++) {
    jobs[i] = (Job){task, context, i};
    pthread_create(&threads[i], NULL, work, &jobs[i]);
  }
  for (int i = 0; i < parts_used; i++)
    pthread_join(threads[i], NULL);
}
#endif

static int8_t x[333][K], w[N][K], original[N][K];
static int32_t y[333][N];

static void try_rows(Bytes *packed, int rows) {
  memset(y, 0, sizeof y);
  _mlir_ciface_layer_packed(&(Matrix){x, x, 0, {rows, K}, {K, 1}}, packed, &(Matrix){y, y, 0, {rows, N}, {N, 1}});
  int wrong = 0;
  for (int m = 0; m < rows; m++)
    for (int n = m % 7; n < N; n += 7) {
      int32_t sum = 0;
      for (int k = 0; k < K; k++)
        sum += x[m][k] * original[n][k];
      wrong += sum != y[m][n];
    }
  printf("%d rows: %d parts, %d wrong\n", rows, (int)parts_used, wrong);
}

int main(void) {
  for (size_t i = 0; i < sizeof x; i++)
    x[i / K][i % K] = rand();
  for (size_t i = 0; i < sizeof w; i++)
    w[i / K][i % K] = original[i / K][i % K] = rand();
  Bytes packed;
  _mlir_ciface_layer_pack_1(&packed, &(Matrix){w, w, 0, {N, K}, {K, 1}});
  memset(w, 0, sizeof w);
  try_rows(&packed, 3);
  try_rows(&packed, 333);
  free(packed.allocated);
}
