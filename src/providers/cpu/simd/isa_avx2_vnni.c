// int8 GEMM with AVX-VNNI.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__)
#define INT8_TABLE int8_avx2_vnni
#define LANES 8
#define PANEL_VECTORS 2
#define DOT_BYTES(sums, a, b) _mm256_dpbusd_avx_epi32((Native)(sums), (Native)(a), (Native)(b))
#include "providers/cpu/simd/int8_gemm.h"
#endif
