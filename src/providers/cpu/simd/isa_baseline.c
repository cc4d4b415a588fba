// The SIMD loops in 128-bit vectors, which every target has: SSE2, NEON or WebAssembly's SIMD.
#define ISA_TABLE isa_baseline
#define INT8_TABLE int8_baseline
#define LANES 4
#if defined(__aarch64__)
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif
#include "providers/cpu/simd/table.h"
