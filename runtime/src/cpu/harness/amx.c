// A model of the AMX instructions that kernels use, for a CPU that lacks them. It aborts where the hardware would fault.
static _Thread_local struct {
  int is_configured;
  uint8_t rows[8][16][64];
} amx;

static uint8_t (*tile(int64_t number))[64] {
  if (!amx.is_configured) abort();
  return amx.rows[number];
}

// Only eight tiles of the largest size are modelled.
void __matrix_model_ldtilecfg(const uint8_t *configuration) {
  for (int i = 0; i < 64; i++)
    if (configuration[i] != (i == 0 ? 1 : i >= 16 && i < 32 && i % 2 == 0 ? 64 : i >= 48 && i < 56 ? 16 : 0)) abort();
  amx.is_configured = 1;
}

void __matrix_model_tilerelease(void) { amx.is_configured = 0; }

void __matrix_model_tilezero(int64_t to) { __builtin_memset(tile(to), 0, 1024); }

void __matrix_model_tileloadd64(int64_t to, const uint8_t *from, int64_t stride) {
  for (int row = 0; row < 16; row++) __builtin_memcpy(tile(to)[row], from + row * stride, 64);
}

void __matrix_model_tilestored64(int64_t from, uint8_t *to, int64_t stride) {
  for (int row = 0; row < 16; row++) __builtin_memcpy(to + row * stride, tile(from)[row], 64);
}

#define TILE_PRODUCT(name, Sum, Left, Right, value)                                                            \
  void __matrix_model_##name(int64_t sums, int64_t left, int64_t right) {                                      \
    enum { GROUP = 4 / sizeof(Left) };                                                                         \
    if (sums == left || sums == right || left == right) abort();                                               \
    Sum(*c)[16] = (void *)tile(sums);                                                                          \
    Left(*a)[16][GROUP] = (void *)tile(left);                                                                  \
    Right(*b)[16][GROUP] = (void *)tile(right);                                                                \
    for (int m = 0; m < 16; m++)                                                                               \
      for (int k = 0; k < 16; k++)                                                                             \
        for (int n = 0; n < 16; n++)                                                                           \
          for (int i = 0; i < GROUP; i++) c[m][n] += value(a[m][k][i]) * value(b[k][n][i]);                    \
  }

static float flushed_bf16(uint16_t bits) {
  return (union { uint32_t bits; float number; }){(uint32_t)(bits & 0x7f80 ? bits : bits & 0x8000) << 16}.number;
}

TILE_PRODUCT(tdpbssd, uint32_t, int8_t, int8_t, )
TILE_PRODUCT(tdpbsud, uint32_t, int8_t, uint8_t, )
TILE_PRODUCT(tdpbusd, uint32_t, uint8_t, int8_t, )
TILE_PRODUCT(tdpbuud, uint32_t, uint8_t, uint8_t, )
TILE_PRODUCT(tdpbf16ps, float, uint16_t, uint16_t, flushed_bf16)
