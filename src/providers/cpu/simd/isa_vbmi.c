// Looks up 64 bytes at once with AVX-512 VBMI, which holds a whole table in four registers.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { WIDTH = sizeof(__m512i) };

void look_up_vbmi(Plane bytes, Extent extent, const uint8_t *entries) {
    __m512i quarters[4];
    for (int64_t at = 0; at < 4; at++) {
        quarters[at] = _mm512_loadu_si512(entries + at * WIDTH);
    }
    if (bytes.row_stride == extent.columns) {
        extent = (Extent){1, extent.rows * extent.columns};
    }
    for (int64_t row = 0; row < extent.rows; row++) {
        uint8_t *x = (uint8_t *)bytes.data + row * bytes.row_stride;
        for (int64_t left = extent.columns; left > 0; left -= WIDTH, x += WIDTH) {
            __mmask64 lanes = left < WIDTH ? (1ULL << left) - 1 : UINT64_MAX;
            __m512i index = _mm512_maskz_loadu_epi8(lanes, x);
            __m512i low = _mm512_permutex2var_epi8(quarters[0], index, quarters[1]);
            __m512i high = _mm512_permutex2var_epi8(quarters[2], index, quarters[3]);
            _mm512_mask_storeu_epi8(x, lanes,
                                    _mm512_mask_mov_epi8(low, _mm512_movepi8_mask(index), high));
        }
    }
}
#endif
