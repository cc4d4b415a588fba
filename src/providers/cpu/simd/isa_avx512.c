// The SIMD loops for AVX-512 (F, BW, DQ and VL).
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__)
#define ISA_TABLE isa_avx512
#define INT8_TABLE int8_avx512
#define LANES 16
#define PANEL_VECTORS 4
#include "providers/cpu/simd/table.h"
#endif
