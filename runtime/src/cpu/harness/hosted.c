// What the harness needs of the system, where there is a C library.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

void abort(void);
void free(void *);

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void flush_output(void) { fflush(stdout); }

static void set_up(void) {
  // A crash should leave no core file, and keep the lines that were printed before it.
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  static char line[BUFSIZ];
  setvbuf(stdout, line, _IOLBF, sizeof line);
}

#if THREADS > 1
#include <pthread.h>

static struct {
  pthread_barrier_t begun, done;
  void (*task)(void *context, int64_t part, int64_t parts);
  void *context;
  int64_t parts;
} pool;

static void take_part(int64_t part) {
  pthread_barrier_wait(&pool.begun);
  if (part < pool.parts) pool.task(pool.context, part, pool.parts);
  pthread_barrier_wait(&pool.done);
}

static void *help(void *part) {
  for (;;) take_part((int64_t)part);
}

void matrix_parallel_for(void (*task)(void *, int64_t, int64_t), void *context, int64_t most_parts) {
  if (most_parts <= 1) return task(context, 0, 1);
  if (!pool.task) {
    pthread_barrier_init(&pool.begun, 0, THREADS);
    pthread_barrier_init(&pool.done, 0, THREADS);
    for (int64_t part = 1; part < THREADS; part++)
      if (pthread_create(&(pthread_t){0}, 0, help, (void *)part)) abort();
  }
  pool.task = task;
  pool.context = context;
  pool.parts = most_parts < THREADS ? most_parts : THREADS;
  take_part(0);
}
#endif
