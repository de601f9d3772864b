// race M N K: prints the median CPU seconds of our kernel and of the BLAS, timed turn about.
#include "problem.h"
#include <time.h>

enum { ROUNDS = 21 };
static const double SHORTEST_ROUND = 0.01;

static double seconds_per_call(void (*call)(void), int calls) {
  struct timespec start, end;
  clear_sums();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  for (int i = 0; i < calls; i++)
    call();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9) / calls;
}

static int ascending(const void *x, const void *y) {
  return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y);
}

int main(int argc, char **argv) {
  void (*runners[])(void) = {call_ours, call_blas};
  double times[2][ROUNDS];
  set_up(argv + 1);
  for (int who = 0; who < 2; who++) {
    seconds_per_call(runners[who], 1);
    check(1);
  }
  int calls = 1;
  while (seconds_per_call(call_blas, calls) * calls < SHORTEST_ROUND)
    calls *= 2;
  for (int round = 0; round < ROUNDS; round++)
    for (int who = 0; who < 2; who++)
      times[who][round] = seconds_per_call(runners[who], calls);
  for (int who = 0; who < 2; who++) {
    qsort(times[who], ROUNDS, sizeof(double), ascending);
    printf("%g\n", times[who][ROUNDS / 2]);
  }
}
