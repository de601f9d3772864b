// repeat M N K CALLS: calls CALL so many times, and checks the result.
#include "problem.h"

int main(int argc, char **argv) {
  int calls = atoi(argv[4]);
  set_up(argv + 1);
  for (int i = 0; i < calls; i++)
    CALL();
  check(calls);
}
