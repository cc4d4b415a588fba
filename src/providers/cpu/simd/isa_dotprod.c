// int8 GEMM with NEON's dot product, whose operands are both signed.
#include "providers/cpu/simd/loops.h"

#if defined(__aarch64__)
#define INT8_TABLE int8_dotprod
#define BYTE_CENTRE 128
#define LANES 4
#define PANEL_VECTORS 4
#define DOT_BYTES(sums, a, b) vdotq_s32((int32x4_t)(sums), (int8x16_t)(a), (int8x16_t)(b))
#include "providers/cpu/simd/int8_gemm.h"
#endif
