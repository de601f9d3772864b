// Calls a layer of static shape on zeros, as many times as the last argument says.
#include <stdlib.h>

struct tensor {
  void *allocation, *data;
  long offset, sizes_and_strides[8];
};

void _mlir_ciface_f(struct tensor *result, struct tensor *argument);

int main(int count, char **arguments) {
  static _Alignas(64) char zeros[1 << 21];
  for (int calls = atoi(arguments[count - 1]); calls > 0; calls--) {
    struct tensor argument = {zeros, zeros}, result;
    _mlir_ciface_f(&result, &argument);
    free(result.allocation);
  }
}
