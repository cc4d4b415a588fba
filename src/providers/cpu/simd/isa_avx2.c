// The SIMD loops for AVX2 with FMA and F16C.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__)
#define ISA_TABLE isa_avx2
#define INT8_TABLE int8_avx2
#define LANES 8
#define PANEL_VECTORS 2
#include "providers/cpu/simd/table.h"
#endif
