// Products of bytes with AMX. Registers 0 to 3 hold a square of sums, 4 and 5 its rows of `a`, and
// 6 and 7 its columns of `b`.
#include "providers/cpu/simd/loops.h"

#if defined(__x86_64__) && defined(__linux__)
#include <immintrin.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/platform.h"

enum {
    SIDE = 16, // a register's rows, and the words in each
    ROW_BYTES = SIDE * QUAD_BYTES,
    PANEL = 4 * SIDE,
    B_STRIDE = PANEL * QUAD_BYTES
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

ALWAYS_INLINE void square(const ByteProduct *product, int64_t row, int64_t column, bool is_tall,
                          Ahead *ahead) {
    const uint8_t *a = product->a + row * product->a_stride;
    const int8_t *b =
        product->b + column / PANEL * PANEL * product->depth + column % PANEL * QUAD_BYTES;
    _tile_loadd(0, product->start + column, 0);
    _tile_loadd(1, product->start + column + SIDE, 0);
    if (is_tall) {
        _tile_loadd(2, product->start + column, 0);
        _tile_loadd(3, product->start + column + SIDE, 0);
    }
    for (int64_t k = 0; k < product->depth; k += ROW_BYTES) {
        _tile_loadd(4, a + k, product->a_stride);
        _tile_loadd(6, b + k * PANEL, B_STRIDE);
        _tile_dpbusd(0, 4, 6);
        _tile_loadd(7, b + k * PANEL + ROW_BYTES, B_STRIDE);
        _tile_dpbusd(1, 4, 7);
        if (is_tall) {
            _tile_loadd(5, a + SIDE * product->a_stride + k, product->a_stride);
            _tile_dpbusd(2, 5, 6);
            _tile_dpbusd(3, 5, 7);
        }
        fetch_ahead(ahead);
    }
    int32_t *out = product->out + row * product->out_stride + column;
    int64_t out_bytes = product->out_stride * (int64_t)sizeof *out;
    _tile_stored(0, out, out_bytes);
    _tile_stored(1, out + SIDE, out_bytes);
    if (is_tall) {
        _tile_stored(2, out + SIDE * product->out_stride, out_bytes);
        _tile_stored(3, out + SIDE * product->out_stride + SIDE, out_bytes);
    }
}

static void panel_product(const ByteProduct *product, int64_t first) {
    int64_t end = min_i64(first + PANEL, product->extent.columns);
    const int8_t *next =
        end < product->extent.columns ? product->b + end * product->depth : product->next_b;
    int64_t squares = ceil_div(product->extent.rows, 2 * SIDE) * PANEL / (2 * SIDE);
    Ahead ahead = {next, next ? product->depth : 0, ceil_div(PANEL, squares)};
    for (int64_t row = 0; row < product->extent.rows; row += 2 * SIDE) {
        for (int64_t column = first; column < end; column += 2 * SIDE) {
            if (product->extent.rows - row > SIDE) {
                square(product, row, column, true, &ahead);
            } else {
                square(product, row, column, false, &ahead);
            }
        }
    }
}

// Asking changes the host's whole process, so it waits until the tiles are wanted. Threads that ask
// at once do no harm.
static bool may_use_tiles(void) {
    enum { UNASKED, ALLOWED, REFUSED };
    static atomic_int answer;
    if (answer == UNASKED) {
        int given = system_allows_amx() ? ALLOWED : REFUSED;
        if (atomic_exchange(&answer, given) == UNASKED && given == REFUSED) {
            log_message(TENON_LOG_INFO, "Linux refuses AMX, so products of bytes use VNNI");
        }
    }
    return answer == ALLOWED;
}

static void amx_product(const ByteProduct *product) {
    enum { FEWEST_ROWS = 5 };
    if (product->extent.rows < FEWEST_ROWS || !may_use_tiles()) {
        bytes_avx512_vnni.product(product);
        return;
    }
    atomic_signal_fence(memory_order_seq_cst); // GCC's intrinsics do not say what they read
    _tile_loadconfig(&shapes);
    for (int64_t column = 0; column < product->extent.columns; column += PANEL) {
        panel_product(product, column);
    }
    _tile_release();
}

const ByteLoops bytes_amx = {.product = amx_product, .depth_step = ROW_BYTES, .row_step = SIDE};
#endif
