// int8 GEMM with AMX. Tile registers 0 to 3 hold a square of sums, 4 and 5 its rows of `a`, and 6
// and 7 its columns of `b`.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__) && defined(__linux__)
#include <immintrin.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/platform.h"

enum {
    SIDE = 16, // a register's rows, and the words in each
    ROW_BYTES = SIDE * WORD_BYTES,
    PANEL = 4 * SIDE,
    B_STRIDE = PANEL * WORD_BYTES
};

#define EIGHT(x) {x, x, x, x, x, x, x, x}

static const struct {
    _Alignas(MEMORY_ALIGNMENT) uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} shapes = {.palette = 1, .row_bytes = EIGHT(ROW_BYTES), .rows = EIGHT(SIDE)};

// What is left to fetch of the next panel.
typedef struct Ahead {
    const int8_t *next;
    int64_t lines;
    int64_t lines_per_step;
} Ahead;

ALWAYS_INLINE void fetch_ahead(Ahead *ahead) {
    int64_t lines = min_i64(ahead->lines, ahead->lines_per_step);
    for (ahead->lines -= lines; lines > 0; lines--, ahead->next += ROW_BYTES) {
        __builtin_prefetch(ahead->next, 0, 2);
    }
}

ALWAYS_INLINE void square(const Int8Block *gemm, int64_t row, int64_t column, bool is_tall,
                          Ahead *ahead) {
    const uint8_t *a = gemm->a + row * gemm->a_stride;
    const int8_t *b =
        gemm->b + column / PANEL * PANEL * gemm->k_count + column % PANEL * WORD_BYTES;
    _tile_loadd(0, gemm->start + column, 0);
    _tile_loadd(1, gemm->start + column + SIDE, 0);
    if (is_tall) {
        _tile_loadd(2, gemm->start + column, 0);
        _tile_loadd(3, gemm->start + column + SIDE, 0);
    }
    for (int64_t k = 0; k < gemm->k_count; k += ROW_BYTES) {
        _tile_loadd(4, a + k, gemm->a_stride);
        _tile_loadd(6, b + k * PANEL, B_STRIDE);
        _tile_dpbusd(0, 4, 6);
        _tile_loadd(7, b + k * PANEL + ROW_BYTES, B_STRIDE);
        _tile_dpbusd(1, 4, 7);
        if (is_tall) {
            _tile_loadd(5, a + SIDE * gemm->a_stride + k, gemm->a_stride);
            _tile_dpbusd(2, 5, 6);
            _tile_dpbusd(3, 5, 7);
        }
        fetch_ahead(ahead);
    }
    int32_t *out = gemm->out + row * gemm->out_stride + column;
    int64_t out_bytes = gemm->out_stride * (int64_t)sizeof *out;
    _tile_stored(0, out, out_bytes);
    _tile_stored(1, out + SIDE, out_bytes);
    if (is_tall) {
        _tile_stored(2, out + SIDE * gemm->out_stride, out_bytes);
        _tile_stored(3, out + SIDE * gemm->out_stride + SIDE, out_bytes);
    }
}

static void panel_gemm(const Int8Block *gemm, int64_t first) {
    int64_t end = min_i64(first + PANEL, gemm->extent.columns);
    const int8_t *next = end < gemm->extent.columns ? gemm->b + end * gemm->k_count : gemm->next_b;
    int64_t squares = ceil_div(gemm->extent.rows, 2 * SIDE) * PANEL / (2 * SIDE);
    Ahead ahead = {next, next ? gemm->k_count : 0, ceil_div(PANEL, squares)};
    for (int64_t row = 0; row < gemm->extent.rows; row += 2 * SIDE) {
        for (int64_t column = first; column < end; column += 2 * SIDE) {
            if (gemm->extent.rows - row > SIDE) {
                square(gemm, row, column, true, &ahead);
            } else {
                square(gemm, row, column, false, &ahead);
            }
        }
    }
}

// Asking Linux for AMX changes the whole process, so that waits until a kernel needs it. Threads
// that ask at once do no harm.
static bool may_use_tiles(void) {
    enum { UNASKED, ALLOWED, REFUSED };
    static atomic_int answer;
    if (answer == UNASKED) {
        int given = system_allows_amx() ? ALLOWED : REFUSED;
        if (atomic_exchange(&answer, given) == UNASKED && given == REFUSED) {
            log_message(TENON_LOG_INFO, "Linux refuses AMX, so int8 GEMMs use VNNI");
        }
    }
    return answer == ALLOWED;
}

static void amx_gemm(const Int8Block *gemm) {
    enum { FEWEST_ROWS = 5 };
    enum { SHORT_K = 32 }; // storing the tiles would take longer than VNNI's sums
    if (gemm->extent.rows < FEWEST_ROWS || gemm->k_count - gemm->k_padding <= SHORT_K ||
        !may_use_tiles()) {
        int8_avx512_vnni.gemm(gemm);
        return;
    }
    atomic_signal_fence(memory_order_seq_cst); // GCC's intrinsics do not say what they read
    _tile_loadconfig(&shapes);
    for (int64_t column = 0; column < gemm->extent.columns; column += PANEL) {
        panel_gemm(gemm, column);
    }
    _tile_release();
}

// A block of 4-bit weights is too short for a tile.
static void round_row(const QuantisedPanels *weights, const float *x, const RoundedRows *rows) {
    int8_avx512_vnni.round_row(weights, x, rows);
}

static void rounded_gemm(const QuantisedPanels *weights, const RoundedGemm *gemm) {
    int8_avx512_vnni.rounded_gemm(weights, gemm);
}

const Int8Loops int8_amx = {.gemm = amx_gemm,
                            .round_row = round_row,
                            .rounded_gemm = rounded_gemm,
                            .k_step = ROW_BYTES,
                            .row_step = SIDE};
#endif
