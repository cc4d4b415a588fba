// int8 GEMM with AVX-512 VNNI.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__)
#define INT8_TABLE int8_avx512_vnni
#define LANES 16
#define PANEL_VECTORS 4
#define DOT_BYTES(sums, a, b) _mm512_dpbusd_epi32((Native)(sums), (Native)(a), (Native)(b))
#include "providers/cpu/simd/int8_gemm.h"
#endif
