// int8 GEMM with the dot product of WebAssembly's relaxed SIMD. What that makes of a byte over 127
// in its second operand depends on the engine and the processor, but never changes while the module
// runs. So a probe tells whether it is unsigned (VNNI), unsigned with pairs of products that
// saturate (other x86) or signed (Arm), and picks loops that are exact there.
#ifndef TENON_PROVIDERS_CPU_SIMD_INT8_RELAXED_H
#define TENON_PROVIDERS_CPU_SIMD_INT8_RELAXED_H

#include "providers/cpu/simd/int8_gemm.h"
#include "providers/cpu/simd/isa.h"

#ifdef __wasm_relaxed_simd__
ALWAYS_INLINE Words dot_relaxed(Words sums, Words a, Words b) {
    return (Words)wasm_i32x4_relaxed_dot_i8x16_i7x16_add((v128_t)b, (v128_t)a, (v128_t)sums);
}

#define RELAXED_TILE(kind, rows, vectors)                                                          \
    INT8_TILE(kind, rows, vectors, dot_relaxed, all_bytes, NULL)
FOR_INT8_TILES(RELAXED_TILE, relaxed)
static Int8Kernels relaxed_tiles = {FOR_INT8_TILES(LIST_TILE, relaxed)};

static void unsigned_gemm(const Int8Block *gemm) {
    int8_tiles(gemm, relaxed_tiles, gemm->a, gemm->a_stride);
}

static void saturating_gemm(const Int8Block *gemm) {
    (gemm->largest_weight <= INT16_MAX / (2 * UINT8_MAX) ? unsigned_gemm : int8_gemm)(gemm);
}

ALWAYS_INLINE Words signed_bytes(Words a) {
    return a ^ 0x80808080U;
}

static void signed_gemm(const Int8Block *gemm) {
    recode_rows(gemm, 0, signed_bytes);
    int8_tiles(gemm, relaxed_tiles, gemm->spare, 2 * gemm->k_count);
}

const Int8Loops *engine_int8_loops(void) {
    static const struct {
        Ints answer;
        Int8Loops loops;
    } kinds[] = {
        {{-130560, 129540, -65536, 65024}, {unsigned_gemm, .k_step = WORD_BYTES, .row_step = 1}},
        {{-65536, 65534, -65536, 65024}, {saturating_gemm, .k_step = WORD_BYTES, .row_step = 1}},
        {{512, -508, 65536, -65024},
         {signed_gemm, .centre = 128, .k_step = WORD_BYTES, .row_step = 1}},
    };
    const volatile Words a = {0xFFFFFFFF, 0xFFFFFFFF, 0x80808080, 0x80808080};
    const volatile Words b = {0x80808080, 0x7F7F7F7F, 0x80808080, 0x7F7F7F7F};
    Ints answer = (Ints)dot_relaxed((Words){0}, a, b);
    for (int at = 0; at < COUNT_OF(kinds); at++) {
        if (!any_lane(answer != kinds[at].answer)) {
            return &kinds[at].loops;
        }
    }
    return &INT8_TABLE;
}
#else
const Int8Loops *engine_int8_loops(void) {
    return &INT8_TABLE;
}
#endif

#endif
